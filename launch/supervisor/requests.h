/* Commands that wait for their answer. */
#ifndef LAUNCH_SUPERVISOR_REQUESTS_H
#define LAUNCH_SUPERVISOR_REQUESTS_H

#include "launch/supervisor/edits.h"

typedef enum { REQUEST_SAVE, REQUEST_STOP, REQUEST_RESTART } RequestKind;

/* A command that waits for its answer. */
typedef struct {
    RequestKind kind;
    ControlPeer peer; /* empty for a signal */
    int64_t ticket;
    SettingOwner stage; /* to restart */
    json_t *overrides;  /* its --set, as control_bytes */
    bool begun;
    double begun_at;
    uint64_t sequence; /* of the snapshot to be saved, once known */
    int64_t step;
} Request;

enum { MAX_REQUESTS = 64 };

typedef struct {
    const Launch *launch;
    const Settings *settings;
    Lifecycle *run;
    const Listener *listener;
    const Segments *segments;
    Stages *stages;
    Edits *edits;

    Request waiting[MAX_REQUESTS];
    int count;
    int64_t tickets;
} Requests;

/* Ignores a message that is no command's. */
void requests_accept(Requests *self, const ControlPeer *peer, const json_t *message);

/* A save whose answer nobody waits for. */
void requests_save(Requests *self);
void requests_tend(Requests *self);
void requests_saved(Requests *self, const json_t *message);

/* For a new rank 0, which has heard of no save. */
void requests_repeat(Requests *self);
void requests_conclude(Requests *self);

#endif
