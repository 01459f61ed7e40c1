/* Draws the initial values of a network's variables, on all threads. */
#include <math.h>
#include <xxhash.h>

#include "base/random.h"
#include "ipc/stage/beat.h"
#include "trainer/network/variables.h"

/* Less than this is not worth waking the other threads for. */
enum { PARALLEL_ELEMENTS = 1 << 14, CLEARED_BYTES = 1 << 20 };

/* Two independent draws from 64 random bits; normal ones by the Box-Muller transform. */
static void draw_pair(Init init, uint64_t bits, float pair[2])
{
    float first = random_unit(bits);
    float second = random_unit(bits << 32);
    if (init.kind != INIT_UNIFORM) {
        float radius = init.scale * sqrtf(-2 * logf(1 - first));
        sincosf(2 * (float)M_PI * second, &pair[0], &pair[1]);
        pair[0] *= radius;
        pair[1] *= radius;
    } else {
        pair[0] = init.scale * (2 * first - 1);
        pair[1] = init.scale * (2 * second - 1);
    }
}

static void draw(Init init, uint64_t key, float *values, int64_t count)
{
#pragma omp parallel for if (count >= PARALLEL_ELEMENTS)
    for (int64_t i = 0; i < count; i += 2) {
        float pair[2];
        draw_pair(init, random_at(key, (uint64_t)i), pair);
        values[i] = pair[0];
        if (i + 1 < count)
            values[i + 1] = pair[1];
    }
}

static void set_length(float *row, int64_t width, float length)
{
    float squares = 0;
    for (int64_t i = 0; i < width; i++)
        squares += row[i] * row[i];
    float scale = squares > 0 ? length * (1 / sqrtf(squares)) : 0;
    for (int64_t i = 0; i < width; i++)
        row[i] *= scale;
}

/* Fresh pages cost more to touch than to fill, so this too is shared among the threads. */
static void clear(char *block, size_t bytes)
{
#pragma omp parallel for if (bytes > CLEARED_BYTES)
    for (size_t at = 0; at < bytes; at += CLEARED_BYTES)
        memset(block + at, 0, bytes - at < CLEARED_BYTES ? bytes - at : CLEARED_BYTES);
}

static void initialize(const Variable *variable, uint64_t seed, float *values)
{
    const StateTensor *tensor = &variable->tensor;
    Init init = variable->init;
    int64_t count = variable->init_count ? variable->init_count : shape_count(tensor->shape);
    int64_t width = tensor->shape.dims[1];
    uint64_t key = random_at(random_key(seed, RANDOM_WEIGHTS), XXH64(tensor->name, strlen(tensor->name), 0));
    switch (init.kind) {
    case INIT_CONSTANT:
        for (int64_t i = 0; i < count; i++)
            values[i] = init.scale;
        break;
    case INIT_DIAGONAL:
        for (int64_t i = 0; i < count; i++)
            values[i] = i / width == i % width ? init.scale : init.elsewhere;
        break;
    case INIT_DIRECTION:
        draw(init, key, values, count);
        for (int64_t at = 0; at < count; at += width)
            set_length(values + at, width, init.scale);
        break;
    default:
        draw(init, key, values, count);
    }
}

void variables_initialize(const Variables *variables, uint64_t seed, void *block)
{
    clear(block, variables->sections[ROLE_COUNT]);
    for (size_t i = 0; i < variables->count; i++) {
        const Variable *variable = variables->items[i];
        const Variable *stored = variable->ema ? variable->ema : variable;
        if (variable->init.scale != 0)
            initialize(variable, seed, (float *)((char *)block + stored->tensor.offset));
        stage_beat();
    }
}
