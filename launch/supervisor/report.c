/* What the supervisor says about the run: the summary, progress, the status, and how it ended. */
#include "launch/supervisor/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "launch/task.h"

/* The time left is not guessed from less than this. */
static const double PACE_LEAST_SECONDS = 1;

void report_init(Report *self)
{
    self->pace = (Pace){.progress = {.loss = NAN, .samples_per_s = NAN}};
}

void report_restart_pace(Report *self)
{
    self->pace.since = self->run->now;
    self->pace.since_step = self->run->step;
}

static int64_t described(const Report *self, const char *key)
{
    return control_integer(self->run->description, key);
}

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

static void summarise_data(const Report *self)
{
    const Brief *brief = &self->launch->brief;
    const Settings *settings = self->settings;
    char classes[32] = "";
    if (brief->dataset.class_count > 0)
        snprintf(classes, sizeof classes, "%d classes, ", brief->dataset.class_count);
    char size[48];
    const LaunchTask *task = launch_task(settings->run.task);
    if (task->sample_size)
        snprintf(size, sizeof size, "%s %s", text_count(task->sample_size(settings)).text, task->sample_unit);
    else
        snprintf(size, sizeof size, "%" PRId64 " x %" PRId64, settings->data.size[0], settings->data.size[1]);
    console_line("Data    %s training and %s validation samples, %s%s",
                 text_count(brief->dataset.train_samples).text, text_count(brief->dataset.val_samples).text,
                 classes, size);
}

static void summarise_device(const Report *self)
{
    const Brief *brief = &self->launch->brief;
    Text workers = {0};
    if (self->launch->cluster.nodes > 1)
        text_add(&workers, "node %d of %d, ", self->launch->cluster.node, self->launch->cluster.nodes);
    text_add(&workers, "%d rank%s", brief->ranks, plural(brief->ranks));
    if (brief->device == DEVICE_CPU)
        text_add(&workers, " of %" PRId64 " thread%s", described(self, "threads"),
                 plural(described(self, "threads")));
    int decoders = resources_threads(self->resources, &self->launch->brief, ROW_LOADER);
    console_line("Device  %s, %s, %s, %d decode thread%s", control_text(self->run->description, "device"),
                 control_text(self->run->description, "precision"), workers.data, decoders, plural(decoders));
    text_free(&workers);
    if (self->resources->no_gpu[0])
        console_line("No GPU  %s", self->resources->no_gpu);
}

