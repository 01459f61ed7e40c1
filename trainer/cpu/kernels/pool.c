/* Maxima over windows, and their gradient, a vector of channels at a time. */
#include <math.h>

#include "trainer/calls/window.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/span.h"

/* The result is y, or dx. Each of its pixels gathers from the source, so no two threads add to one place. */
typedef struct {
    bool backward;
    Window window;
    Volume result;
    Volume source;
    DType type;
    void *results;
    const void *sources;
    uint8_t *argmax; /* laid out like y */
} Pooling;

/* The box of the source that a pixel of the result meets. */
typedef struct {
    int64_t result; /* these two count elements */
    int64_t first;
    int tap; /* that joins it to the first */
    int counts[SPATIAL_AXES];
    int64_t steps[SPATIAL_AXES];
    int tap_steps[SPATIAL_AXES];
} Box;

/* Declares `at` and `tap` for each of the box's pixels, in order. */
#define FOR_BOX(at, tap, box)                                                          \
    for (int64_t d = 0; d < (box)->counts[0]; d++)                                     \
        for (int64_t h = 0; h < (box)->counts[1]; h++)                                 \
            for (int64_t w = (box)->counts[2], /* NOLINTNEXTLINE(*-parentheses) */     \
                 at = (box)->first + d * (box)->steps[0] +                             \
                      h * (box)->steps[1], /* NOLINTNEXTLINE(*-parentheses) */         \
                 tap = (box)->tap + d * (box)->tap_steps[0] + h * (box)->tap_steps[1]; \
                 w > 0; w--, (at) += (box)->steps[2], (tap) += (box)->tap_steps[2])

INLINE void find_maxima(DType type, const Pooling *pooling, const Box *box, int64_t c, int count)
{
    Vector best = vector_of(-INFINITY);
    VectorWords taps = (VectorWords){0} + (uint32_t)box->tap;
    FOR_BOX (at, tap, box) {
        Vector x = vector_read(type, pooling->sources, at + c, count);
        VectorWords displaces = {0};
        FOR_LANES (lane)
            displaces[lane] = -(uint32_t)pool_displaces(x[lane], best[lane]);
        best = (Vector)(((VectorWords)x & displaces) | ((VectorWords)best & ~displaces));
        taps = ((uint32_t)tap & displaces) | (taps & ~displaces);
    }
    vector_write(type, pooling->results, box->result + c, count, best);
    if (pooling->argmax)
        bytes_store(pooling->argmax + box->result + c, count, taps);
}

INLINE void gather_gradients(DType type, const Pooling *pooling, const Box *box, int64_t c, int count)
{
    Vector dx = {0};
    FOR_BOX (at, tap, box) {
        VectorWords chosen = (VectorWords)(bytes_load(pooling->argmax + at + c, count) == (uint32_t)tap);
        dx += (Vector)((VectorWords)vector_read(type, pooling->sources, at + c, count) & chosen);
    }
    vector_write(type, pooling->results, box->result + c, count, dx);
}

/* Narrows the box along an axis, to what position `at` meets. */
INLINE void narrow_box(bool backward, const Pooling *pooling, int axis, int at, Box *box)
{
    const Window *window = &pooling->window;
    int size = pooling->source.size[axis];
    Reach reach = backward ? window_outputs(window, axis, at, size) : window_inputs(window, axis, at, size);
    int distance = backward ? at - window_origin(window, axis, reach.first)
                            : reach.first - window_origin(window, axis, at);
    int taps_apart = window_tap(window, axis == AXIS_DEPTH, axis == AXIS_HEIGHT, axis == AXIS_WIDTH);
    box->counts[axis] = reach.end - reach.first;
    box->first += reach.first * box->steps[axis];
    box->tap += distance * taps_apart;
    box->tap_steps[axis] = backward ? -window->stride[axis] * taps_apart : taps_apart;
}

INLINE void pool_line(DType type, bool backward, Pooling pooling, int64_t line)
{
    const int64_t channels = pooling.result.channels;
    const int width = pooling.result.size[AXIS_WIDTH];
    const Volume *source = &pooling.source;
    Place place = volume_place(&pooling.result, line * width);
    Box lines = {.first = volume_row(source, place.sample, 0, 0, 0) * channels,
                 .steps = {volume_row(source, 0, 1, 0, 0) * channels,
                           volume_row(source, 0, 0, 1, 0) * channels, channels}};
    narrow_box(backward, &pooling, AXIS_DEPTH, place.at[AXIS_DEPTH], &lines);
    narrow_box(backward, &pooling, AXIS_HEIGHT, place.at[AXIS_HEIGHT], &lines);
    for (int pixel = 0; pixel < width; pixel++) {
        Box box = lines;
        box.result = (line * width + pixel) * channels;
        narrow_box(backward, &pooling, AXIS_WIDTH, pixel, &box);
        if (backward)
            FOR_VECTORS(c, count, channels, gather_gradients(type, &pooling, &box, c, count));
        else
            FOR_VECTORS(c, count, channels, find_maxima(type, &pooling, &box, c, count));
    }
}

static int64_t task_lines(const Pooling *pooling)
{
    return divide_up(PARALLEL_GRAIN, (int64_t)pooling->result.size[AXIS_WIDTH] * pooling->result.channels);
}

static void pooling_task(const void *context, int64_t task)
{
    const Pooling *pooling = context;
    Part lines = part_of(volume_lines(&pooling->result), task_lines(pooling), task);
    for (int64_t line = lines.first; line < lines.first + lines.count; line++) {
        if (pooling->backward)
            WITH_TYPE(pooling->type, pool_line, true, *pooling, line);
        else
            WITH_TYPE(pooling->type, pool_line, false, *pooling, line);
    }
}

static Status pool(const Call *call, int source, int result, int argmax)
{
    const Tensor *operands = call->operands;
    Pooling pooling = {.backward = call->kind == CALL_MAX_POOL_BACKWARD,
                       .window = call->params.pool,
                       .result = volume_of(operands[result].shape),
                       .source = volume_of(operands[source].shape),
                       .type = operands[result].type,
                       .results = operands[result].data,
                       .sources = operands[source].data,
                       .argmax = operands[argmax].data};
    parallel_for(divide_up(volume_lines(&pooling.result), task_lines(&pooling)), pooling_task, &pooling);
    return STATUS_OK;
}

Status run_max_pool(const Job *job)
{
    return pool(&job->call, MAX_POOL_X, MAX_POOL_Y, MAX_POOL_ARGMAX);
}

Status run_max_pool_backward(const Job *job)
{
    return pool(&job->call, MAX_POOL_BACKWARD_DY, MAX_POOL_BACKWARD_DX, MAX_POOL_BACKWARD_ARGMAX);
}
