/* Transposed convolutions in block floating point.
 *
 * The weights of an output channel share a power of two, and so do the activations of a cell. What is left of
 * each fits 16 bits, so the inner loop is the dot product that every vector unit has an instruction for. Any
 * change to this arithmetic is a new version of the file format. */
#include "tasks/compress/trainer/codec/scales.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"

enum {
    FRACTION_BITS = 16, /* of activations and biases, which saturate at 32 bits */
    MOST_WEIGHT = 2047,
    MOST_ACTIVATION = 8191,
    MOST_WEIGHT_SHIFT = 40,
    RUN = 128, /* products that a 32-bit sum can hold */
    MOST_TAPS = 25,
    /* A level is a scale's leading bit and the STEP_BITS after it, counted from SCALE_LEAST's. */
    STEP_BITS = 4,
    STEPS = 1 << STEP_BITS,
    FIRST_LEVEL = 12 * STEPS + 12,
};

_Static_assert((int64_t)MOST_WEIGHT *MOST_ACTIVATION *RUN <= INT32_MAX, "a run must not overflow");

typedef struct {
    ScaleLayer shape;
    int16_t *weights; /* [kernel, kernel, out, in], times 2^shifts[out] */
    int *shifts;
    int64_t *biases;
} Layer;

struct Scales {
    Layer layers[SCALES_LAYERS];
};

/* Activations: each is its mantissa times 2^(its cell's exponent - FRACTION_BITS). */
typedef struct {
    int height;
    int width;
    int channels;
    int16_t *mantissas;
    uint8_t *exponents;
} Map;

/* ---- Weights ---- */

/* Of value * 2^shift, which is exact. A NaN gives 0. */
static int64_t nearest_integer(float value, int shift, int64_t limit)
{
    double scaled = (double)value * (double)(INT64_C(1) << shift);
    if (scaled > 0)
        return scaled < (double)limit ? (int64_t)(scaled + 0.5) : limit;
    if (scaled < 0)
        return scaled > (double)-limit ? (int64_t)(scaled - 0.5) : -limit;
    return 0;
}

static void quantize_channel(Layer *layer, int out)
{
    ScaleLayer shape = layer->shape;
    int64_t taps = shape.kernel * shape.kernel;
    int shift = MOST_WEIGHT_SHIFT;
    for (int64_t i = 0; i < shape.in * taps; i++)
        while (shift > 0 &&
               llabs(nearest_integer(shape.weights[i * shape.out + out], shift, INT32_MAX)) > MOST_WEIGHT)
            shift--;
    for (int64_t i = 0; i < shape.in * taps; i++)
        layer->weights[(i % taps * shape.out + out) * shape.in + i / taps] =
            (int16_t)nearest_integer(shape.weights[i * shape.out + out], shift, MOST_WEIGHT);
    layer->shifts[out] = shift;
    layer->biases[out] = nearest_integer(shape.biases[out], FRACTION_BITS, INT32_MAX);
}

Scales *scales_create(const ScaleLayer layers[SCALES_LAYERS])
{
    Scales *scales = memory_new(1, sizeof *scales);
    for (int i = 0; i < SCALES_LAYERS; i++) {
        ScaleLayer shape = layers[i];
        Layer *layer = &scales->layers[i];
        size_t filters = (size_t)shape.in * (size_t)shape.out;
        *layer = (Layer){shape, memory_new(filters, (size_t)(shape.kernel * shape.kernel) * sizeof(int16_t)),
                         memory_new((size_t)shape.out, sizeof(int)),
                         memory_new((size_t)shape.out, sizeof(int64_t))};
        for (int out = 0; out < shape.out; out++)
            quantize_channel(layer, out);
    }
    return scales;
}

void scales_destroy(Scales *scales)
{
    for (int i = 0; scales && i < SCALES_LAYERS; i++) {
        free(scales->layers[i].weights);
        free(scales->layers[i].shifts);
        free(scales->layers[i].biases);
    }
    free(scales);
}

/* ---- Levels ---- */

static uint8_t level_of(int32_t scale)
{
    int leading = 31 - __builtin_clz((unsigned)MAX(scale, STEPS));
    int level = leading * STEPS + (scale >> (leading - STEP_BITS)) % STEPS - FIRST_LEVEL;
    return (uint8_t)MIN(MAX(level, 0), SCALE_LEVELS - 1);
}

/* The middle of the level's scales, except that most latents lie exactly at the bound. */
double scale_of_level(int level)
{
    int leading = (FIRST_LEVEL + level) / STEPS;
    double middle = STEPS + (FIRST_LEVEL + level) % STEPS + 0.5;
    return level == 0 ? SCALE_LEAST : middle * (1 << (leading - STEP_BITS)) / (1 << FRACTION_BITS);
}

/* ---- The layers ---- */

static int64_t shift_rounding(int64_t value, int shift)
{
    return (value + (INT64_C(1) << shift >> 1)) >> shift;
}

