/* One tile of an expression (expression_plan.h): where it lies, and how values enter and leave it. */
#ifndef TRAINER_CPU_KERNELS_EXPRESSION_TILE_H
#define TRAINER_CPU_KERNELS_EXPRESSION_TILE_H

#include "trainer/cpu/kernels/expression_plan.h"
#include "trainer/cpu/kernels/span.h"

typedef struct {
    const Call *call;
    const ExpressionPlan *plan;
    int64_t turns[SHAPE_MAX_RANK];   /* that each loop has made */
    int64_t at[EXPRESSION_OPERANDS]; /* the element that its first point is */
    Shape box;
    int count; /* of its points */
} Tile;

typedef struct {
    _Alignas(CACHE_LINE_BYTES) float values[LARGEST_TILE];
} TileBuffer;

/* Tiles count in the order of the loops. */
Tile tile_at(const Call *call, const ExpressionPlan *plan, int64_t number);

/* Goes on to the next, if there is one. Returns the outermost loop whose terms are now stale. */
int tile_advance(Tile *tile);

void tile_load(const Tile *tile, int operand, float *values);
void tile_store(const Tile *tile, int operand, const float *values);

/* Sets the first output to a term that is a constant, or an input of its type. */
void tile_move(const Tile *tile, int term);

/* For an operand that is dense and fp32. */
static inline float *tile_in_place(const Tile *tile, int operand)
{
    return (float *)tile->call->operands[operand].data + tile->at[operand];
}

#endif
