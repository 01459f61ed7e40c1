/* Moving a tile over its space, and its values to and from the operands. Conversions see only dense runs:
 * what is laid out otherwise is first gathered, or afterwards scattered, as it is. */
#include "trainer/cpu/kernels/expression_tile.h"

#include "trainer/cpu/kernels/expression_copy.h"

enum { TILES_AHEAD = 2 };

INLINE void turn_by(Tile *tile, int index, int64_t turns)
{
    const TileLoop *loop = &tile->plan->loops[index];
    FOR_UNROLLED (int operand = 0; operand < EXPRESSION_OPERANDS; operand++)
        tile->at[operand] += turns * loop->hops[operand];
    tile->turns[index] += turns;
    int64_t *extent = &tile->box.dims[loop->axis];
    int64_t wanted =
        tile->turns[index] == loop->turns - 1 ? loop->last_extent : tile->plan->box.dims[loop->axis];
    if (*extent != wanted) {
        tile->count = tile->count / (int)*extent * (int)wanted;
        *extent = wanted;
    }
}

Tile tile_at(const Call *call, const ExpressionPlan *plan, int64_t number)
{
    Tile tile = {call, plan, .box = plan->box, .count = (int)shape_count(plan->box)};
    for (int operand = 0; operand < EXPRESSION_OPERANDS; operand++)
        tile.at[operand] = call->params.expression.indexers[operand].offset;
    for (int loop = plan->loop_count - 1; loop > OUTERMOST; loop--) {
        turn_by(&tile, loop, number % plan->loops[loop].turns);
        number /= plan->loops[loop].turns;
    }
    return tile;
}

int tile_advance(Tile *tile)
{
    int count_before = tile->count;
    int loop = tile->plan->loop_count - 1;
    for (; loop > OUTERMOST && tile->turns[loop] == tile->plan->loops[loop].turns - 1; loop--)
        turn_by(tile, loop, -tile->turns[loop]);
    if (loop > OUTERMOST)
        turn_by(tile, loop, 1);
    /* What was computed for a short tile does not reach to the end of a longer one. */
    return tile->count > count_before ? OUTERMOST : loop;
}

/* ---- Its part of an operand ---- */

static Strided tile_operand(const Tile *tile, int operand)
{
    const Tensor *tensor = &tile->call->operands[operand];
    const ExpressionPlan *plan = tile->plan;
    return (Strided){(char *)tensor->data + tile->at[operand] * dtype_bytes(tensor->type),
                     tile->call->params.expression.indexers[operand].strides,
                     plan->loop_count > 0 ? TILES_AHEAD * plan->loops[plan->loop_count - 1].hops[operand]
                                          : 0};
}

/* The layout of its values. */
static Strided run_of(const Tile *tile, void *start, int64_t strides[SHAPE_MAX_RANK])
{
    int64_t stride = 1;
    for (int axis = tile->box.rank - 1; axis >= 0; stride *= tile->box.dims[axis--])
        strides[axis] = stride;
    return (Strided){start, .strides = strides};
}

static void widen(const Tensor *tensor, Span span, float *values)
{
    if (tensor->type == DTYPE_F32) {
        dense_copy(values, (const float *)tensor->data + span.offset, span.count * sizeof(float));
    } else if (tensor->type == DTYPE_U8) {
        const uint8_t *bytes = (const uint8_t *)tensor->data + span.offset;
        FOR_EACH (i, span.count)
            values[i] = bytes[i];
    } else {
        span_widen(tensor, span, values);
    }
}

static void narrow(const Tensor *tensor, Span span, const float *values)
{
    if (tensor->type != DTYPE_F32)
        span_narrow(tensor, span, values);
    else if (values != (float *)tensor->data + span.offset)
        dense_copy((float *)tensor->data + span.offset, values, span.count * sizeof(float));
}

void tile_load(const Tile *tile, int operand, float *values)
{
    const Tensor *tensor = &tile->call->operands[operand];
    if (tile->plan->dense[operand]) {
        widen(tensor, (Span){tile->at[operand], tile->count}, values);
        return;
    }
    TileBuffer buffer;
    int64_t strides[SHAPE_MAX_RANK];
    Tensor gathered = *tensor;
    gathered.data = tensor->type == DTYPE_F32 ? values : buffer.values;
    strided_copy(&tile->box, dtype_bytes(tensor->type), run_of(tile, gathered.data, strides),
                 tile_operand(tile, operand));
    if (tensor->type != DTYPE_F32)
        widen(&gathered, (Span){0, tile->count}, values);
}

void tile_store(const Tile *tile, int operand, const float *values)
{
    const Tensor *tensor = &tile->call->operands[operand];
    if (tile->plan->dense[operand]) {
        narrow(tensor, (Span){tile->at[operand], tile->count}, values);
        return;
    }
    TileBuffer buffer;
    int64_t strides[SHAPE_MAX_RANK];
    Tensor narrowed = *tensor;
    narrowed.data = tensor->type == DTYPE_F32 ? (float *)values : buffer.values;
    narrow(&narrowed, (Span){0, tile->count}, values);
    strided_copy(&tile->box, dtype_bytes(tensor->type), tile_operand(tile, operand),
                 run_of(tile, narrowed.data, strides));
}

void tile_move(const Tile *tile, int term)
{
    static const int64_t everywhere[SHAPE_MAX_RANK];
    union {
        float wide;
        uint16_t narrow;
    } constant;
    DType type = tile->call->operands[EXPRESSION_OUTPUT].type;
    Strided to = tile_operand(tile, EXPRESSION_OUTPUT);
    Strided from =
        term < EXPRESSION_INPUTS ? tile_operand(tile, term) : (Strided){&constant, .strides = everywhere};
    if (term >= EXPRESSION_INPUTS)
        narrow(&(Tensor){.data = &constant, .type = type}, (Span){0, 1},
               &tile->call->params.expression.steps[term - EXPRESSION_INPUTS].constant);
    if (from.start != to.start)
        strided_copy(&tile->box, dtype_bytes(type), to, from);
}
