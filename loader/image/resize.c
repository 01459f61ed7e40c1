/* Builds the filters of a resize and runs them, two output rows at a time.
 *
 * The vertical pass comes first: it is the cheaper one for each pixel, and leaves the other fewer rows. */
#include "loader/image/resize.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "loader/image/resize_kernels.h"

/* The source pixels from `first` to before `end` that lie under one output pixel's filter. */
typedef struct {
    int first;
    int end;
    double centre;
} Window;

static double axis_radius(const ResizeAxis *axis)
{
    return (axis->step > 1 ? axis->step : 1) * (axis->filter == RESIZE_BICUBIC ? 2 : 1);
}

static inline Window axis_window(const ResizeAxis *axis, int output)
{
    double centre = axis->origin + (output + 0.5) * axis->step;
    int first = MIN(MAX((int)(centre - axis_radius(axis) + 0.5), axis->low), axis->high - 1);
    int end = MAX(MIN((int)(centre + axis_radius(axis) + 0.5), axis->high), first + 1);
    return (Window){first, end, centre};
}

ResizeAxis resize_axis_part(int from, int to, int start, int count)
{
    double step = (double)from / to;
    return (ResizeAxis){.count = count, .origin = start * step, .step = step, .high = from};
}

Rect resize_rect(const ResizePlan *plan)
{
    int x = axis_window(&plan->x, 0).first;
    int y = axis_window(&plan->y, 0).first;
    return (Rect){x, y, axis_window(&plan->x, plan->x.count - 1).end - x,
                  axis_window(&plan->y, plan->y.count - 1).end - y};
}

/* The triangle's height at a pixel. It is never quite zero, so neither is a window's total. */
static inline double triangle(Window window, double radius, int pixel)
{
    const double least = 1e-9;
    double height = radius - fabs(pixel + 0.5 - window.centre);
    return height > least ? height : least;
}

/* Keys' cubic with a = -0.5, which is negative in the outer half of its radius. */
static inline double cubic(Window window, double radius, int pixel)
{
    double x = fabs(pixel + 0.5 - window.centre) * (2 / radius);
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

static inline double height_at(ResizeFilter filter, Window window, double radius, int pixel)
{
    return filter == RESIZE_BICUBIC ? cubic(window, radius, pixel) : triangle(window, radius, pixel);
}

/* Rounds the running sum and not each weight, so that the weights add up to exactly one. */
static void fill_weights(const ResizeAxis *axis, Window window, int16_t *weights)
{
    double radius = axis_radius(axis);
    double total = 0;
    for (int pixel = window.first; pixel < window.end; pixel++)
        total += height_at(axis->filter, window, radius, pixel);
    double scale = (1 << RESIZE_BITS) / total;
    double sum = 0;
    int given = 0;
    for (int pixel = window.first; pixel < window.end; pixel++) {
        sum += height_at(axis->filter, window, radius, pixel);
        int due = (int)(sum * scale + copysign(0.5, sum));
        *weights++ = (int16_t)(due - given);
        given = due;
    }
}

/* A filter with its sizes set and no tables yet. */
static Filter filter_for(const ResizeAxis *axis)
{
    int widest = 1;
    for (int i = 0; i < axis->count; i++) {
        Window window = axis_window(axis, i);
        widest = MAX(widest, window.end - window.first);
    }
    return (Filter){.outputs = (int)round_up((size_t)axis->count, RESIZE_GROUP),
                    .taps = (int)round_up((size_t)widest, RESIZE_GROUP)};
}

static size_t filter_bytes(const Filter *filter)
{
    return (size_t)filter->outputs * (2 * sizeof(int32_t) + (size_t)filter->taps * sizeof(int16_t));
}

/* `memory` is filter_bytes of zeros. */
static void filter_fill(Filter *filter, const ResizeAxis *axis, void *memory)
{
    filter->firsts = memory;
    filter->counts = filter->firsts + filter->outputs;
    filter->weights = (int16_t *)(filter->counts + filter->outputs);
    int base = axis_window(axis, 0).first;
    for (int i = 0; i < axis->count; i++) {
        Window window = axis_window(axis, axis->flip ? axis->count - 1 - i : i);
        filter->firsts[i] = window.first - base;
        filter->counts[i] = window.end - window.first;
        fill_weights(axis, window, filter->weights + (size_t)i * (size_t)filter->taps);
    }
}

static inline uint8_t blend(const uint8_t *source, size_t stride, const Filter *filter, int output)
{
    const int16_t *weights = filter->weights + (size_t)output * (size_t)filter->taps;
    int sum = RESIZE_HALF;
    for (int tap = 0; tap < filter->counts[output]; tap++)
        sum += weights[tap] * source[(size_t)(filter->firsts[output] + tap) * stride];
    return (uint8_t)MIN(MAX(sum >> RESIZE_BITS, 0), UINT8_MAX);
}

static void down_portable(const Filter *filter, int y, Image source, uint8_t *out)
{
    for (int i = 0; i < source.width * IMAGE_CHANNELS; i++)
        out[i] = blend(source.pixels + i, source.stride, filter, y);
}

static void across_portable(const Filter *filter, uint8_t *const in[2], uint8_t *const out[2])
{
    for (int row = 0; row < 2; row++)
        for (int x = 0; x < filter->outputs; x++)
            for (int channel = 0; channel < IMAGE_CHANNELS; channel++)
                out[row][x * IMAGE_CHANNELS + channel] = blend(in[row] + channel, IMAGE_CHANNELS, filter, x);
}

const ResizeKernels resize_portable_kernels = {down_portable, across_portable};

static Status resize_with(const ResizeKernels *kernels, const ResizePlan *plan, Image source, Image target,
                          Scratch *scratch)
{
    Filter across = filter_for(&plan->x);
    Filter down = filter_for(&plan->y);
    size_t row_bytes =
        (size_t)MAX(source.width + across.taps, across.outputs) * IMAGE_CHANNELS + RESIZE_SLACK;
    size_t bytes = filter_bytes(&across) + filter_bytes(&down) + 4 * row_bytes;
    TRY(scratch_reserve(scratch, bytes));
    uint8_t *memory = memset(scratch->memory, 0, bytes);
    filter_fill(&across, &plan->x, memory);
    filter_fill(&down, &plan->y, memory + filter_bytes(&across));

    uint8_t *rows = memory + filter_bytes(&across) + filter_bytes(&down);
    uint8_t *const blended[2] = {rows, rows + row_bytes};
    uint8_t *const finished[2] = {rows + 2 * row_bytes, rows + 3 * row_bytes};
    for (int y = 0; y < target.height; y += 2) {
        int count = MIN(2, target.height - y);
        for (int i = 0; i < count; i++)
            kernels->down(&down, y + i, source, blended[i]);
        kernels->across(&across, blended, finished);
        for (int i = 0; i < count; i++)
            memcpy(image_at(target, 0, y + i), finished[i], (size_t)target.width * IMAGE_CHANNELS);
    }
    return STATUS_OK;
}

Status resize_image_portable(const ResizePlan *plan, Image source, Image target, Scratch *scratch)
{
    return resize_with(&resize_portable_kernels, plan, source, target, scratch);
}

Status resize_image(const ResizePlan *plan, Image source, Image target, Scratch *scratch)
{
    const ResizeKernels *vector = resize_avx2_kernels();
    return resize_with(vector ? vector : &resize_portable_kernels, plan, source, target, scratch);
}
