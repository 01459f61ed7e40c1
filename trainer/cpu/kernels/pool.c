/* Maxima over windows, and their gradient. */
#include <math.h>

#include "trainer/calls/window.h"
#include "trainer/cpu/kernels/grid.h"
#include "trainer/cpu/kernels/kernels.h"

typedef struct Pooling Pooling;

/* Computes some channels of one row of the result. `part` is relative to the row. */
typedef void PoolingFunction(const Pooling *pooling, const Place *place, Span part);

struct Pooling {
    const Tensor *operands;
    Window window;
    Volume x;
    Volume y;
    const Volume *result;
    PoolingFunction *function;
};

static int64_t task_rows(const Pooling *pooling)
{
    return divide_up(PARALLEL_GRAIN, pooling->result->channels);
}

static void pooling_task(const void *context, int64_t task)
{
    const Pooling *pooling = context;
    const Volume *result = pooling->result;
    int64_t first = task * task_rows(pooling);
    int64_t end = lesser(first + task_rows(pooling), volume_rows(result));
    Place place = volume_place(result, first);
    for (int64_t row = first; row < end; row++, place_advance(result, &place))
        FOR_PARTS (part, result->channels)
            pooling->function(pooling, &place, part);
}

static Span span_at(const Volume *volume, int sample, int d, int h, int w, Span part)
{
    return (Span){volume_row(volume, sample, d, h, w) * volume->channels + part.offset, part.count};
}

static int tap_between(const Window *window, const int in[SPATIAL_AXES], const int out[SPATIAL_AXES])
{
    return window_tap(window, in[0] - window_origin(window, 0, out[0]),
                      in[1] - window_origin(window, 1, out[1]), in[2] - window_origin(window, 2, out[2]));
}

static void max_pool_row(const Pooling *pooling, const Place *place, Span part)
{
    const Tensor *operands = pooling->operands;
    Reach reach[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        reach[axis] = window_inputs(&pooling->window, axis, place->at[axis], pooling->x.size[axis]);
    Span result = span_at(&pooling->y, place->sample, place->at[0], place->at[1], place->at[2], part);
    SpanBuffer buffers[2];
    float *best = span_target(&operands[MAX_POOL_Y], result, &buffers[0]);
    _Alignas(SpanBuffer) int taps[SPAN_CAPACITY];
    int first_tap =
        tap_between(&pooling->window, (int[]){reach[0].first, reach[1].first, reach[2].first}, place->at);
    FOR_EACH (i, part.count) {
        best[i] = -INFINITY;
        taps[i] = first_tap;
    }
    for (int d = reach[0].first; d < reach[0].end; d++)
        for (int h = reach[1].first; h < reach[1].end; h++)
            for (int w = reach[2].first; w < reach[2].end; w++) {
                const float *x = span_read(&operands[MAX_POOL_X],
                                           span_at(&pooling->x, place->sample, d, h, w, part), &buffers[1]);
                int tap = tap_between(&pooling->window, (int[]){d, h, w}, place->at);
                FOR_EACH (i, part.count) {
                    /* As arithmetic on bits, or the compiler would use masked stores, which are slow. */
                    uint32_t mask = -(uint32_t)pool_displaces(x[i], best[i]);
                    best[i] = float_from_bits((float_bits(x[i]) & mask) | (float_bits(best[i]) & ~mask));
                    taps[i] = (int)((tap & mask) | (taps[i] & ~mask));
                }
            }
    span_write(&operands[MAX_POOL_Y], result, best);
    uint8_t *argmax = operands[MAX_POOL_ARGMAX].data;
    if (argmax) {
        FOR_EACH (i, part.count)
            argmax[result.offset + i] = (uint8_t)taps[i];
    }
}

/* Each input gathers from the windows that cover it, so no two threads add to the same place. */
static void max_pool_backward_row(const Pooling *pooling, const Place *place, Span part)
{
    const Tensor *operands = pooling->operands;
    Reach reach[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        reach[axis] = window_outputs(&pooling->window, axis, place->at[axis], pooling->y.size[axis]);
    Span result = span_at(&pooling->x, place->sample, place->at[0], place->at[1], place->at[2], part);
    SpanBuffer buffers[2];
    float *dx = span_target(&operands[MAX_POOL_BACKWARD_DX], result, &buffers[0]);
    memset(dx, 0, (size_t)part.count * sizeof(float));
    for (int d = reach[0].first; d < reach[0].end; d++)
        for (int h = reach[1].first; h < reach[1].end; h++)
            for (int w = reach[2].first; w < reach[2].end; w++) {
                Span source = span_at(&pooling->y, place->sample, d, h, w, part);
                const float *dy = span_read(&operands[MAX_POOL_BACKWARD_DY], source, &buffers[1]);
                const uint8_t *argmax =
                    (const uint8_t *)operands[MAX_POOL_BACKWARD_ARGMAX].data + source.offset;
                int tap = tap_between(&pooling->window, place->at, (int[]){d, h, w});
                FOR_EACH (i, part.count)
                    dx[i] += float_from_bits(float_bits(dy[i]) & -(uint32_t)(argmax[i] == tap));
            }
    span_write(&operands[MAX_POOL_BACKWARD_DX], result, dx);
}

static Status pool(const Call *call, int x, int y, PoolingFunction *function)
{
    Pooling pooling = {.operands = call->operands,
                       .window = call->params.pool,
                       .x = volume_of(call->operands[x].shape),
                       .y = volume_of(call->operands[y].shape),
                       .function = function};
    pooling.result = call->kind == CALL_MAX_POOL ? &pooling.y : &pooling.x;
    parallel_for(divide_up(volume_rows(pooling.result), task_rows(&pooling)), pooling_task, &pooling);
    return STATUS_OK;
}

Status run_max_pool(const Job *job)
{
    return pool(&job->call, MAX_POOL_X, MAX_POOL_Y, max_pool_row);
}

Status run_max_pool_backward(const Job *job)
{
    return pool(&job->call, MAX_POOL_BACKWARD_DX, MAX_POOL_BACKWARD_DY, max_pool_backward_row);
}
