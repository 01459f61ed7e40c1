/* Plans an expression: its tile, the loops around that, the bands of its sum, and its terms. */
#include "trainer/cpu/kernels/expression_plan.h"

#include "trainer/calls/expression_lives.h"
#include "trainer/calls/expression_point.h"
#include "trainer/cpu/kernels/span.h"

enum {
    MOVED_TILE = 4096,      /* it needs no room */
    TRANSPOSE_COLUMNS = 32, /* each is a stream to prefetch, and processors follow about so many */
    NO_AXIS = -1,
};

static bool has_sum(const Call *call)
{
    return tensor_present(&call->operands[EXPRESSION_SUM]);
}

static int moved_term(const Call *call)
{
    const ExpressionParams *params = &call->params.expression;
    for (int output = EXPRESSION_OUTPUT; output < EXPRESSION_OPERANDS; output++)
        if (tensor_present(&call->operands[output]) != (output == EXPRESSION_OUTPUT))
            return NO_TERM;
    int term = params->results[0];
    while (term >= EXPRESSION_INPUTS) {
        const ExpressionStep *step = &params->steps[term - EXPRESSION_INPUTS];
        if (step->element != ELEMENT_COPY || step->formula != FORMULA_Y)
            return step->element == STEP_CONSTANT ? term : NO_TERM;
        term = step->arguments[ARGUMENT_A];
    }
    return call->operands[term].type == call->operands[EXPRESSION_OUTPUT].type ? term : NO_TERM;
}

/* ---- The tile ---- */

/* A small tile pays more often for being set up, and a large one leaves the memory idle while its steps run.
 * The largest is worth that only where it keeps a row whole, and with it what is broadcast down the rows. */
static int64_t tile_capacity(const Call *call)
{
    const Shape *space = &call->params.expression.space;
    int64_t row = space->rank > 0 ? space->dims[space->rank - 1] : 1;
    int64_t capacity = row > USUAL_TILE && row <= LARGEST_TILE ? LARGEST_TILE : USUAL_TILE;
    TermLives lives = expression_lives(call, 0);
    int64_t terms = 0;
    for (int term = 0; term < EXPRESSION_TERMS; term++)
        terms += lives.last_readers[term] != NEVER_READ;
    while (capacity * terms > ROOM_FOR_TERMS)
        capacity /= 2;
    return capacity;
}

/* The axis along which an operand is dense instead of the last, which a tile must span too if it is to use
 * whole cache lines. A sum does without, since the tiles that it adds up must be laid out alike. */
static int transposed_axis(const Call *call)
{
    const ExpressionParams *params = &call->params.expression;
    int last = params->space.rank - 1;
    for (int operand = 0; operand < EXPRESSION_SUM && !has_sum(call); operand++) {
        const int64_t *strides = params->indexers[operand].strides;
        for (int axis = 0; axis < last && tensor_present(&call->operands[operand]); axis++)
            if (strides[axis] == 1 && strides[last] > 1 && params->space.dims[axis] > 1)
                return axis;
    }
    return NO_AXIS;
}

/* Cuts an axis into even parts of at most `room`. If it can, it makes whole vectors of a part's points. */
static int64_t part_extent(int64_t size, int64_t room, int64_t inner_points)
{
    int64_t unit = LANES / lesser(LANES, inner_points & -inner_points);
    unit = unit > room ? 1 : unit;
    int64_t parts = divide_up(size, room / unit * unit);
    return divide_up(size, parts * unit) * unit;
}

/* Takes whole axes from the last one back, and then a part of one. */
static void choose_box(const Shape *space, int64_t capacity, int transposed, Shape *box)
{
    int64_t spare = transposed == NO_AXIS ? 1 : lesser(space->dims[transposed], capacity / TRANSPOSE_COLUMNS);
    int64_t room = capacity / spare;
    int64_t points = 1;
    box->rank = space->rank;
    for (int axis = space->rank - 1; axis >= 0; axis--) {
        int64_t size = space->dims[axis];
        room = axis == transposed ? capacity / points : room;
        box->dims[axis] = size <= room ? size : part_extent(size, room, points);
        points *= box->dims[axis];
        room = size <= room ? room / size : 1;
    }
}