static void store_cell(const Map *map, int64_t cell, const int32_t *values)
{
    int64_t largest = 0;
    for (int c = 0; c < map->channels; c++)
        largest = MAX(largest, llabs(values[c]));
    int exponent = 0;
    while (largest >> exponent >= MOST_ACTIVATION)
        exponent++;
    for (int c = 0; c < map->channels; c++)
        map->mantissas[cell * map->channels + c] = (int16_t)shift_rounding(values[c], exponent);
    map->exponents[cell] = (uint8_t)exponent;
}

static int64_t dot(const int16_t *a, const int16_t *b, int count)
{
    int64_t total = 0;
    for (int first = 0; first < count; first += RUN) {
        int32_t sum = 0;
        for (int i = first; i < MIN(first + RUN, count); i++)
            sum += a[i] * b[i];
        total += sum;
    }
    return total;
}

/* An input cell that reaches an output cell, and the weights by which it does. */
typedef struct {
    const int16_t *mantissas;
    const int16_t *weights;
    int64_t factor;
} Tap;

/* The input that reaches `place` through `tap` along one axis, or -1. */
static int source_of(ScaleLayer shape, int place, int tap, int inputs)
{
    int spread = place + shape.kernel / 2 - tap;
    return spread >= 0 && spread % shape.stride == 0 && spread / shape.stride < inputs ? spread / shape.stride
                                                                                       : -1;
}

static void compute_cell(const Layer *layer, const Map *input, int y, int x, int32_t *values)
{
    ScaleLayer shape = layer->shape;
    Tap taps[MOST_TAPS];
    int count = 0;
    for (int tap = 0; tap < shape.kernel * shape.kernel; tap++) {
        int64_t row = source_of(shape, y, tap / shape.kernel, input->height);
        int64_t column = source_of(shape, x, tap % shape.kernel, input->width);
        int64_t cell = row * input->width + column;
        if (row >= 0 && column >= 0)
            taps[count++] = (Tap){input->mantissas + cell * shape.in,
                                  layer->weights + (int64_t)tap * shape.out * shape.in,
                                  INT64_C(1) << input->exponents[cell]};
    }
    for (int64_t out = 0; out < shape.out; out++) {
        int64_t sum = 0;
        for (const Tap *tap = taps; tap < taps + count; tap++)
            sum += tap->factor * dot(tap->mantissas, tap->weights + out * shape.in, shape.in);
        sum = shift_rounding(sum, layer->shifts[out]) + layer->biases[out];
        values[out] = (int32_t)MIN(MAX(sum, 0), INT32_MAX);
    }
}

/* Writes `output`, or `levels` if that is NULL. */
static void run_layer(const Layer *layer, const Map *input, const Map *output, uint8_t *levels)
{
    ScaleLayer shape = layer->shape;
    int width = input->width * shape.stride;
#pragma omp parallel for
    for (int y = 0; y < input->height * shape.stride; y++) {
        int32_t *values = memory_new((size_t)shape.out, sizeof *values);
        for (int x = 0; x < width; x++) {
            int64_t cell = (int64_t)y * width + x;
            compute_cell(layer, input, y, x, values);
            if (output)
                store_cell(output, cell, values);
            for (int c = 0; !output && c < shape.out; c++)
                levels[cell * shape.out + c] = level_of(values[c]);
        }
        free(values);
    }
}

static void store_input(const Map *map, const int32_t *z)
{
    int32_t *values = memory_new((size_t)map->channels, sizeof *values);
    for (int64_t cell = 0; cell < (int64_t)map->height * map->width; cell++) {
        for (int c = 0; c < map->channels; c++)
            values[c] = z[cell * map->channels + c] * (1 << FRACTION_BITS);
        store_cell(map, cell, values);
    }
    free(values);
}

Status scales_predict(const Scales *scales, const int32_t *z, int height, int width, uint8_t *levels)
{
    Map inputs[SCALES_LAYERS];
    bool allocated = true;
    for (int i = 0; i < SCALES_LAYERS; i++) {
        ScaleLayer shape = scales->layers[i].shape;
        size_t cells = (size_t)height * (size_t)width;
        inputs[i] = (Map){height, width, shape.in, calloc(cells, (size_t)shape.in * sizeof(int16_t)),
                          calloc(cells, 1)};
        allocated = allocated && inputs[i].mantissas && inputs[i].exponents;
        height *= shape.stride;
        width *= shape.stride;
    }
    if (allocated) {
        store_input(&inputs[0], z);
        for (int i = 0; i < SCALES_LAYERS; i++)
            run_layer(&scales->layers[i], &inputs[i], i + 1 < SCALES_LAYERS ? &inputs[i + 1] : NULL, levels);
    }
    for (int i = 0; i < SCALES_LAYERS; i++) {
        free(inputs[i].mantissas);
        free(inputs[i].exponents);
    }
    return allocated ? STATUS_OK : FAIL(STATUS_FAILED, "there is no memory for an image of this size");
}
