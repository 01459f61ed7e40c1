/* One run of a sweep. All that is known of it is in its folder, so a sweep has no state of its own. */
#ifndef LAUNCH_SWEEP_TRIAL_H
#define LAUNCH_SWEEP_TRIAL_H

#include "base/file.h"
#include "launch/arguments.h"
#include "launch/sweep/shares.h"
#include "launch/sweep/space.h"

/* Where a trial is to stop, other than at a step. */
enum { TRIAL_END = 0 };

typedef struct {
    char *name; /* of its folder, as the user would write it */
    char *folder;
    FolderListing overrides; /* for --set */
    int64_t stop_at;         /* for its next launch */
    bool at_validation;      /* that step has one */
    int deaths;              /* of its launchers */
    bool is_out;             /* it has been halved, or has come to harm */
    Status harm;             /* of a launch that ended early other than by diverging */
} Trial;

/* The run of RUN and --set at that point, in a folder under --out. It fails if the settings are wrong, or if
 * that folder holds a run with others. Free it even then. */
Status trial_prepare(Trial *trial, const Arguments *arguments, const Point *point, const Shares *shares);
void trial_free(Trial *trial);

/* Whether it has made and scored the steps up to `stop_at`, or can make no more. */
bool trial_has_arrived(const Trial *trial);

/* The first step with a validation at or after that share of its steps. TRIAL_END if that is the last step,
 * or if the trial has no checkpoint to tell by. */
int64_t trial_rung(const Trial *trial, double share);

/* Its best value of `tag` up to `stop_at`. NaN if it has none, or has failed to get there. */
double trial_score(const Trial *trial, const char *tag, bool least);

#endif
