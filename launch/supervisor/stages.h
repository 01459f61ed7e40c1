/* This node's stages, their processes, and the ways to reach those. */
#ifndef LAUNCH_SUPERVISOR_STAGES_H
#define LAUNCH_SUPERVISOR_STAGES_H

#include "ipc/brief.h"
#include "launch/supervisor/child.h"
#include "launch/supervisor/listener.h"

typedef enum {
    STAGE_DOWN,
    STAGE_SPAWNED,
    STAGE_GREETED, /* waits for its brief */
    STAGE_BRIEFED,
    STAGE_DESCRIBED, /* waits for `start` */
    STAGE_STARTED,
    STAGE_READY,
    STAGE_EXITED, /* reaped, and yet to be buried */
} StageState;

/* One process of a stage. */
typedef struct {
    StageState state;
    int64_t generation;
    ControlPeer peer;
    bool worked;      /* has been ready */
    bool done;        /* has said that its work is complete */
    bool dismissed;   /* told to finish */
    bool written_off; /* killed by us, or its death has been dealt with */
    int wait_status;
    double spawned_at;
} Life;

/* A row of the board, and the processes that fill it one after another. */
typedef struct {
    char name[24];
    const char *program;
    int row;
    bool wanted;       /* to be spawned whenever it is down */
    double not_before; /* the back-off after a death */
    int launches;
    Child child;
    Life life;
} Stage;

typedef struct {
    const Listener *listener;
    Board *board;

    Stage rows[BOARD_ROWS];
    int count;          /* rows in use; a launch without writers leaves theirs unwanted */
    int64_t generation; /* of the newest process */
} Stages;

void stages_create(Stages *self, const Brief *brief);
void stages_destroy(Stages *self);

/* Notes the exits, and takes the output that is waiting. */
void stages_reap(Stages *self, Mode mode);

/* The stage whose present process this is, or NULL. */
Stage *stages_find(Stages *self, const ControlPeer *peer);
void stages_greet(Stages *self, const ControlPeer *peer, const json_t *hello);

/* Whether all rows from `first` on are in this state. */
bool stages_all(const Stages *self, int first, StageState state);
bool stages_all_ready(const Stages *self);

/* Takes ownership of the message. */
void stages_tell(Stages *self, Stage *stage, json_t *message);

/* Either way, a stage that is still wanted is started anew. */
void stages_dismiss(Stages *self, Stage *stage);
void stages_kill(Stages *self, Stage *stage);

#endif
