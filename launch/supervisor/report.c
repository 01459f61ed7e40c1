/* What the supervisor says about the run: the summary, progress, the status, and how it ended. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "launch/supervisor/nodes.h"
#include "launch/task.h"

/* The time left is not guessed from less than this. */
static const double PACE_LEAST_SECONDS = 1;

Status report_setting(const Supervisor *self, const char *key)
{
    if (!self->job->source.path)
        return STATUS_BAD_INPUT;
    char *place = settings_locate(&self->job->source, key);
    error_set("%s: %s", place, error_message());
    free(place);
    return STATUS_BAD_INPUT;
}

static int64_t described(const Supervisor *self, const char *key)
{
    return control_integer(self->description, key);
}

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

static void summarise_data(const Supervisor *self)
{
    const Brief *brief = self->brief;
    const Settings *settings = self->settings;
    char classes[32] = "";
    if (brief->dataset.class_count > 0)
        snprintf(classes, sizeof classes, "%d classes, ", brief->dataset.class_count);
    char size[48];
    const LaunchTask *task = launch_task(settings->run.task);
    if (task->points)
        snprintf(size, sizeof size, "%s points", text_count(task->points(settings)).text);
    else
        snprintf(size, sizeof size, "%" PRId64 " x %" PRId64, settings->data.size[0], settings->data.size[1]);
    console_line("Data    %s training and %s validation samples, %s%s",
                 text_count(brief->dataset.train_samples).text, text_count(brief->dataset.val_samples).text,
                 classes, size);
}

static void summarise_device(const Supervisor *self)
{
    const Brief *brief = self->brief;
    Text workers = {0};
    if (self->nodes)
        text_add(&workers, "node %d of %d, ", self->job->cluster.node, self->job->cluster.nodes);
    text_add(&workers, "%d rank%s", brief->ranks, plural(brief->ranks));
    if (brief->device == DEVICE_CPU)
        text_add(&workers, " of %" PRId64 " thread%s", described(self, "threads"),
                 plural(described(self, "threads")));
    int decoders = resources_threads(self, ROW_LOADER);
    console_line("Device  %s, %s, %s, %d decode thread%s", control_text(self->description, "device"),
                 control_text(self->description, "precision"), workers.data, decoders, plural(decoders));
    text_free(&workers);
    if (self->no_gpu[0])
        console_line("No GPU  %s", self->no_gpu);
}

void report_summary(const Supervisor *self)
{
    const Settings *settings = self->settings;
    if (self->folder.resumed)
        console_line("Run     %s, continuing from step %" PRId64, path_brief(self->folder.name), self->step);
    else
        console_line("Run     %s", path_brief(self->folder.name));
    summarise_data(self);
    console_line("Model   %s for %s, %s parameters", settings->model.arch,
                 settings_task_name(settings->run.task), text_count(described(self, "parameters")).text);
    summarise_device(self);
    console_line("Steps   %s of %" PRId64 " samples, %s to an epoch",
                 text_count(described(self, "total_steps")).text, settings->data.batch,
                 text_count(described(self, "epoch_steps")).text);
}

static void take_scalar(const json_t *scalars, const char *tag, double *value)
{
    if (json_is_number(json_object_get(scalars, tag)))
        *value = json_number_value(json_object_get(scalars, tag));
}

static bool is_count(const char *tag)
{
    return strcmp(tag, "val/samples") == 0 || strcmp(tag, "val/left_out") == 0;
}

static void show_scores(int64_t step, int64_t epoch, json_t *scalars)
{
    Text scores = {0};
    const char *tag;
    json_t *value;
    json_object_foreach (scalars, tag, value)
        if (text_after(tag, "val/") && !is_count(tag))
            text_add(&scores, "  %s %s", tag,
                     text_score(json_is_number(value) ? json_number_value(value) : NAN).text);
    if (scores.length)
        console_line("step %" PRId64 "  epoch %" PRId64 "%s", step, epoch, scores.data);
    text_free(&scores);
}

static Progress current_progress(const Supervisor *self, int64_t step)
{
    Progress progress = self->pace.progress;
    progress.step = step;
    progress.total_steps = described(self, "total_steps");
    progress.epoch_steps = described(self, "epoch_steps");
    int64_t stop_at = self->brief->stop_at;
    int64_t end = stop_at && stop_at < progress.total_steps ? stop_at : progress.total_steps;
    double seconds = self->now - self->pace.since;
    int64_t steps = step - self->pace.since_step;
    bool known = seconds >= PACE_LEAST_SECONDS && steps > 0 && step <= end;
    progress.seconds_left = known ? seconds / (double)steps * (double)(end - step) : NAN;
    return progress;
}

