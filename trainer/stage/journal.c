/* Writing rows of metrics. */
#include "trainer/stage/journal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "ipc/stage/channel.h"
#include "ipc/stage/notice.h"
#include "ipc/stage/row.h"

static void wait_for_logger(Journal *journal, uint32_t bell)
{
    if (!journal->has_waited)
        stage_notice("training waits for the logger, which cannot write metrics as fast as they come");
    journal->has_waited = true;
    stage_sleep(bell, WAIT_LOGGER);
}

bool journal_await_room(Journal *journal)
{
    uint32_t bell = stage_bell();
    if (!metric_ring_is_nearly_full(&journal->ring))
        return true;
    wait_for_logger(journal, bell);
    return false;
}

static Status send_row(Journal *journal, const MetricRow *row)
{
    for (;;) {
        uint32_t bell = stage_bell();
        if (metric_ring_publish(&journal->ring, row))
            return STATUS_OK;
        if (stage_gone(ROW_LOGGER))
            return FAIL(STATUS_INTERRUPTED, "the supervisor and the logger have died");
        wait_for_logger(journal, bell);
    }
}

Status journal_open(Journal *journal, const Rank *rank, int64_t first_step)
{
    *journal = (Journal){.rank = rank};
    TRY(metric_ring_open(rank->brief->descriptors.metrics, board_bell(stage_board(), ROW_LOGGER),
                         &journal->ring));
    return send_row(journal, &(MetricRow){.step = first_step, .time = clock_wall(), .rewind = true});
}

void journal_close(Journal *journal)
{
    metric_ring_close(&journal->ring);
    metric_row_free(&journal->row);
}

static void add_mean(MetricRow *row, const char *group, const char *name, double sum, int64_t count)
{
    char tag[METRIC_TAG_BYTES];
    snprintf(tag, sizeof tag, "%s/%s", group, name);
    metric_row_scalar(row, tag, count > 0 ? sum / (double)count : NAN);
}

void journal_add_means(MetricRow *row, const Rank *rank, const char *group, const Sums *sums)
{
    const Task *task = rank->task;
    for (int i = 0; i < TASK_MAX_METERS && task->meters[i]; i++)
        if (!task->has_meter || task->has_meter(rank->settings, task->meters[i]))
            add_mean(row, group, task->meters[i], sums->meters[i], sums->steps);
    add_mean(row, group, "grad_norm", sums->gradient_norm, sums->steps);
}

void journal_add_training(Journal *journal, const Progress *progress, double rate, const Timings *timings)
{
    const Rank *rank = journal->rank;
    MetricRow *row = &journal->row;
    journal_add_means(row, rank, "train", &progress->window);
    metric_row_scalar(row, "train/lr", rate);
    if (rank->precision == DTYPE_F16)
        metric_row_scalar(row, "train/loss_scale", progress->loss_scale);
    metric_row_scalar(row, "data/bad_samples", (double)progress->bad_samples);

    /* A step that is closed right after a restart has no timings, and logs zeros. */
    double to_milliseconds = timings->steps > 0 ? 1000 / (double)timings->steps : 0;
    double samples = (double)(timings->steps * rank->settings->data.batch);
    metric_row_scalar(row, "perf/samples_per_s", timings->total > 0 ? samples / timings->total : 0);
    metric_row_scalar(row, "perf/step_ms", timings->total * to_milliseconds);
    metric_row_scalar(row, "perf/forward_ms", timings->forward * to_milliseconds);
    metric_row_scalar(row, "perf/backward_ms", timings->backward * to_milliseconds);
    metric_row_scalar(row, "perf/data_wait_ms", timings->data_wait * to_milliseconds);
    metric_row_scalar(row, "perf/snapshot_ms", timings->snapshot * 1000);
    metric_row_scalar(row, "perf/dropped_summaries", (double)metric_ring_dropped(&journal->ring));
}

static MetricHistogram histogram_of(const float *values, int64_t count)
{
    MetricHistogram histogram = {.least = INFINITY, .most = -INFINITY};
    for (int64_t i = 0; i < count; i++) {
        double value = isfinite(values[i]) ? values[i] : 0;
        histogram.least = value < histogram.least ? value : histogram.least;
        histogram.most = value > histogram.most ? value : histogram.most;
        histogram.sum += value;
        histogram.sum_squares += value * value;
    }
    double range = histogram.most - histogram.least;
    double to_bucket = range > 0 ? HISTOGRAM_BUCKETS / range : 0;
    for (int64_t i = 0; i < count; i++) {
        int bucket = (int)(((isfinite(values[i]) ? values[i] : 0) - histogram.least) * to_bucket);
        histogram.counts[bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1]++;
    }
    return histogram;
}

static Status add_histogram(Journal *journal, const State *state, const StateTensor *tensor)
{
    int64_t count = shape_count(tensor->shape);
    size_t bytes = (size_t)count * sizeof(float);
    float *values = malloc(bytes);
    if (!values)
        return FAIL(STATUS_FAILED, "there is no memory for a histogram of %s", tensor->name);
    Status status = backend_copy_now(journal->rank->backend, COPY_TO_HOST, values,
                                     (char *)state->memory + tensor->offset, bytes);
    if (status == STATUS_OK) {
        MetricHistogram histogram = histogram_of(values, count);
        char tag[METRIC_TAG_BYTES];
        snprintf(tag, sizeof tag, "weights/%s", tensor->name + strlen(CHECKPOINT_MODEL_PREFIX));
        metric_row_add(&journal->row, &(Metric){METRIC_HISTOGRAM, tag, &histogram, sizeof histogram});
    }
    free(values);
    return status;
}

Status journal_add_histograms(Journal *journal)
{
    const State *state = learner_state(journal->rank->learner);
    for (const StateTensor *tensor = state->tensors; tensor < state->tensors + state->tensor_count;
         tensor++) {
        if (tensor->type == DTYPE_F32 && text_after(tensor->name, CHECKPOINT_MODEL_PREFIX))
            TRY(add_histogram(journal, state, tensor));
    }
    return STATUS_OK;
}

json_t *journal_to_json(const MetricRow *row, MetricKind kind)
{
    json_t *scalars = json_object();
    Metric metric;
    for (size_t cursor = 0; metric_row_next(row, &cursor, &metric);) {
        if (metric.kind != kind)
            continue;
        double value = *(const double *)metric.data;
        json_object_set_new(scalars, metric.tag, isfinite(value) ? json_real(value) : json_null());
    }
    return scalars;
}

Status journal_publish(Journal *journal, int64_t step, int64_t epoch)
{
    MetricRow *row = &journal->row;
    row->step = step;
    row->epoch = epoch;
    row->time = clock_wall();
    TRY(send_row(journal, row));
    stage_send(control_message("progress", "{sI sI so}", "step", (json_int_t)step, "epoch", (json_int_t)epoch,
                               "scalars", journal_to_json(row, METRIC_SCALAR)));
    row->bytes = 0;
    return STATUS_OK;
}
