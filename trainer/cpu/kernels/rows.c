/* Picking rows by an index, and the maximum over runs of rows. */
#include <math.h>

#include "trainer/calls/points_maths.h"
#include "trainer/calls/window.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/scratch.h"
#include "trainer/cpu/kernels/span.h"

static Span part_of_row(const Tensor *tensor, int64_t row, Span part)
{
    return (Span){row * tensor_channels(tensor) + part.offset, part.count};
}

/* ---- Gathering and scattering, a sample to a task ---- */

typedef struct {
    const Tensor *sources; /* the side that the index points into */
    const Tensor *picked;
    const int32_t *index;
    const float *weights;
    int64_t samples;
    int64_t source_rows; /* of one sample */
    int64_t picked_rows;
    int64_t terms;
    PerThread sums;
} Picking;

static Picking picking_of(const Call *call, int sources, int picked)
{
    _Static_assert((int)GATHER_INDEX == SCATTER_INDEX && (int)GATHER_WEIGHTS == SCATTER_WEIGHTS,
                   "both directions have these in one place");
    const Tensor *index = &call->operands[GATHER_INDEX];
    return (Picking){.sources = &call->operands[sources],
                     .picked = &call->operands[picked],
                     .index = index->data,
                     .weights = call->operands[GATHER_WEIGHTS].data,
                     .samples = index->shape.dims[0],
                     .source_rows = tensor_rows(&call->operands[sources]) / index->shape.dims[0],
                     .picked_rows = index->shape.dims[1],
                     .terms = index->shape.dims[2]};
}

static void gather_sample(const void *context, int64_t sample)
{
    const Picking *picking = context;
    SpanBuffer buffers[2];
    for (int64_t row = sample * picking->picked_rows; row < (sample + 1) * picking->picked_rows; row++) {
        FOR_PARTS (part, tensor_channels(picking->picked)) {
            Span target = part_of_row(picking->picked, row, part);
            float *y = span_target(picking->picked, target, &buffers[0]);
            for (int64_t term = 0; term < picking->terms; term++) {
                int64_t entry = row * picking->terms + term;
                int64_t source = sample * picking->source_rows + picking->index[entry];
                const float *x =
                    span_read(picking->sources, part_of_row(picking->sources, source, part), &buffers[1]);
                float weight = picking->weights ? picking->weights[entry] : 1;
                FOR_EACH (i, part.count)
                    y[i] = term > 0 ? y[i] + weight * x[i] : weight * x[i];
            }
            span_write(picking->picked, target, y);
        }
    }
}

Status run_gather(const Job *job)
{
    Picking picking = picking_of(&job->call, GATHER_X, GATHER_Y);
    parallel_for(picking.samples, gather_sample, &picking);
    return STATUS_OK;
}

static Picking scattering_of(const Call *call, Scratch *scratch)
{
    Picking picking = picking_of(call, SCATTER_Y, SCATTER_X);
    picking.sums = scratch_per_thread(scratch, picking.source_rows * tensor_channels(picking.sources));
    return picking;
}

static void scatter_sample(const void *context, int64_t sample)
{
    const Picking *picking = context;
    int64_t channels = tensor_channels(picking->picked);
    int64_t count = picking->source_rows * channels;
    float *sums = per_thread_own(picking->sums);
    SpanBuffer buffer;
    memset(sums, 0, (size_t)count * sizeof(float));
    for (int64_t row = sample * picking->picked_rows; row < (sample + 1) * picking->picked_rows; row++) {
        FOR_PARTS (part, channels) {
            const float *x = span_read(picking->picked, part_of_row(picking->picked, row, part), &buffer);
            for (int64_t entry = row * picking->terms; entry < (row + 1) * picking->terms; entry++) {
                float *sum = sums + picking->index[entry] * channels + part.offset;
                float weight = picking->weights ? picking->weights[entry] : 1;
                FOR_EACH (i, part.count)
                    sum[i] += weight * x[i];
            }
        }
    }
    span_write(picking->sources, (Span){sample * count, (int)count}, sums);
}

size_t measure_scatter(const Call *call)
{
    Scratch scratch = {0};
    scattering_of(call, &scratch);
    return scratch.used;
}

