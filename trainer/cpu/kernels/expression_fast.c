/* Expressions the fast way: tile by tile, as expression_plan.h says. */
#include "trainer/calls/expression_point.h"
#include "trainer/cpu/kernels/expression_tile.h"
#include "trainer/cpu/kernels/kernels.h"

enum { STREAMED_AHEAD = 1024 }; /* elements */

/* ---- Steps ---- */

typedef struct {
    const float *of[ARGUMENT_COUNT];
} Arguments;

/* It takes whole vectors only. A scalar tail could fuse other multiply-adds than the body does, and a point's
 * bits would then depend on where it lies. */
INLINE void apply_formula(Element element, Formula formula, Arguments in, float *result, int count)
{
    FOR_EACH (i, count & -LANES)
        result[i] = element_apply(element, formula, in.of[ARGUMENT_A][i], in.of[ARGUMENT_B][i],
                                  in.of[ARGUMENT_Y][i], in.of[ARGUMENT_DY][i]);
}

INLINE void apply_element(Element element, Formula formula, Arguments in, float *result, int count)
{
    if (formula == FORMULA_Y)
        apply_formula(element, FORMULA_Y, in, result, count);
    else if (formula == FORMULA_DA)
        apply_formula(element, FORMULA_DA, in, result, count);
    else
        apply_formula(element, FORMULA_DB, in, result, count);
}

static Argument curve_factor(const ExpressionStep *step)
{
    return step->formula == FORMULA_Y ? ARGUMENT_A : ARGUMENT_DY;
}

static void follow_curve(Curve curve, const float *a, const float *factors, float *result, int count)
{
    for (int i = 0; i < count; i += LANES)
        vector_store(result + i, vector_load(factors + i) * curve_at(&curve, vector_load(a + i)));
}

