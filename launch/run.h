/* A run as a command sees it from outside: where its folder is, whether it is live, and how to reach it. */
#ifndef LAUNCH_RUN_H
#define LAUNCH_RUN_H

#include <jansson.h>

#include "base/settings.h"
#include "launch/arguments.h"

/* Whether a run has been started in this very folder. */
bool run_is_folder(const char *folder);

/* Resolves the first operand, a run.toml or a run folder, to the absolute path of the run folder, which need
 * not exist. Honours --set. */
Status run_find(const Arguments *arguments, char folder[PATH_MAX]);

/* As run_find, but a run that was never started is an error. */
Status run_find_started(const Arguments *arguments, char folder[PATH_MAX]);

/* The settings that RUN and --set give, with run.dir as run_find has it. `source` points into `file`. */
Status run_settings(const Arguments *arguments, char file[PATH_MAX], SettingsSource *source,
                    Settings *settings);

/* Whether a supervisor is running it now. If so, and `runtime_dir` is not NULL, that gets the folder of its
 * sockets. */
bool run_is_live(const char *folder, char runtime_dir[PATH_MAX]);

/* Sends `request`, which it takes over, to the supervisor, and waits for as long as that lives. A refusal is
 * a failure. STATUS_INTERRUPTED if the run is not live, or ends without an answer. */
Status run_request(const char *folder, json_t *request, json_t **reply);

/* What `launch status --json` prints: from the supervisor, or from the record that it left. */
Status run_status(const char *folder, json_t **status);

#endif