Status run_scatter(const Job *job)
{
    Picking picking = scattering_of(&job->call, &(Scratch){job->scratch, 0});
    parallel_for(picking.samples, scatter_sample, &picking);
    return STATUS_OK;
}

/* ---- Maxima ---- */

typedef struct Maxima Maxima;
typedef void SegmentFunction(const Maxima *maxima, int64_t segment, Span part);

struct Maxima {
    const Tensor *x; /* or dx */
    const Tensor *y; /* or dy */
    int32_t *argmax;
    SegmentFunction *function;
    Segments segments;
    int64_t task_segments;
};

static void find_maxima(const Maxima *maxima, int64_t segment, Span part)
{
    SpanBuffer best;
    SpanBuffer buffer;
    int32_t rows[SPAN_CAPACITY];
    int64_t first = segment_start(&maxima->segments, segment);
    int64_t end = segment_start(&maxima->segments, segment + 1);
    FOR_EACH (i, part.count) {
        best.values[i] = -INFINITY;
        rows[i] = (int32_t)first;
    }
    for (int64_t row = first; row < end; row++) {
        const float *x = span_read(maxima->x, part_of_row(maxima->x, row, part), &buffer);
        FOR_EACH (i, part.count) {
            bool better = pool_displaces(x[i], best.values[i]);
            best.values[i] = better ? x[i] : best.values[i];
            rows[i] = better ? (int32_t)row : rows[i];
        }
    }
    Span target = part_of_row(maxima->y, segment, part);
    span_write(maxima->y, target, best.values);
    if (maxima->argmax)
        memcpy(maxima->argmax + target.offset, rows, (size_t)part.count * sizeof rows[0]);
}

static void return_to_maxima(const Maxima *maxima, int64_t segment, Span part)
{
    SpanBuffer buffers[2];
    Span source = part_of_row(maxima->y, segment, part);
    const float *dy = span_read(maxima->y, source, &buffers[0]);
    const int32_t *rows = maxima->argmax + source.offset;
    int64_t end = segment_start(&maxima->segments, segment + 1);
    for (int64_t row = segment_start(&maxima->segments, segment); row < end; row++) {
        Span target = part_of_row(maxima->x, row, part);
        float *dx = span_target(maxima->x, target, &buffers[1]);
        FOR_EACH (i, part.count) {
            float gradient = dy[i];
            dx[i] = rows[i] == (int32_t)row ? gradient : 0;
        }
        span_write(maxima->x, target, dx);
    }
}

static void maxima_task(const void *context, int64_t task)
{
    const Maxima *maxima = context;
    int64_t end = lesser((task + 1) * maxima->task_segments, maxima->segments.count);
    for (int64_t segment = task * maxima->task_segments; segment < end; segment++)
        FOR_PARTS (part, tensor_channels(maxima->y))
            maxima->function(maxima, segment, part);
}

static Status run_segments(Maxima maxima, const Tensor *live)
{
    int64_t count = tensor_rows(maxima.y);
    maxima.segments = (Segments){live->data, tensor_rows(maxima.x) / count, count};
    maxima.task_segments = divide_up(PARALLEL_GRAIN, tensor_count(maxima.x) / count);
    parallel_for(divide_up(count, maxima.task_segments), maxima_task, &maxima);
    return STATUS_OK;
}

Status run_segment_max(const Job *job)
{
    const Tensor *operands = job->call.operands;
    return run_segments((Maxima){.x = &operands[SEGMENT_MAX_X],
                                 .y = &operands[SEGMENT_MAX_Y],
                                 .argmax = operands[SEGMENT_MAX_ARGMAX].data,
                                 .function = find_maxima},
                        &operands[SEGMENT_MAX_LIVE]);
}

Status run_segment_max_backward(const Job *job)
{
    const Tensor *operands = job->call.operands;
    return run_segments((Maxima){.x = &operands[SEGMENT_BACKWARD_DX],
                                 .y = &operands[SEGMENT_BACKWARD_DY],
                                 .argmax = operands[SEGMENT_BACKWARD_ARGMAX].data,
                                 .function = return_to_maxima},
                        &operands[SEGMENT_BACKWARD_LIVE]);
}