static void take_step(const ExpressionStep *step, const Curve *curve, const float *const *terms,
                      float *result, int count)
{
    if (step->element == STEP_CONSTANT) {
        float constant = step->constant;
        FOR_EACH (i, count & -LANES)
            result[i] = constant;
        return;
    }
    Arguments in;
    FOR_UNROLLED (int i = 0; i < ARGUMENT_COUNT; i++)
        in.of[i] = step->arguments[i] == NO_TERM ? result : terms[step->arguments[i]];
    if (curve) {
        follow_curve(*curve, in.of[ARGUMENT_A], in.of[curve_factor(step)], result, count);
        return;
    }
    switch (step->element) {
#define CASE(NAME, ...)                                                  \
    case ELEMENT_##NAME:                                                 \
        apply_element(ELEMENT_##NAME, step->formula, in, result, count); \
        break;
        FOR_ELEMENTS(CASE)
#undef CASE
    }
}

/* ---- Tiles ---- */

/* What one thread has in hand. */
typedef struct {
    Tile tile;
    int stale;           /* the terms of this loop and of those within it are */
    uint32_t in_outputs; /* a bit for each term that may be computed in its output */
    const float *terms[EXPRESSION_TERMS];
    _Alignas(CACHE_LINE_BYTES) float room[ROOM_FOR_TERMS];
} Worker;

static uint32_t terms_in_outputs(const Call *call, const ExpressionPlan *plan)
{
    uint32_t terms = 0;
    for (const TermPlan *term = plan->terms; term < plan->terms + plan->term_count; term++) {
        bool safe = term->output != 0;
        for (int input = 0; safe && input < EXPRESSION_INPUTS; input++)
            safe = !(term->later_inputs >> input & 1) ||
                   call->operands[input].data != call->operands[term->output].data;
        terms |= (uint32_t)safe << term->number;
    }
    return terms;
}

/* A tile's last vector may reach beyond it. That does no harm to an input, as long as it stays within. */
static const float *compute_term(Worker *worker, const TermPlan *term)
{
    const Tile *tile = &worker->tile;
    int number = term->number;
    int count = (int)round_up(tile->count, LANES);
    if (term->may_borrow && tile->at[number] + count <= tile->call->operands[number].shape.dims[0])
        return tile_in_place(tile, number);
    bool in_output = (worker->in_outputs >> number & 1) && count == tile->count;
    float *values = in_output ? tile_in_place(tile, term->output) : worker->room + term->room;
    if (number < EXPRESSION_INPUTS)
        tile_load(tile, number, values);
    else
        take_step(&tile->call->params.expression.steps[number - EXPRESSION_INPUTS], term->curve,
                  worker->terms, values, count);
    return values;
}

static void add_points(const Worker *worker, float *totals)
{
    const int *addend = worker->tile.plan->addend;
    const float *values = worker->terms[addend[0]];
    int count = worker->tile.count;
    if (addend[1] == NO_TERM) {
        FOR_EACH (i, count)
            totals[i] += values[i];
    } else {
        const float *factors = worker->terms[addend[1]];
        FOR_EACH (i, count)
            totals[i] += values[i] * factors[i];
    }
}

static uint16_t *halves_of(const Tile *tile, int operand)
{
    return (uint16_t *)tile->call->operands[operand].data + tile->at[operand];
}

/* All of a tile's work in one loop, so that the memory is busy while the curve is followed. */
INLINE void stream_curve(const Tile *tile, bool sums, float *totals)
{
    const ExpressionStep *step = tile->call->params.expression.steps;
    const Curve curve = *tile->plan->terms[tile->plan->term_count - 1].curve;
    const uint16_t *a = halves_of(tile, step->arguments[ARGUMENT_A]);
    const uint16_t *factors = halves_of(tile, step->arguments[curve_factor(step)]);
    uint16_t *y = halves_of(tile, EXPRESSION_OUTPUT);
    const int length = tile->count;
    FOR_VECTORS(i, count, length, {
        __builtin_prefetch(a + i + STREAMED_AHEAD);
        __builtin_prefetch(factors + i + STREAMED_AHEAD);
        __builtin_prefetch(y + i + STREAMED_AHEAD, 1);
        Vector values = vector_read(DTYPE_BF16, factors, i, count) *
                        curve_at(&curve, vector_read(DTYPE_BF16, a, i, count));
        vector_write(DTYPE_BF16, y, i, count, values);
        if (sums)
            floats_store(totals + i, count, floats_load(totals + i, count) + values);
    });
}

/* Adds the tile's points to `totals` if there are any, stores its outputs, and goes on to the next. */
static void work_tile(Worker *worker, float *totals)
{
    const ExpressionPlan *plan = worker->tile.plan;
    Tile *tile = &worker->tile;
    if (HAS_CURVES && plan->streams) {
        stream_curve(tile, totals != NULL, totals);
        tile_advance(tile);
        return;
    }
    for (const TermPlan *term = plan->terms; term < plan->terms + plan->term_count; term++)
        if (term->loop >= worker->stale)
            worker->terms[term->number] = compute_term(worker, term);
    if (totals)
        add_points(worker, totals);
    const uint8_t *results = tile->call->params.expression.results;
    for (int output = EXPRESSION_OUTPUT; output < EXPRESSION_SUM; output++)
        if (tensor_present(&tile->call->operands[output]))
            tile_store(tile, output, worker->terms[results[output - EXPRESSION_OUTPUT]]);
    worker->stale = tile_advance(tile);
}

/* ---- Sums. A band adds up its tiles point by point, and then folds that along the closed axes. ---- */

static float sum_run(const float *values, int64_t count)
{
    float total = 0;
    int64_t i = 0;
    if (count >= LANES) {
        Vector lanes = {0};
        for (; i + LANES <= count; i += LANES)
            lanes += vector_load(values + i);
        total = vector_total(lanes);
    }
    for (; i < count; i++)
        total += values[i];
    return total;
}

/* Adds the later half of the rows to the earlier, until only the first is left. */
static void sum_halves(float *values, int rows, int columns)
{
    for (; rows > 1; rows = (rows + 1) / 2) {
        const float *later = values + (rows + 1) / 2 * columns;
        FOR_EACH (i, rows / 2 * columns)
            values[i] += later[i];
    }
}

/* The values are those of a tile that is whole along the closed axes. */
static void fold(const Tile *tile, float *values)
{
    int extents[SHAPE_MAX_RANK];
    int inner = 1;
    for (int axis = 0; axis < tile->box.rank; inner *= extents[axis++])
        extents[axis] = (int)(expression_closes(tile->call, axis) ? tile->plan->box : tile->box).dims[axis];
    for (int axis = 0, outer = 1; axis < tile->box.rank; axis++) {
        int extent = extents[axis];
        inner /= extent;
        if (extent == 1 || !expression_closes(tile->call, axis)) {
            outer *= extent;
        } else if (inner == 1) {
            for (int i = 0; i < outer; i++)
                values[i] = sum_run(values + i * extent, extent);
        } else {
            for (int i = 0; i < outer; i++) {
                sum_halves(values + i * extent * inner, extent, inner);
                memmove(values + i * inner, values + i * extent * inner, (size_t)inner * sizeof(float));
            }
        }
    }
}

/* The product and the addition have a loop each, so that they are never fused. */
static void close_place(const Tile *folded, float *totals)
{
    const ExpressionParams *params = &folded->call->params.expression;
    float scale = params->scale;
    int count = folded->count;
    FOR_EACH (i, count)
        totals[i] *= scale;
    if (params->accumulate) {
        TileBuffer before;
        tile_load(folded, EXPRESSION_SUM, before.values);
        FOR_EACH (i, count)
            totals[i] += before.values[i];
    }
    tile_store(folded, EXPRESSION_SUM, totals);
}

/* The same with one point along each closed axis. */
static Tile folded_from(const Tile *tile)
{
    Tile folded = *tile;
    for (int axis = 0; axis < folded.box.rank; axis++)
        folded.box.dims[axis] = expression_closes(tile->call, axis) ? 1 : tile->box.dims[axis];
    folded.count = (int)shape_count(folded.box);
    return folded;
}

/* Where a place has several bands, each leaves its totals in `partials`. */
static void sum_band(Worker *worker, int64_t band, float *partials)
{
    const ExpressionPlan *plan = worker->tile.plan;
    int64_t tiles_before = band % plan->bands_per_place * plan->tiles_per_band;
    Tile folded = folded_from(&worker->tile);
    TileBuffer totals;
    memset(totals.values, 0, (size_t)shape_count(plan->box) * sizeof(float));
    for (int64_t left = lesser(plan->tiles_per_band, plan->tiles_per_place - tiles_before); left > 0; left--)
        work_tile(worker, totals.values);
    fold(&folded, totals.values);
    if (plan->bands_per_place == 1)
        close_place(&folded, totals.values);
    else
        memcpy(partials + band * plan->sums_per_place, totals.values, (size_t)folded.count * sizeof(float));
}

static int64_t places_per_merge(const ExpressionPlan *plan)
{
    return divide_up(PARALLEL_GRAIN, plan->bands_per_place * plan->sums_per_place);
}

/* In double precision, as there may be any number of bands. */
static void merge_task(const void *context, int64_t task)
{
    const Job *job = context;
    const ExpressionPlan *plan = job->plan;
    int64_t end = lesser((task + 1) * places_per_merge(plan), plan->places);
    for (int64_t place = task * places_per_merge(plan); place < end; place++) {
        Tile first = tile_at(&job->call, plan, place * plan->tiles_per_place);
        Tile folded = folded_from(&first);
        double exact[LARGEST_TILE];
        memset(exact, 0, (size_t)folded.count * sizeof(double));
        for (int64_t band = place * plan->bands_per_place; band < (place + 1) * plan->bands_per_place;
             band++) {
            const float *partials = (const float *)job->scratch + band * plan->sums_per_place;
            FOR_EACH (i, folded.count)
                exact[i] += partials[i];
        }
        TileBuffer totals;
        FOR_EACH (i, folded.count)
            totals.values[i] = (float)exact[i];
        close_place(&folded, totals.values);
    }
}

/* ---- The call ---- */

static int64_t band_count(const ExpressionPlan *plan)
{
    return plan->places * plan->bands_per_place;
}

static void bands_task(const void *context, int64_t task)
{
    const Job *job = context;
    const ExpressionPlan *plan = job->plan;
    int64_t band = task * plan->bands_per_task;
    Worker worker; /* too large to clear */
    worker.tile = tile_at(&job->call, plan,
                          band / plan->bands_per_place * plan->tiles_per_place +
                              band % plan->bands_per_place * plan->tiles_per_band);
    worker.stale = OUTERMOST;
    worker.in_outputs = terms_in_outputs(&job->call, plan);
    for (int64_t end = lesser(band + plan->bands_per_task, band_count(plan)); band < end; band++) {
        if (plan->moved != NO_TERM) {
            tile_move(&worker.tile, plan->moved);
            tile_advance(&worker.tile);
        } else if (tensor_present(&job->call.operands[EXPRESSION_SUM])) {
            sum_band(&worker, band, job->scratch);
        } else {
            work_tile(&worker, NULL);
        }
    }
}

Status prepare_tiled_expression(Library *library, Job *job)
{
    if (shape_count(job->call.params.expression.space) == 0)
        return STATUS_OK;
    ExpressionPlan plan;
    expression_plan(&job->call, &plan);
    job->plan = library_keep(library, &plan, sizeof plan);
    if (plan.bands_per_place > 1)
        job->scratch_bytes = (size_t)(band_count(&plan) * plan.sums_per_place) * sizeof(float);
    return STATUS_OK;
}

Status run_tiled_expression(const Job *job)
{
    const ExpressionPlan *plan = job->plan;
    parallel_for(divide_up(band_count(plan), plan->bands_per_task), bands_task, job);
    if (plan->bands_per_place > 1)
        parallel_for(divide_up(plan->places, places_per_merge(plan)), merge_task, job);
    return STATUS_OK;
}