void report_progress(Supervisor *self, const json_t *message)
{
    json_t *scalars = json_object_get(message, "scalars");
    take_scalar(scalars, "train/loss", &self->pace.progress.loss);
    take_scalar(scalars, "perf/samples_per_s", &self->pace.progress.samples_per_s);
    Progress progress = current_progress(self, control_integer(message, "step"));
    progress.fresh = json_object_get(scalars, "train/loss") != NULL;
    console_progress(&progress);
    show_scores(progress.step, control_integer(message, "epoch"), scalars);
}

void report_tick(Supervisor *self)
{
    if (self->brief->mode != MODE_TRAIN || self->state != RUN_WORKING ||
        self->step <= self->pace.since_step || !self->stages[ROW_TRAINER].life.worked)
        return;
    Progress progress = current_progress(self, self->step);
    console_progress(&progress);
}

void report_ending(const Supervisor *self)
{
    if (self->brief->mode != MODE_TRAIN || self->status != STATUS_OK)
        return;
    console_line("%s at step %" PRId64 " after %s; the run is in %s", self->complete ? "Finished" : "Stopped",
                 self->complete ? self->step : self->durable_step, text_duration(self->now).text,
                 path_brief(self->folder.name));
}

static const char *run_state_name(const Supervisor *self)
{
    if (self->state != RUN_ENDED)
        return self->begun ? "running" : "starting";
    if (supervisor_has_failed(self))
        return "failed";
    return self->complete ? "finished" : "stopped";
}

static const char *stage_state_name(const Supervisor *self, const Stage *stage)
{
    if (!stage->child.pid)
        return self->state >= RUN_STOPPING && !stage->wanted ? "stopped" : "starting";
    if (stage->life.written_off || stage->life.dismissed || stage->life.done)
        return "stopping";
    return stage->life.state == STAGE_READY ? "running" : "starting";
}

static json_t *ring_status(const Ring *ring)
{
    return json_pack("{sisi}", "filled", ring_fill(ring), "slots", ring->slot_count);
}

static json_t *stage_status(const Supervisor *self, const Stage *stage)
{
    json_t *status =
        json_pack("{ss so ss si}", "name", stage->name, "pid",
                  stage->child.pid ? json_integer(stage->child.pid) : json_null(), "state",
                  stage_state_name(self, stage), "restarts", stage->launches > 1 ? stage->launches - 1 : 0);
    if (!stage->child.pid)
        return status;
    BoardEntry entry = board_read(&self->board, stage->row);
    json_object_update_new(status,
                           json_pack("{ss ss? sI}", "phase", board_phase_name(entry.phase), "waits_for",
                                     entry.wait == WAIT_NONE ? NULL : board_wait_name(entry.wait), "step",
                                     (json_int_t)entry.step));
    const Ring *rings = stage->row >= ROW_TRAINER ? self->segments.rings[stage->row - ROW_TRAINER] : NULL;
    if (rings && rings[SPLIT_TRAIN].header && rings[SPLIT_VAL].header)
        json_object_set_new(status, "rings",
                            json_pack("{soso}", "train", ring_status(&rings[SPLIT_TRAIN]), "val",
                                      ring_status(&rings[SPLIT_VAL])));
    return status;
}

static json_t *real_if_known(double value)
{
    return isfinite(value) ? json_real(value) : NULL;
}

json_t *report_status(const Supervisor *self)
{
    json_t *stages = json_array();
    for (int row = 0; row < self->stage_count; row++)
        json_array_append_new(stages, stage_status(self, &self->stages[row]));
    bool live = self->state != RUN_ENDED;
    Progress progress = current_progress(self, self->step);
    const struct {
        const char *key;
        json_t *value; /* NULL: left out */
    } fields[] = {
        {"state", json_string(run_state_name(self))},
        {"step", json_integer(self->step)},
        {"total_steps", json_integer(progress.total_steps)},
        {"checkpoint_step", json_integer(self->durable_step)},
        {"pid", live ? json_integer(getpid()) : NULL},
        {"phase", live ? json_string(states_name(self->state)) : NULL},
        {"loss", real_if_known(progress.loss)},
        {"samples_per_s", real_if_known(progress.samples_per_s)},
        {"seconds_left", live ? real_if_known(progress.seconds_left) : NULL},
        {"reason", self->failure ? control_string(self->failure) : NULL},
        {"stages", stages},
        {"nodes", live ? nodes_status(self) : NULL},
    };
    json_t *status = json_object();
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].value)
            json_object_set_new(status, fields[i].key, fields[i].value);
    return status;
}
