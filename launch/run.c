/* Finding a run, and talking to its supervisor. */
#include "launch/run.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/held.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "base/text.h"
#include "ipc/control.h"
#include "launch/lock.h"
#include "launch/moves.h"
#include "launch/record.h"
#include "launch/runtime.h"
#include "launch/suffix.h"

static const double LOOK_SECONDS = 0.1;      /* between looks at the lock */
static const double LAST_WORD_SECONDS = 0.5; /* a supervisor gives up the lock just before it answers */
static const double MENDING_SECONDS = 3;     /* a supervisor makes a removed socket again */
static const double STATUS_SECONDS = 10;     /* a suspended supervisor never answers */

static void keep_path(char kept[PATH_MAX], char *path)
{
    snprintf(kept, PATH_MAX, "%s", path);
    free(path);
}

/* A copy may lack the lock, and must not be taken for a pointer to the folder that its run.toml names. */
bool run_is_folder(const char *folder)
{
    return lock_marks(folder) || run_folder_has_checkpoints(folder);
}

/* Gives RUN's settings file, and its run folder if RUN is one or is the run.toml of one; otherwise "". */
static Status resolve(const char *run, char file[PATH_MAX], char folder[PATH_MAX])
{
    bool is_folder = folder_exists(run);
    if (!is_folder && !file_exists(run))
        return FAIL(STATUS_BAD_INPUT, "%s: no such file or folder; `launch init` writes a run.toml", run);
    keep_path(file, is_folder ? path_join(run, RUN_SETTINGS) : string_copy(run));
    char *parent = path_folder(file);
    keep_path(folder, path_absolute(parent, NULL));
    free(parent);
    if (strcmp(path_name(file), RUN_SETTINGS) != 0 || !run_is_folder(folder))
        folder[0] = '\0';
    if (!folder[0] && !file_exists(file))
        return FAIL(STATUS_BAD_INPUT, "%s is not a run folder, and holds no " RUN_SETTINGS, run);
    return STATUS_OK;
}

static bool overrides_folder(const Arguments *arguments)
{
    return settings_overridden(arguments->overrides, arguments->override_count, "run.dir");
}

/* A file that is plainly something else must not be blamed for its TOML. */
static Status load_settings(const SettingsSource *source, Settings *settings)
{
    const char *file = source->path;
    Status status = settings_load(source, settings);
    if (status == STATUS_OK || !(suffix_names_weights(file) || path_is_image(file)))
        return status;
    error_set("%s is not a run; name a run.toml or its run folder first", file);
    if (suffix_names_weights(file))
        error_set("%s, and then --checkpoint %s; to train on from it, use --from or model.weights",
                  error_message(), file);
    return status;
}

Status run_settings(const Arguments *arguments, char file[PATH_MAX], SettingsSource *source,
                    Settings *settings)
{
    char folder[PATH_MAX];
    TRY(resolve(arguments->operands[0], file, folder));
    *source = (SettingsSource){file, arguments->overrides, arguments->override_count,
                               arguments->options[OPTION_FROM]};
    TRY(load_settings(source, settings));
    /* A run folder may have been moved since its run.toml was written. */
    if (folder[0] && !overrides_folder(arguments)) {
        moves_follow(settings, folder, NULL);
        memcpy(settings->run.dir, folder, PATH_MAX);
    }
    return STATUS_OK;
}

Status run_find(const Arguments *arguments, char folder[PATH_MAX])
{
    char file[PATH_MAX];
    TRY(resolve(arguments->operands[0], file, folder));
    if (folder[0] && !overrides_folder(arguments))
        return STATUS_OK;
    SettingsSource source;
    Settings settings;
    Status status = run_settings(arguments, file, &source, &settings);
    if (status == STATUS_OK)
        memcpy(folder, settings.run.dir, PATH_MAX);
    /* The file of a live run may be in the middle of an edit, or incomplete without its --set. */
    bool lost = status != STATUS_OK || !folder_exists(folder);
    char live[PATH_MAX];
    if (lost && !overrides_folder(arguments) && runtime_find(file, live)) {
        memcpy(folder, live, PATH_MAX);
        return STATUS_OK;
    }
    return status;
}

Status run_find_started(const Arguments *arguments, char folder[PATH_MAX])
{
    TRY(run_find(arguments, folder));
    if (!folder_exists(folder))
        return FAIL(STATUS_BAD_INPUT, "%s has not been started: there is no run folder %s",
                    arguments->operands[0], path_brief(folder));
    return STATUS_OK;
}

bool run_is_live(const char *folder, char runtime_dir[PATH_MAX])
{
    return lock_is_held(folder, runtime_dir);
}

