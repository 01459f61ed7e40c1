/* Cases of expressions: every row of elements.h, and the layouts that kernels treat in ways of their own.
 *
 * Even a brief check meets every size, so a size's `k` says which row or layout it is for. */
#include "trainer/calls/elements.h"
#include "trainer/selftest/cases.h"

/* A Gaussian's mass is a difference of two probabilities, each of which has fp32's error. */
#define MASS_TOLERANCE 5e-5

enum { X0 = EXPRESSION_INPUT, X1, X2, X3, X4, X5, Y0, Y1, Y2, SUM };

/* Returns the step's term. Of `terms`, which go by Argument, it keeps those that the formula names. */
static uint8_t add_step(ExpressionParams *params, Element element, Formula formula,
                        const uint8_t terms[ARGUMENT_COUNT])
{
    ExpressionStep *step = &params->steps[params->step_count];
    *step = (ExpressionStep){.element = element, .formula = formula};
    for (Argument argument = 0; argument < ARGUMENT_COUNT; argument++)
        step->arguments[argument] = element_reads(element, formula, argument) ? terms[argument] : NO_TERM;
    return EXPRESSION_INPUTS + params->step_count++;
}

static uint8_t add_function(ExpressionParams *params, Element element, uint8_t a, uint8_t b)
{
    return add_step(params, element, FORMULA_Y, (uint8_t[ARGUMENT_COUNT]){a, b});
}

static uint8_t add_constant(ExpressionParams *params, float value)
{
    params->steps[params->step_count] =
        (ExpressionStep){STEP_CONSTANT, FORMULA_Y, {NO_TERM, NO_TERM, NO_TERM, NO_TERM}, value};
    return EXPRESSION_INPUTS + params->step_count++;
}

/* ---- Layouts ---- */

/* A character an axis, outermost first: a field of Size, or a digit for that extent. An operand lacks the
 * axes along which it is broadcast or summed, and a NULL one is absent. "C" is c, as a slice of wider rows
 * that have `w` more elements on either side. */
typedef struct {
    const char *space;
    const char *operands[EXPRESSION_OPERANDS];
} Layout;

static int64_t extent_of(char axis, const Size *size)
{
    return axis == 'n' ? size->n : axis == 'h' ? size->h : axis == 'c' ? size->c : axis - '0';
}

/* Returns the elements that the operand has. */
static int64_t lay_out_operand(const char *axes, const char *space, const Size *size, Indexer *indexer)
{
    int64_t stride = 1;
    for (size_t i = strlen(axes); i-- > 0;) {
        char axis = axes[i] == 'C' ? 'c' : axes[i];
        int64_t margin = axes[i] == 'C' ? size->w : 0;
        indexer->strides[strchr(space, axis) - space] = stride;
        indexer->offset += margin * stride;
        stride *= extent_of(axis, size) + 2 * margin;
    }
    return stride;
}

static void lay_out(Call *call, const Layout *layout, const Size *size)
{
    ExpressionParams *params = &call->params.expression;
    for (const char *axis = layout->space; *axis; axis++)
        params->space.dims[params->space.rank++] = extent_of(*axis, size);
    for (int operand = 0; operand < EXPRESSION_OPERANDS; operand++) {
        const char *axes = layout->operands[operand];
        if (axes)
            call->operands[operand].shape =
                SHAPE(lay_out_operand(axes, layout->space, size, &params->indexers[operand]));
        else
            call->operands[operand] = (Tensor){0};
    }
}

/* ---- Each row: its three formulas of a, b and dy ---- */

#define ROW_SIZE(NAME, ...) {.k = ELEMENT_##NAME, .c = 600 + ELEMENT_##NAME},
static const Size row_sizes[] = {FOR_ELEMENTS(ROW_SIZE){0}};

/* Ties with a, and fractions such as rates and targets. */
static double content_second(Random *random, const Size *size)
{
    double b = random_below(random, 2) ? content_grid(random, size) : random_uniform(random, 0.1, 0.9);
    return size->k == ELEMENT_GAUSSIAN_BITS ? fmax(fabs(b), 0.1) : b; /* a deviation is positive */
}

static bool choose_row(Call *call, const Size *size, int choice)
{
    (void)choice;
    ExpressionParams *params = &call->params.expression;
    lay_out(call, &(Layout){"c", {"c", "c", "c", [Y0] = "c", "c", "c"}}, size);
    const uint8_t terms[ARGUMENT_COUNT] = {X0, X1, [ARGUMENT_Y] = EXPRESSION_INPUTS, [ARGUMENT_DY] = X2};
    for (Formula formula = 0; formula < FORMULA_COUNT; formula++)
        params->results[formula] = add_step(params, size->k, formula, terms);
    return true;
}

