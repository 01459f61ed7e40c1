/* One launch: what a command asks of the supervisor, and what the stages have found. */
#ifndef LAUNCH_SUPERVISOR_LAUNCH_H
#define LAUNCH_SUPERVISOR_LAUNCH_H

#include "base/checkpoint.h"
#include "ipc/brief.h"
#include "launch/cluster.h"

typedef struct {
    /* The command sets the mode, the settings and what else its mode needs; the supervisor does the rest.
     * The launch owns `dataset`, `choices` and `network`. */
    Brief brief;
    char file[PATH_MAX];
    SettingsSource source;  /* its path is NULL if the settings are a checkpoint's */
    const char **overrides; /* the source's, once any has been added to those of the command line */
    int given_overrides;    /* how many of them those are; the launch owns the rest */
    Cluster cluster;
    bool fresh;
    const char *from;

    /* A checkpoint that its own run may delete at any time, held open for the stages to inherit. */
    int held_descriptor;
    char held_path[PATH_MAX];

    json_t *loader_result;
    json_t *trainer_result;
} Launch;

/* A launch on one node, without settings. */
Launch *launch_create(Mode mode);
void launch_destroy(Launch *launch);

/* Gives `command` such a launch, and frees that afterwards. */
Status launch_perform(Mode mode, Status (*command)(const Arguments *arguments, Launch *launch),
                      const Arguments *arguments);

/* Adds a copy of "key=value" to the source's; and drops all but the first `count` again. */
void launch_add_override(Launch *launch, const char *override);
void launch_keep_overrides(Launch *launch, int count);

Status launch_checkpoint_settings(const Checkpoint *checkpoint, Settings *settings);

/* Has the trainer start from this checkpoint, wherever it lies, with the choices that it records. */
Status launch_hold_checkpoint(Launch *launch, const Checkpoint *checkpoint);

/* Makes `path` the brief's CSV file, unless it is NULL. */
Status launch_choose_sheet(Launch *launch, const char *path);

/* Refuses a CSV file that would replace the list of the data. */
Status launch_guard_data(const Launch *launch);

/* Puts the place where `key` was set before the current error message, and yields STATUS_BAD_INPUT. */
Status launch_locate(const Launch *launch, const char *key);

/* As FAIL(STATUS_BAD_INPUT, ...), for a mistake in the setting `key`. */
#define FAIL_SETTING(launch, key, ...) (error_set(__VA_ARGS__), launch_locate(launch, key))

/* Makes a stage's message the error, with a held checkpoint under its own name. Bad input gets the place of
 * the setting that it is about, which the stage cannot know. */
void launch_adopt_error(const Launch *launch, const char *message, bool bad_input);

/* Whether it has a run folder, a logger and a checkpointer. */
static inline bool launch_writes(const Launch *launch)
{
    return launch->brief.mode == MODE_TRAIN && launch->cluster.node == 0;
}

static inline bool launch_follows(const Launch *launch)
{
    return launch->cluster.node > 0;
}

/* Whether the ranks take steps, and so go through the data many times. */
static inline bool launch_takes_steps(const Launch *launch)
{
    return launch->brief.mode == MODE_TRAIN || launch->brief.mode == MODE_BENCH;
}

/* Where a stage's executable is. The caller frees it. */
char *launch_program(const char *stage);

#endif