/* The sum sees a tile whose closed axes have been folded. */
static bool is_dense(const Call *call, const Shape *box, int operand)
{
    const ExpressionParams *params = &call->params.expression;
    int64_t stride = 1;
    bool cut = false; /* then the space may shorten that axis, and with it the strides of those before */
    for (int axis = box->rank - 1; axis >= 0; axis--) {
        if (box->dims[axis] == 1 || (operand == EXPRESSION_SUM && expression_closes(call, axis)))
            continue;
        if (cut || params->indexers[operand].strides[axis] != stride)
            return false;
        cut = box->dims[axis] < params->space.dims[axis];
        stride *= box->dims[axis];
    }
    return true;
}

/* Adds the loops along either the closed axes or the others, and returns how many tiles they make. */
static int64_t add_loops(const Call *call, bool closed, ExpressionPlan *plan)
{
    const ExpressionParams *params = &call->params.expression;
    int64_t tiles = 1;
    for (int axis = 0; axis < plan->box.rank; axis++) {
        int64_t size = params->space.dims[axis];
        int64_t extent = plan->box.dims[axis];
        if (extent == size || expression_closes(call, axis) != closed)
            continue;
        TileLoop *loop = &plan->loops[plan->loop_count++];
        loop->axis = axis;
        loop->turns = divide_up(size, extent);
        loop->last_extent = size - (loop->turns - 1) * extent;
        for (int operand = 0; operand < EXPRESSION_OPERANDS; operand++)
            loop->hops[operand] = extent * params->indexers[operand].strides[axis];
        tiles *= loop->turns;
    }
    return tiles;
}

static void share_out(const Call *call, ExpressionPlan *plan)
{
    int64_t tiles_per_task = PARALLEL_GRAIN / shape_count(plan->box);
    plan->places = add_loops(call, false, plan);
    plan->tiles_per_place = add_loops(call, true, plan);
    plan->bands_per_place = divide_up(plan->tiles_per_place, tiles_per_task);
    plan->tiles_per_band = divide_up(plan->tiles_per_place, plan->bands_per_place);
    plan->bands_per_task = tiles_per_task / plan->tiles_per_band;
    plan->sums_per_place = 1;
    for (int axis = 0; axis < plan->box.rank; axis++)
        plan->sums_per_place *= expression_closes(call, axis) ? 1 : plan->box.dims[axis];
}

/* ---- The terms ---- */

/* `loops` holds the answers for the earlier terms. */
static int innermost_loop(const ExpressionParams *params, const ExpressionPlan *plan, int term,
                          const int *loops)
{
    int loop = OUTERMOST;
    if (term < EXPRESSION_INPUTS) {
        for (int i = 0; i < plan->loop_count; i++)
            loop = params->indexers[term].strides[plan->loops[i].axis] ? i : loop;
        return loop;
    }
    const ExpressionStep *step = &params->steps[term - EXPRESSION_INPUTS];
    for (Argument i = 0; step->element != STEP_CONSTANT && i < ARGUMENT_COUNT; i++)
        if (step->arguments[i] != NO_TERM)
            loop = (int)greater(loop, loops[step->arguments[i]]);
    return loop;
}

static void find_shortcuts(const Call *call, const ExpressionPlan *plan, const TermLives *lives,
                           TermPlan *term)
{
    bool stores = false;
    for (int output = EXPRESSION_OUTPUT; output < EXPRESSION_SUM; output++) {
        stores |= tensor_present(&call->operands[output]);
        if (call->operands[output].type == DTYPE_F32 && plan->dense[output] &&
            term->loop == plan->loop_count - 1 &&
            call->params.expression.results[output - EXPRESSION_OUTPUT] == term->number)
            term->output = output;
    }
    for (int input = 0; input < EXPRESSION_INPUTS; input++)
        term->later_inputs |= (unsigned)(lives->last_readers[input] > term->number) << input;
    /* An input that is itself a result could be stored over before it is taken. */
    term->may_borrow = term->number < EXPRESSION_INPUTS && call->operands[term->number].type == DTYPE_F32 &&
                       plan->dense[term->number] &&
                       !(stores && lives->last_readers[term->number] == READ_AT_END);
}

/* A term serves the next tile only if that is laid out alike. The tiles of a transpose are not, as the space
 * may cut their rows short. */
