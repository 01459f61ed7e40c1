/* What the conformance suite cannot tell of expressions: that the rows' slopes are right, and that the CPU's
 * tiles serve any layout, with bits that depend on neither threads nor position. */
#include "tests/support/expect.h"

#include "base/memory.h"
#include "base/random.h"
#include "tests/support/random_expression.h"
#include "tests/support/reference_expression.h"
#include "trainer/selftest/conformance.h"

static Backend *alone;
static Backend *three;

/* ---- Slopes ---- */

/* These rows take b as a setting, and pass it no gradient although y depends on it. */
static bool takes_setting(Element element)
{
    return element == ELEMENT_KEEP || element == ELEMENT_AT_LEAST || element == ELEMENT_BCE;
}

static double derivative(Element element, double a, double b, Formula formula)
{
    const double step = 1e-6;
    double ends[2][ARGUMENT_COUNT] = {{a, b}, {a, b}};
    ends[0][formula == FORMULA_DA ? ARGUMENT_A : ARGUMENT_B] -= step;
    ends[1][formula == FORMULA_DA ? ARGUMENT_A : ARGUMENT_B] += step;
    return (reference_element(element, FORMULA_Y, ends[1]) - reference_element(element, FORMULA_Y, ends[0])) /
           (2 * step);
}

/* Corners lie at multiples of a half and where a is b, and these points keep clear of both. dy is positive,
 * since AT_LEAST lets a negative one through its bound. */
static void slopes_are_derivatives(void **state)
{
    static const float as[] = {-7.3F, -2.2F, -0.9F, -0.1F, 0.2F, 0.8F, 1.3F, 2.9F, 6.4F};
    static const float bs[] = {0.3F, 0.7F, 1.9F, 4.1F};
    const float dy = 1.5F;
    (void)state;
    for (Element element = 0; element < ELEMENT_COUNT; element++) {
        for (size_t point = 0; point < COUNT_OF(as) * COUNT_OF(bs); point++) {
            float a = as[point % COUNT_OF(as)];
            float b = bs[point / COUNT_OF(as)];
            float y = element_apply(element, FORMULA_Y, a, b, NAN, NAN);
            for (Formula formula = FORMULA_DA; formula <= FORMULA_DB && !isnan(y); formula++) {
                bool held = formula == FORMULA_DB && takes_setting(element);
                double wanted = held ? 0 : dy * derivative(element, a, b, formula);
                double slope = element_apply(element, formula, a, b, y, dy);
                if (!(fabs(slope - wanted) <= 1e-6 + 1e-4 * fabs(wanted)))
                    fail_msg("%s: %s is %g at a = %g and b = %g, and the derivative gives %g",
                             element_name(element), element_text(element, formula), slope, a, b, wanted);
            }
        }
    }
}

/* KEEP's a is a draw, and no value of the network. A comparison with a NaN is false. */
static void a_nan_is_passed_on(void **state)
{
    (void)state;
    for (Element element = 0; element < ELEMENT_COUNT; element++)
        if (element != ELEMENT_KEEP && element != ELEMENT_LESS && element != ELEMENT_EQUAL &&
            !isnan(element_apply(element, FORMULA_Y, NAN, 0.5F, 0, 0)))
            fail_msg("%s loses a NaN", element_name(element));
}

/* ---- Tiles ---- */

static void compare_draws(int draws, bool exact, Contender first, Contender second)
{
    int taken = 0;
    for (int seed = 0; seed < draws; seed++) {
        ExpressionDraw draw = {seed, .most_points = seed % 4 ? 1 << 13 : 1 << 18, exact};
        EXPECT_OK(random_expression_compare(draw, first, second, &taken));
    }
    assert_int_equal(taken, draws);
}

static void tiles_agree_with_the_plain_method(void **state)
{
    (void)state;
    compare_draws(1500, true, (Contender){alone, "tiles"}, (Contender){alone, METHOD_PLAIN});
}

static void threads_change_no_bit(void **state)
{
    (void)state;
    compare_draws(400, false, (Contender){three, "tiles"}, (Contender){alone, "tiles"});
}

