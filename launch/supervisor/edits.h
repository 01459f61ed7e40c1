/* Restarts, and the settings that they take. */
#ifndef LAUNCH_SUPERVISOR_EDITS_H
#define LAUNCH_SUPERVISOR_EDITS_H

#include "launch/supervisor/folder.h"
#include "launch/supervisor/segments.h"

/* The restart in progress. */
typedef struct {
    bool active;
    SettingOwner stage;
    Settings before;
    Settings after;
    int earlier_overrides; /* how many of the source's came before this restart's own */
    bool changes;          /* anything */
    bool changes_results;
    bool shapes_batches;  /* though it is not for the loader */
    bool takes_overrides; /* that change anything */
    bool applied;         /* or refused; either way, only the new processes are awaited */
    bool leaves_pending;  /* the file also has edits for other stages */
    int64_t generation;   /* processes up to this one are the old ones */
    Text notes;
    char *refusal; /* why it was not taken, or NULL */
} Edit;

typedef struct {
    Launch *launch;
    Settings *settings;
    Lifecycle *run;
    Segments *segments;
    Stages *stages;
    Folder *folder;

    Edit current;
} Edits;

const char *edits_stage_name(SettingOwner stage);
Status edits_begin(Edits *self, SettingOwner stage, const json_t *overrides);

/* Puts the new settings in force. No rank may be running if they change results. */
void edits_apply(Edits *self);

/* Whether the stage is one that the edit has started, and has yet to work with the new settings. */
bool edits_on_trial(const Edits *self, const Stage *stage);

/* Gives the edit up, for the reason in the current error message. */
void edits_refuse(Edits *self);
bool edits_is_complete(const Edits *self);
void edits_end(Edits *self);

#endif