static void plan_terms(const Call *call, bool tiles_alike, ExpressionPlan *plan)
{
    const ExpressionParams *params = &call->params.expression;
    int innermost = plan->loop_count - 1;
    int loops[EXPRESSION_TERMS] = {0};
    uint32_t lasting = 0;
    for (int number = 0; number < EXPRESSION_INPUTS + params->step_count; number++) {
        loops[number] = tiles_alike ? innermost_loop(params, plan, number, loops) : innermost;
        lasting |= (uint32_t)(loops[number] < innermost) << number;
    }
    TermLives lives = expression_lives(call, lasting);
    for (int number = 0; number < EXPRESSION_TERMS; number++) {
        if (lives.last_readers[number] == NEVER_READ)
            continue;
        TermPlan *term = &plan->terms[plan->term_count++];
        term->number = number;
        term->loop = loops[number];
        term->room = lives.slots[number] * (int)round_up(shape_count(plan->box), LANES);
        find_shortcuts(call, plan, &lives, term);
        if (number >= EXPRESSION_INPUTS) {
            const ExpressionStep *step = &params->steps[number - EXPRESSION_INPUTS];
            term->curve = curve_of(step->element, step->formula, call_precision(call));
        }
    }
}

/* A last step that is a product, and that only the sum takes, needs no pass of its own. */
static void plan_addend(const Call *call, ExpressionPlan *plan)
{
    const ExpressionParams *params = &call->params.expression;
    int term = params->results[EXPRESSION_OUTPUTS];
    plan->addend[0] = term;
    plan->addend[1] = NO_TERM;
    if (term < EXPRESSION_INPUTS || term != plan->terms[plan->term_count - 1].number)
        return;
    for (int output = EXPRESSION_OUTPUT; output < EXPRESSION_SUM; output++)
        if (tensor_present(&call->operands[output]) && params->results[output - EXPRESSION_OUTPUT] == term)
            return;
    const ExpressionStep *step = &params->steps[term - EXPRESSION_INPUTS];
    const uint8_t *arguments = step->arguments;
    if (step->element == ELEMENT_MUL) {
        plan->addend[0] = arguments[step->formula == FORMULA_DA ? ARGUMENT_DY : ARGUMENT_A];
        plan->addend[1] = arguments[step->formula == FORMULA_DB ? ARGUMENT_DY : ARGUMENT_B];
    } else if (step->element == ELEMENT_SQUARE && step->formula == FORMULA_Y) {
        plan->addend[0] = plan->addend[1] = arguments[ARGUMENT_A];
    }
    plan->term_count -= plan->addend[1] != NO_TERM;
}

static bool streams(const Call *call, const ExpressionPlan *plan)
{
    const ExpressionParams *params = &call->params.expression;
    if (params->step_count != 1 || !plan->terms[plan->term_count - 1].curve ||
        !tensor_present(&call->operands[EXPRESSION_OUTPUT]))
        return false;
    for (int operand = 0; operand < EXPRESSION_OPERANDS; operand++) {
        if (!tensor_present(&call->operands[operand]))
            continue;
        if (operand >= EXPRESSION_OUTPUT && params->results[operand - EXPRESSION_OUTPUT] != EXPRESSION_INPUTS)
            return false;
        if (operand != EXPRESSION_SUM &&
            (operand > EXPRESSION_OUTPUT || call->operands[operand].type != DTYPE_BF16 ||
             !plan->dense[operand]))
            return false;
    }
    return true;
}

void expression_plan(const Call *call, ExpressionPlan *plan)
{
    memset(plan, 0, sizeof *plan);
    plan->moved = moved_term(call);
    int transposed = transposed_axis(call);
    int64_t capacity = plan->moved == NO_TERM ? tile_capacity(call) : MOVED_TILE;
    choose_box(&call->params.expression.space, capacity, transposed, &plan->box);
    for (int operand = 0; operand < EXPRESSION_OPERANDS; operand++)
        plan->dense[operand] = is_dense(call, &plan->box, operand);
    share_out(call, plan);
    if (plan->moved == NO_TERM)
        plan_terms(call, transposed == NO_AXIS, plan);
    if (has_sum(call))
        plan_addend(call, plan);
    plan->streams = plan->term_count > 0 && streams(call, plan);
}