static Tensor floats(void *data, int64_t count)
{
    return (Tensor){data, DTYPE_F32, SHAPE(count)};
}

/* The inputs repeat with a period that brings each value to every lane, and into the ragged last tile. */
static void position_changes_no_bit(void **state)
{
    enum { PERIOD = 37, COUNT = 30 * PERIOD };
    static float x[COUNT + ARGUMENT_COUNT];
    static float y[COUNT];
    (void)state;
    Call call = {CALL_EXPRESSION,
                 .params.expression = {SHAPE(COUNT), .step_count = 1, .results = {EXPRESSION_INPUTS}}};
    ExpressionParams *params = &call.params.expression;
    for (size_t i = 0; i < COUNT_OF(x); i++)
        x[i] = 0.1F + 3 * random_unit(random_at(1, i % PERIOD));
    for (int input = 0; input < ARGUMENT_COUNT; input++) {
        call.operands[input] = floats(x, COUNT_OF(x));
        params->indexers[input] = (Indexer){.offset = input, .strides = {1}};
    }
    call.operands[EXPRESSION_OUTPUT] = floats(y, COUNT);
    params->indexers[EXPRESSION_OUTPUT].strides[0] = 1;
    for (int i = 0; i < ELEMENT_COUNT * FORMULA_COUNT; i++) {
        params->steps[0] = (ExpressionStep){i / FORMULA_COUNT, i % FORMULA_COUNT, .arguments = {0, 1, 2, 3}};
        EXPECT_OK(conformance_compute(alone, &call));
        assert_memory_equal(y, y + PERIOD, (COUNT - PERIOD) * sizeof *y);
    }
}

/* From bf16, GELU and SiLU may be fitted curves. This tries them on every number that there is, and takes the
 * results in fp32 so that no rounding hides a fault. */
static void activations_hold_for_all_of_bf16(void **state)
{
    enum { COUNT = UINT16_MAX + 1 };
    static const Element elements[] = {ELEMENT_GELU, ELEMENT_SILU};
    static uint16_t x[COUNT];
    static float y[COUNT];
    float dy = 1;
    (void)state;
    for (int i = 0; i < COUNT; i++)
        x[i] = (uint16_t)i;
    Call call = {
        CALL_EXPRESSION, .params.expression = {SHAPE(COUNT), .step_count = 1, .results = {EXPRESSION_INPUTS}},
        .operands = {{x, DTYPE_BF16, SHAPE(COUNT)}, floats(&dy, 1), [EXPRESSION_OUTPUT] = floats(y, COUNT)}};
    ExpressionParams *params = &call.params.expression;
    params->indexers[EXPRESSION_INPUT].strides[0] = params->indexers[EXPRESSION_OUTPUT].strides[0] = 1;
    for (size_t turn = 0; turn < 2 * COUNT_OF(elements); turn++) {
        Formula formula = turn % 2 ? FORMULA_DA : FORMULA_Y;
        params->steps[0] = (ExpressionStep){elements[turn / 2], formula,
                                            .arguments = {0, NO_TERM, NO_TERM, turn % 2 ? 1 : NO_TERM}};
        EXPECT_OK(conformance_compute(alone, &call));
        for (int i = 0; i < COUNT; i++) {
            double a = float_from_bf16(x[i]);
            double wanted = reference_element(elements[turn / 2], formula, (double[]){a, 0, 0, dy});
            double allowed = 2e-6 * (formula == FORMULA_Y ? fmax(fabs(a), FLT_MIN / FLT_EPSILON) : 1);
            if (isnan(a) ? !isnan(y[i]) : isfinite(a) && !(fabs(y[i] - wanted) <= allowed))
                fail_msg("%s is %g at %g, not %g", element_text(elements[turn / 2], formula), y[i], a,
                         wanted);
        }
    }
}