static Status await_reply(void *socket, const char *folder, const char *runtime_dir, double seconds,
                          json_t **reply)
{
    double deadline = clock_now() + seconds;
    while (!(*reply = control_receive(socket, NULL, LOOK_SECONDS))) {
        char current[PATH_MAX];
        if (!run_is_live(folder, current) || strcmp(current, runtime_dir) != 0) {
            *reply = control_receive(socket, NULL, LAST_WORD_SECONDS);
            return *reply ? STATUS_OK : FAIL(STATUS_INTERRUPTED, "%s has ended", folder);
        }
        if (clock_now() > deadline)
            return FAIL(STATUS_FAILED, "the launcher does not answer; it may be suspended");
    }
    return STATUS_OK;
}

static bool await_socket(const char *folder, const char *runtime_dir)
{
    double deadline = clock_now() + MENDING_SECONDS;
    while (!folder_holds(runtime_dir, RUNTIME_CONTROL)) {
        if (clock_now() > deadline || !run_is_live(folder, NULL))
            return false;
        clock_sleep(LOOK_SECONDS);
    }
    return true;
}

static Status exchange(void *context, const char *folder, json_t *request, double seconds, json_t **reply)
{
    char runtime_dir[PATH_MAX];
    if (!run_is_live(folder, runtime_dir))
        return FAIL(STATUS_INTERRUPTED, "%s is not running", folder);
    char *endpoint = runtime_endpoint(runtime_dir);
    void *socket = await_socket(folder, runtime_dir) ? control_socket(context, ZMQ_DEALER) : NULL;
    bool sent =
        socket && zmq_connect(socket, endpoint) == 0 && control_send(socket, NULL, json_incref(request));
    free(endpoint);

    Status status;
    if (sent)
        status = await_reply(socket, folder, runtime_dir, seconds, reply);
    else if (run_is_live(folder, NULL))
        status = FAIL(
            STATUS_FAILED,
            "%s is running, but its socket in %s is out of reach; use the machine, container and user that "
            "started it, or send its launcher SIGTERM",
            folder, runtime_dir);
    else
        status = FAIL(STATUS_INTERRUPTED, "%s has ended", folder);
    if (socket) {
        zmq_setsockopt(socket, ZMQ_LINGER, &(int){0}, sizeof(int));
        zmq_close(socket);
    }
    return status;
}

static Status request_within(const char *folder, json_t *request, double seconds, json_t **reply)
{
    void *context = zmq_ctx_new();
    HeldFolder held = HELD_NONE;
    Status status = held_open(folder, &held);
    if (status == STATUS_OK)
        status = exchange(context, held.path, request, seconds, reply);
    held_close(&held);
    control_close(context, NULL);
    json_decref(request);
    if (status == STATUS_OK && control_is(*reply, "refused")) {
        bool bad_input = control_integer(*reply, "status") == STATUS_BAD_INPUT;
        status = FAIL(bad_input ? STATUS_BAD_INPUT : STATUS_FAILED, "%s", control_text(*reply, "text"));
        json_decref(*reply);
        *reply = NULL;
    }
    return status;
}

Status run_request(const char *folder, json_t *request, json_t **reply)
{
    return request_within(folder, request, INFINITY, reply);
}

static int64_t newest_step(const char *folder)
{
    int64_t *steps = NULL;
    size_t count = 0;
    int64_t step = run_folder_steps(folder, &steps, &count) == STATUS_OK && count ? steps[count - 1] : 0;
    free(steps);
    return step;
}

/* For a run that cannot speak for itself, and whose record does not. */
static json_t *guessed_status(const char *folder, const char *state, const char *reason)
{
    json_t *record = record_read(folder, RECORD_STATUS);
    json_t *status = json_pack("{ss sI sI so s[]}", "state", state, "step", (json_int_t)newest_step(folder),
                               "total_steps", (json_int_t)control_integer(record, "total_steps"), "reason",
                               control_string(reason), "stages");
    json_decref(record);
    return status;
}

/* The record of a run that was killed still describes its start. A launcher that cannot write one leaves
 * none. */
static json_t *ended_status(const char *folder)
{
    json_t *record = record_read(folder, RECORD_STATUS);
    if (!record)
        return guessed_status(
            folder, "failed",
            "there is no record of how the run ended, as when the disk is full; see " RUN_LOGS);
    const char *state = control_text(record, "state");
    if (strcmp(state, "starting") == 0 || strcmp(state, "running") == 0) {
        json_decref(record);
        return guessed_status(folder, "failed",
                              "the launcher was killed or lost its disk; the same command continues the run");
    }
    if (!run_folder_has_checkpoints(folder))
        json_object_set_new(record, "checkpoint_step", json_integer(0));
    return record;
}

Status run_status(const char *folder, json_t **status)
{
    if (!run_is_folder(folder))
        return FAIL(STATUS_BAD_INPUT, "%s is not a run folder", path_brief(folder));
    Status asked = request_within(folder, control_message("status", "{}"), STATUS_SECONDS, status);
    if (asked == STATUS_OK)
        json_object_del(*status, "type");
    else if (asked == STATUS_INTERRUPTED)
        *status = ended_status(folder);
    else
        *status = guessed_status(folder, "running", error_message());
    return STATUS_OK;
}
