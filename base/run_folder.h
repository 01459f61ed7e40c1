/* The run folder: the names of its files, and which checkpoint to use. */
#ifndef BASE_RUN_FOLDER_H
#define BASE_RUN_FOLDER_H

#include "base/checkpoint.h"

/* Relative to the run folder. */
#define RUN_SETTINGS "run.toml"
#define RUN_METRICS "metrics.jsonl"
#define RUN_EVENTS_PREFIX "events.out.tfevents."
#define RUN_EVENTS_SUFFIX ".millrace"
#define RUN_CHOICES "choices.json"
#define RUN_CHECKPOINTED "checkpointed"
#define RUN_LOGS "logs"
#define RUN_CHECKPOINTS "checkpoints"
#define RUN_LAST RUN_CHECKPOINTS "/last.safetensors"
#define RUN_BEST RUN_CHECKPOINTS "/best.safetensors"

/* How the checkpointer's log tells of a file. */
#define RUN_LOG_WROTE "wrote "

/* How the launcher's log tells that rank 0 has started, and that a stage has died while the run goes on. */
#define RUN_LOG RUN_LOGS "/launch.log"
#define RUN_LOG_GOES_ON " goes on from step "
#define RUN_LOG_DEATH "at step "
#define RUN_LOG_RESTARTING "; restarting "

/* How the reason for a failure tells that the same steps would fail again. */
#define RUN_DIVERGED "the loss or the gradient is not finite"

/* Where the checkpoint of a step belongs. The caller frees it. */
char *run_folder_step_path(const char *folder, int64_t step);

/* The step of a file in the folder of checkpoints; -1 unless its name is exactly one that we would write. */
int64_t run_folder_step_of(const char *name);
void run_folder_sort_steps(int64_t *steps, size_t count);

/* Whether that is the name of one of our event files. */
bool run_folder_is_events(const char *name);

/* The steps that have a file, lowest first; none if the folder is missing. The caller frees `*steps`. */
Status run_folder_steps(const char *folder, int64_t **steps, size_t *count);

/* Whether there is any file that the run might continue from. */
bool run_folder_has_checkpoints(const char *folder);

/* Records, where it outlasts them, that the run has had checkpoints. It does what the disk allows. */
void run_folder_mark_checkpointed(const char *folder);

/* Hears a sentence for the user about each damaged file that is passed over. */
typedef void RunFolderNotice(const char *text);

/* Opens the checkpoint that the run continues from, or gives NULL if the run has none: the newest that
 * verifies among the step files and `last`, and failing those, `best`.
 *
 * Damaged files, `best` included, are then renamed aside and `last` is brought up to date, so the caller
 * holds the run's lock and has no checkpointer running. If there are checkpoints and none verifies, or one
 * cannot be read, that is an error and nothing is touched. `notice` may be NULL. */
Status run_folder_resume(const char *folder, RunFolderNotice *notice, Checkpoint **checkpoint);

/* Opens "best", "last" or the file `choice`; NULL means `best` where there is one, else `last`. "last" is the
 * one that run_folder_resume would find. It changes nothing, and may be called while the run goes on. */
Status run_folder_choose(const char *folder, const char *choice, RunFolderNotice *notice,
                         Checkpoint **checkpoint);

/* Renames a damaged file to PATH.damaged, or PATH.damaged.N if that is taken. */
Status run_folder_set_aside(const char *path);

#endif
