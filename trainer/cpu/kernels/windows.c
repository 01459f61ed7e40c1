/* Unfolding an image's windows, and the phases of a strided convolution. */
#include "trainer/cpu/kernels/windows.h"

enum { HALF_BYTES = sizeof(uint16_t), VECTOR_HALVES = 2 * LANES };

bool windows_are_pixels(const Windows *windows)
{
    static const Window pointwise = {{1, 1, 1}, {1, 1, 1}, {0, 0, 0}};
    return memcmp(&windows->window, &pointwise, sizeof pointwise) == 0 &&
           memcmp(windows->image.size, windows->places.size, sizeof windows->image.size) == 0;
}

/* ---- Unfolding. It counts in halves of a float, whatever the type. ---- */

/* A row has a vector to spare, as a run is written in whole ones and the next then covers the excess. */
int64_t windows_room(int64_t rows, int64_t columns)
{
    return matrix_room(rows, columns + LANES);
}

/* One line of the image against `rows` successive windows, each of which takes `count` halves of it. */
typedef struct {
    const uint16_t *line;
    int64_t length; /* 0 within the padding */
    int64_t from;   /* where the first window starts; may be negative */
    int64_t step;
    int count;
    int rows;
} Runs;

/* For a run that reaches beyond the line. */
INLINE void copy_clipped(const Runs *runs, int row, uint16_t *to)
{
    int64_t from = runs->from + row * runs->step;
    for (int i = 0; i < runs->count; i += VECTOR_HALVES)
        pairs_store(to + i, VECTOR_HALVES, (Vector){0});
    int64_t end = lesser(from + runs->count, runs->length);
    for (int64_t at = greater(from, 0); at < end; at += VECTOR_HALVES)
        pairs_store(to + (at - from), VECTOR_HALVES,
                    pairs_load(runs->line + at, (int)lesser(VECTOR_HALVES, end - at)));
}

static void copy_runs(const Runs *runs, uint16_t *to, int64_t stride)
{
    const int64_t reach = divide_up(runs->count, VECTOR_HALVES) * VECTOR_HALVES;
    const uint16_t *line = runs->line;
    const int64_t start = runs->from;
    const int64_t step = runs->step;
    int first = 0;
    int end = runs->rows;
    for (; first < end && start + first * step < 0; first++)
        copy_clipped(runs, first, to + first * stride);
    for (; first < end && start + (end - 1) * step + reach > runs->length; end--)
        copy_clipped(runs, end - 1, to + (end - 1) * stride);
    for (int64_t row = first; row < end; row++) {
        const uint16_t *from = line + (start + row * step);
        int64_t i = 0;
        do
            pairs_store(to + row * stride + i, VECTOR_HALVES, pairs_load(from + i, VECTOR_HALVES));
        while ((i += VECTOR_HALVES) < reach);
    }
}

/* The windows of `rows` places along a line. */
static void unfold_line(const Windows *windows, const Matrix *pixels, const Place *place, Part columns,
                        const Matrix *to)
{
    const Window *window = &windows->window;
    const int *size = windows->image.size;
    const int halves = (int)dtype_bytes(pixels->type) / HALF_BYTES;
    const int64_t pixel = pixels->stride * halves;
    /* The taps along a line are one run if they take all channels. */
    const int run_taps = windows->channels == pixels->stride ? window->kernel[AXIS_WIDTH] : 1;
    const int run = run_taps * windows->channels;
    const Volume taps = {.size = {window->kernel[0], window->kernel[1], window->kernel[2] / run_taps}};
    const int end = (int)columns.first + columns.count;
    int column = (int)columns.first;
    Place tap = volume_place(&taps, column / run);
    for (int start = column - column % run; start < end;
         start += run, column = start, place_advance(&taps, &tap)) {
        int at[SPATIAL_AXES];
        for (int axis = 0; axis < SPATIAL_AXES; axis++)
            at[axis] = window_origin(window, axis, place->at[axis]) + tap.at[axis];
        Runs runs = {.line = pixels->data,
                     .from = at[AXIS_WIDTH] * pixel + (column - start) * halves,
                     .step = window->stride[AXIS_WIDTH] * pixel,
                     .count = ((int)lesser(start + run, end) - column) * halves,
                     .rows = (int)to->rows};
        if (at[0] >= 0 && at[0] < size[0] && at[1] >= 0 && at[1] < size[1]) {
            runs.line = matrix_at(pixels, volume_row(&windows->image, place->sample, at[0], at[1], 0), 0);
            runs.length = (size[AXIS_WIDTH] - 1) * pixel + windows->channels * halves;
        }
        copy_runs(&runs, matrix_at(to, 0, column - columns.first), to->stride * halves);
    }
}

