/* What a run's folder says of it in short: how far it came, its best score and its settings. */
#ifndef LAUNCH_STUDY_SUMMARY_H
#define LAUNCH_STUDY_SUMMARY_H

#include "launch/study/best.h"

typedef struct {
    char *name; /* as the user knows it */
    char *folder;
    char state[16]; /* as in `launch status`, or "diverged" */
    char *reason;   /* why it failed; may be empty */
    int64_t step;
    int64_t total_steps;
    Best best;
    TaskKind task;
    json_t *settings; /* as from settings_to_json */
} Summary;

/* Free it even after a failure. */
Status summary_read(const char *name, const char *folder, Summary *summary);
void summary_free(Summary *summary);

bool summary_is(const Summary *summary, const char *state);

/* The settings in force, whose paths are as they were stored. */
Status summary_read_settings(const char *folder, Settings *settings);

#endif