/* ---- Moves, which must be exact: y0 = x0, or a constant ---- */

enum { CAST, INTO_SLICE, OUT_OF_SLICE, FILL, FILL_SLICE, REPEAT, TO_CHANNELS_LAST, TO_CHANNELS_FIRST, POINT };

static const Layout moves[] = {
    [CAST] = {"c", {"c", [Y0] = "c"}},
    [INTO_SLICE] = {"hc", {"hc", [Y0] = "hC"}},
    [OUT_OF_SLICE] = {"hc", {"hC", [Y0] = "hc"}},
    [FILL] = {"c", {[Y0] = "c"}},
    [FILL_SLICE] = {"hc", {[Y0] = "hC"}},
    [REPEAT] = {"nhc", {"nc", [Y0] = "nhc"}},
    [TO_CHANNELS_LAST] = {"nhc", {"nch", [Y0] = "nhc"}},
    [TO_CHANNELS_FIRST] = {"nch", {"nhc", [Y0] = "nch"}},
    [POINT] = {"", {"", [Y0] = ""}},
};

static const Size move_sizes[] = {
    {.k = INTO_SLICE, .h = 45, .c = 7, .w = 2},
    {.k = OUT_OF_SLICE, .h = 30, .c = 32, .w = 8},
    {.k = INTO_SLICE, .h = 700, .c = 1, .w = 1},
    {.k = INTO_SLICE, .h = 131, .c = 256, .w = 16},
    {.k = OUT_OF_SLICE, .h = 301, .c = 3, .w = 5},
    {.k = CAST, .c = 33001},
    {.k = FILL, .c = 1031},
    {.k = FILL_SLICE, .h = 90, .c = 24, .w = 4},
    {.k = REPEAT, .n = 3, .h = 49, .c = 24},
    {.k = TO_CHANNELS_LAST, .n = 2, .h = 529, .c = 3},
    {.k = TO_CHANNELS_LAST, .n = 2, .h = 49, .c = 72},
    {.k = TO_CHANNELS_FIRST, .n = 2, .h = 100, .c = 19},
    {.k = POINT, .c = 1},
    {0},
};

static bool choose_move(Call *call, const Size *size, int choice)
{
    (void)choice;
    ExpressionParams *params = &call->params.expression;
    lay_out(call, &moves[size->k], size);
    params->results[0] = tensor_present(&call->operands[X0]) ? X0 : add_constant(params, -0.375F);
    return true;
}

/* ---- Broadcasts and sums: y0 = relu(x0 * x1 + 1/4), and the sum takes x0 * x1 ---- */

enum {
    DENSE,
    BY_SCALAR,
    BY_CHANNEL,
    BY_GATE,
    BY_ROW,
    WITH_TRANSPOSE,
    OVER_ROWS,
    OVER_POSITIONS,
    OVER_CHANNELS,
    OVER_ALL,
    AROUND_CHANNELS,
    OVER_POINT,
};

static const Layout blends[] = {
    [DENSE] = {"c", {"c", "c", [Y0] = "c"}},
    [BY_SCALAR] = {"c", {"c", "", [Y0] = "c"}},
    [BY_CHANNEL] = {"hc", {"hc", "c", [Y0] = "hc"}},
    [BY_GATE] = {"nhc", {"nhc", "nc", [Y0] = "nhc"}},
    [BY_ROW] = {"hc", {"hc", "h", [Y0] = "hc"}},
    [WITH_TRANSPOSE] = {"hc", {"hc", "ch", [Y0] = "hc"}},
    [OVER_ROWS] = {"hc", {"hc", "hc", [SUM] = "C"}},
    [OVER_POSITIONS] = {"nhc", {"nhc", "nc", [Y0] = "nhc", [SUM] = "nc"}},
    [OVER_CHANNELS] = {"hc", {"hc", "hc", [Y0] = "hc", [SUM] = "h"}},
    [OVER_ALL] = {"c", {"c", "c", [Y0] = "c", [SUM] = ""}},
    [AROUND_CHANNELS] = {"nch", {"nch", "c", [SUM] = "c"}},
    [OVER_POINT] = {"", {"", "", [Y0] = "", [SUM] = ""}},
};