Matrix windows_unfold(const Windows *windows, const Matrix *pixels, Part rows, Part columns, float *room)
{
    int64_t per_float = pixels->type == DTYPE_F32 ? 1 : 2;
    Matrix unfolded = matrix_in(room, rows.count, divide_up(columns.count, per_float) + LANES);
    unfolded = (Matrix){unfolded.data, pixels->type, rows.count, columns.count, unfolded.stride * per_float};
    Place place = volume_place(&windows->places, rows.first);
    for (Part line = {0}; line.first < rows.count && columns.count > 0; line.first += line.count) {
        line.count =
            (int)lesser(windows->places.size[AXIS_WIDTH] - place.at[AXIS_WIDTH], rows.count - line.first);
        Matrix to = matrix_rows(unfolded, line);
        unfold_line(windows, pixels, &place, columns, &to);
        place.at[AXIS_WIDTH] += line.count - 1;
        place_advance(&windows->places, &place);
    }
    return unfolded;
}

/* ---- Where windows lie ---- */

static int64_t nearest_pixel(const Windows *windows, const Place *place, bool last_tap)
{
    int at[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        int wanted = window_origin(&windows->window, axis, place->at[axis]) +
                     (last_tap ? windows->window.kernel[axis] - 1 : 0);
        at[axis] = (int)greater(0, lesser(wanted, windows->image.size[axis] - 1));
    }
    return volume_row(&windows->image, place->sample, at[0], at[1], at[2]);
}

Origins windows_along(const Windows *windows, int64_t row)
{
    Place place = volume_place(&windows->places, row);
    return (Origins){nearest_pixel(windows, &place, false),
                     windows->places.size[AXIS_WIDTH] - place.at[AXIS_WIDTH],
                     windows->window.stride[AXIS_WIDTH]};
}

Prefetch windows_region(const Windows *windows, const Matrix *pixels, Part rows)
{
    Place first = volume_place(&windows->places, rows.first);
    Place last = volume_place(&windows->places, rows.first + rows.count - 1);
    int64_t pixel = nearest_pixel(windows, &first, false);
    int64_t bytes = (int64_t)dtype_bytes(pixels->type);
    return prefetch_runs(matrix_at(pixels, pixel, 0), nearest_pixel(windows, &last, true) - pixel + 1,
                         windows->channels * bytes, pixels->stride * bytes);
}

/* ---- Phases ---- */

Phase phase_of(const Convolution *conv, int index)
{
    Phase phase = {.dy = {conv->y, conv->x, .channels = conv->y.channels / conv->groups},
                   .dx = {conv->x, .channels = conv->x.channels / conv->groups}};
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        int stride = conv->window.stride[axis];
        int offset = index % stride;
        int padded = offset + conv->window.padding[axis];
        int taps = (conv->window.kernel[axis] - padded % stride + stride - 1) / stride;
        index /= stride;
        phase.first_tap[axis] = padded % stride + (taps - 1) * stride;
        phase.dy.places.size[axis] = (conv->x.size[axis] - offset + stride - 1) / stride;
        phase.dy.window.kernel[axis] = taps;
        phase.dy.window.stride[axis] = 1;
        phase.dy.window.padding[axis] = (phase.first_tap[axis] - padded) / stride;
        phase.dx.window.kernel[axis] = 1;
        phase.dx.window.stride[axis] = stride;
        phase.dx.window.padding[axis] = -offset;
    }
    phase.dx.places = phase.dy.places;
    return phase;
}

int phase_tap(const Convolution *conv, const Phase *phase, int tap)
{
    int at[SPATIAL_AXES];
    for (int axis = SPATIAL_AXES - 1; axis >= 0; tap /= phase->dy.window.kernel[axis--])
        at[axis] = phase->first_tap[axis] - tap % phase->dy.window.kernel[axis] * conv->window.stride[axis];
    return window_tap(&conv->window, at[0], at[1], at[2]);
}
