/* How the CPU cuts an expression into tiles, and what it does for each.
 *
 * A tile is a box of points. A term's values for it are one dense run of fp32 in the L1 cache, so a step is
 * one vector loop whatever the layouts are. Nested loops move the tile along the axes that it does not cover,
 * and a term is computed again only when a loop that it depends on has moved. So constants and broadcasts
 * cost next to nothing. */
#ifndef TRAINER_CPU_KERNELS_EXPRESSION_PLAN_H
#define TRAINER_CPU_KERNELS_EXPRESSION_PLAN_H

#include "trainer/calls/calls.h"
#include "trainer/cpu/kernels/curve.h"

/* In points. With many terms a tile is smaller, so that all would have room. */
enum { USUAL_TILE = 512, LARGEST_TILE = 2048, ROOM_FOR_TERMS = EXPRESSION_TERMS * USUAL_TILE };

/* Loops count from the outermost. This one lies outside them all, and moves when a task begins. */
enum { OUTERMOST = -1 };

typedef struct {
    int axis;
    int64_t turns;
    int64_t last_extent;               /* of the tile along that axis, where the space may end sooner */
    int64_t hops[EXPRESSION_OPERANDS]; /* the elements that a turn goes on by */
} TileLoop;

typedef struct {
    int number;
    int loop; /* the innermost that it depends on */
    int room; /* where its values start */
    /* A dense fp32 input may be read where it lies, and a result computed where it belongs. */
    bool may_borrow;
    int output; /* 0 for none */
    /* A bit for each input that is read after this term is written, and so must not lie under that output. */
    unsigned later_inputs;
    const Curve *curve; /* that stands in for its formula, or NULL */
} TermPlan;

typedef struct {
    Shape box;                       /* of a whole tile */
    bool dense[EXPRESSION_OPERANDS]; /* its elements lie as the values of a tile do */
    int loop_count;
    TileLoop loops[SHAPE_MAX_RANK]; /* those along the axes that the sum closes are innermost */

    /* A place is the tiles that add to the same elements of the sum, or without a sum one tile. It is cut
     * into bands by shape alone, and each band is summed by one thread. */
    int64_t places;
    int64_t tiles_per_place;
    int64_t bands_per_place;
    int64_t tiles_per_band;
    int64_t bands_per_task;
    int64_t sums_per_place;

    /* The input or constant that the only output takes as it is, and then there are no terms; or NO_TERM. */
    int moved;
    int term_count;
    TermPlan terms[EXPRESSION_TERMS];
    int addend[2]; /* what the sum takes: a term and NO_TERM, or two terms that it multiplies as it goes */
    /* The only step is a curve, between dense operands in bf16. No term then leaves the registers. */
    bool streams;
} ExpressionPlan;

/* The space must have a point. Equal calls give equal bytes. */
void expression_plan(const Call *call, ExpressionPlan *plan);

#endif