void report_summary(const Report *self)
{
    const Settings *settings = self->settings;
    if (self->resume->checkpoint)
        console_line("Run     %s, continuing from step %" PRId64, path_brief(self->folder->name),
                     self->run->step);
    else
        console_line("Run     %s", path_brief(self->folder->name));
    summarise_data(self);
    console_line("Model   %s for %s, %s parameters", settings_model_name(settings),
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

static Progress current_progress(const Report *self, int64_t step)
{
    Progress progress = self->pace.progress;
    progress.step = step;
    progress.total_steps = described(self, "total_steps");
    progress.epoch_steps = described(self, "epoch_steps");
    int64_t stop_at = self->launch->brief.stop_at;
    int64_t end = stop_at && stop_at < progress.total_steps ? stop_at : progress.total_steps;
    double seconds = self->run->now - self->pace.since;
    int64_t steps = step - self->pace.since_step;
    bool known = seconds >= PACE_LEAST_SECONDS && steps > 0 && step <= end;
    progress.seconds_left = known ? seconds / (double)steps * (double)(end - step) : NAN;
    return progress;
}

void report_progress(Report *self, const json_t *message)
{
    json_t *scalars = json_object_get(message, "scalars");
    take_scalar(scalars, "train/loss", &self->pace.progress.loss);
    take_scalar(scalars, "perf/samples_per_s", &self->pace.progress.samples_per_s);
    Progress progress = current_progress(self, control_integer(message, "step"));
    progress.fresh = json_object_get(scalars, "train/loss") != NULL;
    console_progress(&progress);
    show_scores(progress.step, control_integer(message, "epoch"), scalars);
}

void report_tick(Report *self)
{
    if (self->launch->brief.mode != MODE_TRAIN || self->run->state != RUN_WORKING ||
        self->run->step <= self->pace.since_step || !self->stages->rows[ROW_TRAINER].life.worked)
        return;
    Progress progress = current_progress(self, self->run->step);
    console_progress(&progress);
}

void report_ending(const Report *self)
{
    if (self->launch->brief.mode != MODE_TRAIN || self->run->status != STATUS_OK)
        return;
    console_line("%s at step %" PRId64 " after %s; the run is in %s",
                 self->run->complete ? "Finished" : "Stopped",
                 self->run->complete ? self->run->step : self->run->durable_step,
                 text_duration(self->run->now).text, path_brief(self->folder->name));
}

static const char *run_state_name(const Report *self)
{
    if (self->run->state != RUN_ENDED)
        return self->run->begun ? "running" : "starting";
    if (lifecycle_has_failed(self->run))
        return "failed";
    return self->run->complete ? "finished" : "stopped";
}

static const char *stage_state_name(const Report *self, const Stage *stage)
{
    if (!stage->child.pid)
        return self->run->state >= RUN_STOPPING && !stage->wanted ? "stopped" : "starting";
    if (stage->life.written_off || stage->life.dismissed || stage->life.done)
        return "stopping";
    return stage->life.state == STAGE_READY ? "running" : "starting";
}

static json_t *ring_status(const Ring *ring)
{
    return json_pack("{sisi}", "filled", ring_fill(ring), "slots", ring->slot_count);
}

static json_t *stage_status(const Report *self, const Stage *stage)
{
    json_t *status =
        json_pack("{ss so ss si}", "name", stage->name, "pid",
                  stage->child.pid ? json_integer(stage->child.pid) : json_null(), "state",
                  stage_state_name(self, stage), "restarts", stage->launches > 1 ? stage->launches - 1 : 0);
    if (!stage->child.pid)
        return status;
    BoardEntry entry = board_read(self->stages->board, stage->row);
    json_object_update_new(status,
                           json_pack("{ss ss? sI}", "phase", board_phase_name(entry.phase), "waits_for",
                                     entry.wait == WAIT_NONE ? NULL : board_wait_name(entry.wait), "step",
                                     (json_int_t)entry.step));
    const Ring *rings = stage->row >= ROW_TRAINER ? self->segments->rings[stage->row - ROW_TRAINER] : NULL;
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

json_t *report_status(const Report *self)
{
    json_t *stages = json_array();
    for (int row = 0; row < self->stages->count; row++)
        json_array_append_new(stages, stage_status(self, &self->stages->rows[row]));
    bool live = self->run->state != RUN_ENDED;
    Progress progress = current_progress(self, self->run->step);
    const struct {
        const char *key;
        json_t *value; /* NULL: left out */
    } fields[] = {
        {"state", json_string(run_state_name(self))},
        {"step", json_integer(self->run->step)},
        {"total_steps", json_integer(progress.total_steps)},
        {"checkpoint_step", json_integer(self->run->durable_step)},
        {"mirror_step",
         self->settings->checkpoint.mirror[0] ? json_integer(self->folder->mirroring->step) : NULL},
        {"pid", live ? json_integer(getpid()) : NULL},
        {"phase", live ? json_string(lifecycle_state_name(self->run)) : NULL},
        {"loss", real_if_known(progress.loss)},
        {"samples_per_s", real_if_known(progress.samples_per_s)},
        {"seconds_left", live ? real_if_known(progress.seconds_left) : NULL},
        {"reason", self->run->failure ? control_string(self->run->failure) : NULL},
        {"stages", stages},
        {"nodes", live ? nodes_status(self->nodes) : NULL},
    };
    json_t *status = json_object();
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].value)
            json_object_set_new(status, fields[i].key, fields[i].value);
    return status;
}