static const Size blend_sizes[] = {
    {.k = OVER_POSITIONS, .n = 3, .h = 15, .c = 19},
    {.k = OVER_POSITIONS, .n = 2, .h = 15, .c = 32},
    {.k = OVER_POSITIONS, .n = 2, .h = 700, .c = 24},
    {.k = DENSE, .c = 33003},
    {.k = BY_SCALAR, .c = 2056},
    {.k = BY_CHANNEL, .h = 1001, .c = 3},
    {.k = BY_CHANNEL, .h = 5, .c = 1031},
    {.k = BY_GATE, .n = 3, .h = 49, .c = 16},
    {.k = BY_ROW, .h = 301, .c = 5},
    {.k = BY_ROW, .h = 21, .c = 128},
    {.k = WITH_TRANSPOSE, .h = 70, .c = 41},
    {.k = OVER_ROWS, .h = 11003, .c = 3, .w = 1},
    {.k = OVER_ROWS, .h = 37, .c = 1032},
    {.k = OVER_CHANNELS, .h = 301, .c = 7},
    {.k = OVER_CHANNELS, .h = 19, .c = 128},
    {.k = OVER_CHANNELS, .h = 3, .c = 4100},
    {.k = OVER_ALL, .c = 70001},
    {.k = AROUND_CHANNELS, .n = 5, .c = 9, .h = 52},
    {.k = OVER_POINT, .c = 1},
    {0},
};

static bool choose_blend(Call *call, const Size *size, int choice)
{
    ExpressionParams *params = &call->params.expression;
    lay_out(call, &blends[size->k], size);
    uint8_t product = add_function(params, ELEMENT_MUL, X0, X1);
    uint8_t shifted = add_function(params, ELEMENT_ADD, product, add_constant(params, 0.25F));
    params->results[0] = add_function(params, ELEMENT_RELU, shifted, NO_TERM);
    params->results[SUM - Y0] = product;
    params->scale = 1.0F / 48;
    params->accumulate = choice;
    return true;
}

/* ---- All the axes, operands and steps that there may be ---- */

static const Size crowded_sizes[] = {{.n = 2, .h = 2, .c = 1}, {0}};

static bool choose_crowded(Call *call, const Size *size, int choice)
{
    static const Layout layout = {
        "n2h3145c",
        {"n2h3145c", "c5413h2n", "2h5", "n34C", "", "h45", "n2h3145c", "5n2h314c", "2n3h41c5", "n35"}};
    static const Element turns[] = {ELEMENT_ADD, ELEMENT_MAXIMUM, ELEMENT_SUB};
    ExpressionParams *params = &call->params.expression;
    lay_out(call, &layout, size);
    uint8_t last = X5;
    while (params->step_count < EXPRESSION_STEPS)
        last = add_function(params, turns[params->step_count % COUNT_OF(turns)], params->step_count, last);
    memcpy(params->results, (uint8_t[]){last, X0, last, last - 1}, sizeof params->results);
    params->scale = 1;
    params->accumulate = choice;
    return true;
}

/* clang-format off */
const Case expression_cases[] = {
    {CALL_EXPRESSION, row_sizes, .choose = choose_row, .tolerance = MASS_TOLERANCE, .operands = {
        [X0] = {AS_T, "c", content_some_nan},
        [X1] = {AS_T, "c", content_second},
        [X2] = {AS_T, "c"},
        [Y0] = {AS_T, "c"},
        [Y1] = {AS_T, "c"},
        [Y2] = {AS_T, "c"}}},

    {CALL_EXPRESSION, move_sizes, .choose = choose_move, .operands = {
        [X0] = {AS_T_OR_F32, "c", content_some_nan},
        [Y0] = {AS_T_OR_F32, "c", .against = AGAINST_NOTHING}}},

    {CALL_EXPRESSION, move_sizes, .choose = choose_move, .operands = {
        [X0] = {AS_U8, "c", content_byte},
        [Y0] = {AS_T, "c", .against = AGAINST_NOTHING}}},

    {CALL_EXPRESSION, blend_sizes, .choices = 2, .choose = choose_blend, .operands = {
        [X0] = {AS_T, "c"},
        [X1] = {AS_T_OR_F32, "c"},
        [Y0] = {AS_T, "c"},
        [SUM] = {AS_T_OR_F32, "c"}}},

    {CALL_EXPRESSION, crowded_sizes, .choices = 2, .choose = choose_crowded, .operands = {
        [X0] = {AS_T, "c", content_grid},
        [X1] = {AS_T, "c", content_grid},
        [X2] = {AS_F32, "c", content_grid},
        [X3] = {AS_U8, "c", content_count},
        [X4] = {AS_T, "c", content_grid},
        [X5] = {AS_F32, "c", content_grid},
        [Y0] = {AS_T, "c"},
        [Y1] = {AS_F32, "c"},
        [Y2] = {AS_T, "c"},
        [SUM] = {AS_F32, "c"}}},
    {0},
};
/* clang-format on */
