/* The supervisor as commands use it: describe a job, run it, read what the stages found. */
#ifndef LAUNCH_SUPERVISOR_JOB_H
#define LAUNCH_SUPERVISOR_JOB_H

#include "base/checkpoint.h"
#include "ipc/brief.h"
#include "launch/cluster.h"

typedef struct {
    /* The command sets the mode, the settings and what else its mode needs; the supervisor does the rest.
     * The job owns `dataset` and `choices`. */
    Brief brief;
    char file[PATH_MAX];
    SettingsSource source;  /* its path is NULL if the settings are a checkpoint's */
    const char **overrides; /* the source's, once any has been added to those of the command line */
    int given_overrides;    /* how many of them those are; the job owns the rest */
    Cluster cluster;
    bool fresh;
    const char *from;

    /* A checkpoint that its own run may delete at any time, held open for the stages to inherit. */
    int held_descriptor;
    char held_path[PATH_MAX];

    json_t *loader_result;
    json_t *trainer_result;
} Job;

/* Gives `command` a job on one node, without settings, and frees that afterwards. */
Status job_perform(Mode mode, Status (*command)(const Arguments *arguments, Job *job),
                   const Arguments *arguments);

/* Adds a copy of "key=value" to the source's; and drops all but the first `count` again. */
void job_add_override(Job *job, const char *override);
void job_keep_overrides(Job *job, int count);

Status job_checkpoint_settings(const Checkpoint *checkpoint, Settings *settings);

/* Has the trainer start from this checkpoint, wherever it lies, with the choices that it records. */
Status job_hold_checkpoint(Job *job, const Checkpoint *checkpoint);

/* The supervisor itself (loop.c). Returns when every stage has been reaped. STATUS_INTERRUPTED if a signal or
 * a lost node ended the job. */
Status job_run(Job *job);

/* Where a stage's executable is. The caller frees it. */
char *job_program(const char *stage);

#endif
