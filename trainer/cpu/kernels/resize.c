/* Resizing and its gradient. For each line of the result, the source's lines that it draws on are blended
 * into one, which is then stretched along its width. */
#include "trainer/calls/resize_maths.h"

#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/scratch.h"
#include "trainer/cpu/kernels/span.h"

typedef struct {
    const Tensor *source;
    const Tensor *result;
    Volume from;
    Volume to;
    Stretch stretches[SPATIAL_AXES];
    /* For each of the result's columns: its reach, and `taps` weights. */
    Reach *reaches;
    float *weights;
    int taps;
    PerThread blended;
    PerThread stretched;
} Resizing;

static int line_length(const Volume *volume)
{
    return volume->size[AXIS_WIDTH] * volume->channels;
}

static Resizing resizing_of(const Call *call, Scratch *scratch)
{
    Resizing resizing = {.source = &call->operands[RESIZE_FROM], .result = &call->operands[RESIZE_TO]};
    resizing.from = volume_of(resizing.source->shape);
    resizing.to = volume_of(resizing.result->shape);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        resizing.stretches[axis] = stretch_of(call, axis);
    int columns = resizing.to.size[AXIS_WIDTH];
    for (int w = 0; w < columns; w++) {
        Reach reach = stretch_reach(&resizing.stretches[AXIS_WIDTH], w);
        resizing.taps = (int)greater(resizing.taps, reach.end - reach.first);
    }
    resizing.reaches = scratch_take_bytes(scratch, (size_t)columns * sizeof(Reach));
    resizing.weights = scratch_take(scratch, (int64_t)columns * resizing.taps);
    resizing.blended = scratch_per_thread(scratch, line_length(&resizing.from));
    resizing.stretched = scratch_per_thread(scratch, line_length(&resizing.to));
    return resizing;
}

static void add_line(const Resizing *resizing, int64_t row, float weight, float *blended)
{
    int length = line_length(&resizing->from);
    SpanBuffer buffer;
    FOR_PARTS (part, length) {
        Span span = {row * resizing->from.channels + part.offset, part.count};
        const float *values = span_read(resizing->source, span, &buffer);
        FOR_EACH (i, span.count)
            blended[part.offset + i] += weight * values[i];
    }
}

static void blend_lines(const Resizing *resizing, Place place, float *blended)
{
    const Stretch *deep = &resizing->stretches[AXIS_DEPTH];
    const Stretch *down = &resizing->stretches[AXIS_HEIGHT];
    Reach planes = stretch_reach(deep, place.at[AXIS_DEPTH]);
    Reach lines = stretch_reach(down, place.at[AXIS_HEIGHT]);
    memset(blended, 0, (size_t)line_length(&resizing->from) * sizeof(float));
    for (int d = planes.first; d < planes.end; d++)
        for (int h = lines.first; h < lines.end; h++)
            add_line(resizing, volume_row(&resizing->from, place.sample, d, h, 0),
                     stretch_weight(deep, place.at[AXIS_DEPTH], d) *
                         stretch_weight(down, place.at[AXIS_HEIGHT], h),
                     blended);
}

static void stretch_line(const Resizing *resizing, const float *blended, float *line)
{
    int channels = resizing->to.channels;
    const float *weights = resizing->weights;
    for (int w = 0; w < resizing->to.size[AXIS_WIDTH]; w++, line += channels, weights += resizing->taps) {
        Reach reach = resizing->reaches[w];
        const float *first = blended + reach.first * channels;
        int c = 0;
        for (; c + LANES <= channels; c += LANES) {
            Vector sum = {0};
            for (int tap = 0; tap < reach.end - reach.first; tap++)
                sum += weights[tap] * vector_load(first + tap * channels + c);
            vector_store(line + c, sum);
        }
        for (; c < channels; c++) {
            float sum = 0;
            for (int tap = 0; tap < reach.end - reach.first; tap++)
                sum += weights[tap] * first[tap * channels + c];
            line[c] = sum;
        }
    }
}

static int64_t task_lines(const Resizing *resizing)
{
    return divide_up(PARALLEL_GRAIN, line_length(&resizing->from) + line_length(&resizing->to));
}

static void resize_task(const void *context, int64_t task)
{
    const Resizing *resizing = context;
    float *blended = per_thread_own(resizing->blended);
    int length = line_length(&resizing->to);
    int64_t end = lesser((task + 1) * task_lines(resizing), volume_lines(&resizing->to));
    for (int64_t line = task * task_lines(resizing); line < end; line++) {
        Span span = {line * length, length};
        float *values = resizing->result->type == DTYPE_F32 ? (float *)resizing->result->data + span.offset
                                                            : per_thread_own(resizing->stretched);
        blend_lines(resizing, volume_place(&resizing->to, line * resizing->to.size[AXIS_WIDTH]), blended);
        stretch_line(resizing, blended, values);
        span_write(resizing->result, span, values);
    }
}

size_t measure_resize(const Call *call)
{
    Scratch scratch = {0};
    resizing_of(call, &scratch);
    return scratch.used;
}

Status run_resize(const Job *job)
{
    Resizing resizing = resizing_of(&job->call, &(Scratch){job->scratch, 0});
    const Stretch *across = &resizing.stretches[AXIS_WIDTH];
    for (int w = 0; w < resizing.to.size[AXIS_WIDTH]; w++) {
        Reach reach = resizing.reaches[w] = stretch_reach(across, w);
        for (int source = reach.first; source < reach.end; source++)
            resizing.weights[w * resizing.taps + source - reach.first] = stretch_weight(across, w, source);
    }
    parallel_for(divide_up(volume_lines(&resizing.to), task_lines(&resizing)), resize_task, &resizing);
    return STATUS_OK;
}