/* From bf16 to bf16 a lone curve has a loop of its own. The rows here end within a vector. */
static void a_streamed_curve_is_the_same_curve(void **state)
{
    enum { ROWS = 300, CHANNELS = 203, COUNT = ROWS * CHANNELS };
    static uint16_t x[COUNT + 1];
    static uint16_t narrow[COUNT];
    static float wide[COUNT];
    float sums[2][CHANNELS];
    (void)state;
    for (int i = 0; i <= COUNT; i++)
        x[i] = float_to_bf16(8 * random_unit(random_at(2, i)) - 4);
    Tensor input = {x, DTYPE_BF16, SHAPE(COUNT + 1)};
    Call call = {CALL_EXPRESSION, .params.expression = {SHAPE(ROWS, CHANNELS), .step_count = 1, .scale = 1},
                 .operands = {input, input}};
    ExpressionParams *params = &call.params.expression;
    for (int operand = 0; operand <= EXPRESSION_OUTPUT; operand++)
        params->indexers[operand] = (Indexer){.offset = operand == 1, .strides = {CHANNELS, 1}};
    params->indexers[EXPRESSION_SUM].strides[1] = 1;
    memset(params->results, EXPRESSION_INPUTS, sizeof params->results);
    for (Formula formula = FORMULA_Y; formula <= FORMULA_DA; formula++) {
        params->steps[0] = (ExpressionStep){
            ELEMENT_GELU, formula, .arguments = {0, NO_TERM, NO_TERM, formula == FORMULA_DA ? 1 : NO_TERM}};
        for (int streamed = 0; streamed < 2; streamed++) {
            call.operands[EXPRESSION_OUTPUT] =
                streamed ? (Tensor){narrow, DTYPE_BF16, SHAPE(COUNT)} : floats(wide, COUNT);
            call.operands[EXPRESSION_SUM] = floats(sums[streamed], CHANNELS);
            EXPECT_OK(conformance_compute(three, &call));
        }
        for (int i = 0; i < COUNT; i++)
            assert_int_equal(narrow[i], float_to_bf16(wide[i]));
        for (int c = 0; c < CHANNELS; c++)
            assert_float_equal(sums[0][c], sums[1][c], 1e-3);
    }
}

/* Added one by one in fp32, these would be off by several per cent. */
static void a_long_sum_is_accurate(void **state)
{
    enum { ROWS = 10000000, CHANNELS = 3 };
    float x[CHANNELS] = {0.1F, 0.7F, -1.3F};
    float sums[CHANNELS];
    (void)state;
    Call call = {CALL_EXPRESSION, .params.expression = {SHAPE(ROWS, CHANNELS), .scale = 1.0F / ROWS},
                 .operands = {floats(x, CHANNELS), [EXPRESSION_SUM] = floats(sums, CHANNELS)}};
    call.params.expression.indexers[EXPRESSION_INPUT].strides[1] = 1;
    call.params.expression.indexers[EXPRESSION_SUM].strides[1] = 1;
    EXPECT_OK(conformance_compute(three, &call));
    for (int c = 0; c < CHANNELS; c++)
        assert_true(fabsf(sums[c] / x[c] - 1) < 5e-6F);
}

static int open_backends(void **state)
{
    (void)state;
    return cpu_backend()->open(&(BackendOptions){.threads = 1}, &alone) != STATUS_OK ||
           cpu_backend()->open(&(BackendOptions){.threads = 3}, &three) != STATUS_OK;
}

static int close_backends(void **state)
{
    (void)state;
    cpu_backend()->close(alone);
    cpu_backend()->close(three);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slopes_are_derivatives),
        cmocka_unit_test(a_nan_is_passed_on),
        cmocka_unit_test(tiles_agree_with_the_plain_method),
        cmocka_unit_test(threads_change_no_bit),
        cmocka_unit_test(position_changes_no_bit),
        cmocka_unit_test(activations_hold_for_all_of_bf16),
        cmocka_unit_test(a_streamed_curve_is_the_same_curve),
        cmocka_unit_test(a_long_sum_is_accurate),
    };
    return cmocka_run_group_tests(tests, open_backends, close_backends);
}
