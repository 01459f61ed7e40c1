/* Draws an expression, and runs it twice between guards. */
#include "tests/support/random_expression.h"

#include <stdlib.h>

#include "trainer/calls/elements.h"
#include "trainer/selftest/cases.h"
#include "trainer/selftest/rig.h"

/* Of an exact draw. The second times the most points is 2^24, up to where fp32 has every whole number. */
enum { LARGEST_INPUT = 3, LARGEST_TERM = 64 };

typedef struct {
    Random random;
    bool exact;
    DType precision;
    Call call;
    int home[CALL_MAX_OPERANDS];
    int bounds[EXPRESSION_TERMS]; /* of an exact draw's terms; 0 for an absent input */
} Draft;

static int below(Draft *draft, int64_t limit)
{
    return (int)random_below(&draft->random, (uint64_t)limit);
}

static bool one_in(Draft *draft, int times)
{
    return below(draft, times) == 0;
}

static void draw_space(Draft *draft, int64_t most_points)
{
    static const int sizes[] = {1, 2, 3, 4, 7, 8, 16, 24, 33, 64, 100, 256, 520, 1031, 4096, 40001};
    Shape *space = &draft->call.params.expression.space;
    space->rank = one_in(draft, 6) ? below(draft, SHAPE_MAX_RANK + 1) : 1 + below(draft, 3);
    int choices = space->rank > 4 ? 6 : (int)COUNT_OF(sizes);
    do {
        for (int axis = 0; axis < space->rank; axis++)
            space->dims[axis] = sizes[below(draft, choices)];
    } while (shape_count(*space) > most_points);
}

/* Mostly dense. Sometimes two axes are swapped, some are left out, or there are gaps. Returns its elements.
 */
static int64_t draw_indexer(Draft *draft, int operand)
{
    const Shape *space = &draft->call.params.expression.space;
    Indexer *indexer = &draft->call.params.expression.indexers[operand];
    int swapped[2] = {space->rank - 1, one_in(draft, 5) ? below(draft, space->rank + 1) - 1 : -1};
    bool omits = operand == EXPRESSION_SUM || (operand < EXPRESSION_OUTPUT && one_in(draft, 3));
    int64_t stride = one_in(draft, 12) ? 2 : 1;
    for (int turn = space->rank - 1; turn >= 0; turn--) {
        int axis = swapped[1] < 0       ? turn
                   : turn == swapped[0] ? swapped[1]
                   : turn == swapped[1] ? swapped[0]
                                        : turn;
        if (omits && one_in(draft, 2))
            continue;
        indexer->strides[axis] = stride;
        stride = stride * space->dims[axis] + (one_in(draft, 8) ? 1 << below(draft, 5) : 0);
    }
    indexer->offset = one_in(draft, 4) ? 1 << below(draft, 6) : 0;
    return indexer->offset + stride;
}

/* An input that an output may lie over, or else the output itself. */
static int draw_home(Draft *draft, int output)
{
    const ExpressionParams *params = &draft->call.params.expression;
    int input = below(draft, 3);
    DType type = draft->call.operands[input].type;
    bool fits = output < EXPRESSION_SUM && type != DTYPE_NONE && type != DTYPE_U8 &&
                expression_reach(params, input) == shape_count(params->space);
    for (int other = EXPRESSION_OUTPUT; other < output; other++)
        fits &= draft->home[other] != input;
    return fits ? input : output;
}

static void draw_operand(Draft *draft, int operand)
{
    Tensor *tensor = &draft->call.operands[operand];
    Indexer *indexers = draft->call.params.expression.indexers;
    int home = draft->home[operand] = operand < EXPRESSION_OUTPUT ? operand : draw_home(draft, operand);
    if (home != operand) {
        *tensor = draft->call.operands[home];
        indexers[operand] = indexers[home];
        return;
    }
    bool bytes = operand < EXPRESSION_OUTPUT && one_in(draft, 8);
    tensor->type = bytes ? DTYPE_U8 : one_in(draft, 3) ? DTYPE_F32 : draft->precision;
    tensor->shape = SHAPE(draw_indexer(draft, operand));
    tensor->data = memory_new(tensor_bytes(tensor), 1);
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        double whole = below(draft, LARGEST_INPUT + 1);
        element_set(tensor, i,
                    bytes ? whole : whole - (draft->exact ? 1 : random_uniform(&draft->random, 0, 1)));
    }
    draft->bounds[operand] = operand < EXPRESSION_OUTPUT ? LARGEST_INPUT : 0;
}

/* One of those below `end`, and most often the last. */
static uint8_t draw_term(Draft *draft, int end)
{
    int term = one_in(draft, 2) ? end - 1 : below(draft, end);
    while (draft->bounds[term] == 0)
        term = below(draft, end);
    return term;
}

/* Returns a bound of its result. */
static int draw_step(Draft *draft, int term, ExpressionStep *step)
{
    static const Element whole[] = {ELEMENT_COPY,    ELEMENT_ADD,  ELEMENT_SUB,  ELEMENT_MUL,
                                    ELEMENT_MAXIMUM, ELEMENT_RELU, ELEMENT_RELU6};
    if (one_in(draft, 6)) {
        *step = (ExpressionStep){STEP_CONSTANT, 0, {NO_TERM, NO_TERM, NO_TERM, NO_TERM}, below(draft, 5) - 2};
        return 2;
    }
    step->element =
        draft->exact ? whole[below(draft, COUNT_OF(whole))] : (Element)below(draft, ELEMENT_COUNT);
    step->formula = one_in(draft, 3) ? below(draft, FORMULA_COUNT) : FORMULA_Y;
    int sum = 1;
    int product = 1;
    for (Argument i = 0; i < ARGUMENT_COUNT; i++) {
        bool reads = element_reads(step->element, step->formula, i);
        step->arguments[i] = reads ? draw_term(draft, term) : NO_TERM;
        sum += reads ? draft->bounds[step->arguments[i]] : 0;
        product *= reads ? draft->bounds[step->arguments[i]] : 1;
    }
    return !draft->exact ? 1 : step->element == ELEMENT_MUL ? product : sum;
}

static void draw_call(Draft *draft, int64_t most_points)
{
    ExpressionParams *params = &draft->call.params.expression;
    draft->precision = DTYPE_F32 + below(draft, 3);
    draw_space(draft, most_points);
    bool sums = one_in(draft, 2);
    for (int operand = 0; operand < EXPRESSION_OPERANDS; operand++) {
        bool needed = operand == EXPRESSION_INPUT || operand == (sums ? EXPRESSION_SUM : EXPRESSION_OUTPUT);
        draft->home[operand] = operand;
        if (needed || (operand != EXPRESSION_SUM && one_in(draft, 3)))
            draw_operand(draft, operand);
    }
    params->step_count = below(draft, one_in(draft, 2) ? EXPRESSION_STEPS + 1 : 3);
    int end = EXPRESSION_INPUTS + params->step_count;
    for (int term = EXPRESSION_INPUTS; term < end; term++) {
        do
            draft->bounds[term] = draw_step(draft, term, &params->steps[term - EXPRESSION_INPUTS]);
        while (draft->bounds[term] > LARGEST_TERM);
    }
    for (size_t i = 0; i < COUNT_OF(params->results); i++)
        params->results[i] = draw_term(draft, end);
    params->scale = draft->exact ? 0x1p-10F : 0.3F;
    params->accumulate = one_in(draft, 2);
}

static Status compare_output(const Rig rigs[2], int operand)
{
    Tensor results[2];
    for (int i = 0; i < 2; i++) {
        results[i] = rigs[i].call->operands[operand];
        results[i].data = rigs[i].first + rigs[i].offsets[operand];
    }
    for (int64_t i = 0, count = tensor_count(&results[0]); i < count; i++) {
        double first = element_get(&results[0], i);
        double second = element_get(&results[1], i);
        if (first != second && !(isnan(first) && isnan(second)))
            return FAIL(STATUS_FAILED, "%s[%lld] is %.9g and %.9g",
                        call_operand_name(CALL_EXPRESSION, operand), (long long)i, first, second);
    }
    return STATUS_OK;
}

static Status run_both(const Draft *draft, const Contender contenders[2], Rig rigs[2])
{
    for (int i = 0; i < 2; i++) {
        TRY(rig_open(&rigs[i], contenders[i].backend, &draft->call, draft->home, contenders[i].method));
        TRY(rig_run(&rigs[i]));
    }
    for (int operand = EXPRESSION_OUTPUT; operand < EXPRESSION_OPERANDS; operand++)
        if (tensor_present(&draft->call.operands[operand]))
            TRY(compare_output(rigs, operand));
    return STATUS_OK;
}

Status random_expression_compare(ExpressionDraw draw, Contender first, Contender second, int *taken)
{
    Draft draft = {{.key = random_at(draw.seed, draw.exact)}, draw.exact, .call.kind = CALL_EXPRESSION};
    draw_call(&draft, draw.most_points);
    Rig rigs[2] = {0};
    Status status = run_both(&draft, (Contender[]){first, second}, rigs);
    *taken += status == STATUS_OK && strcmp(rigs[0].job.method, first.method) == 0;
    rig_close(&rigs[0]);
    rig_close(&rigs[1]);
    for (int operand = 0; operand < EXPRESSION_OPERANDS; operand++)
        if (draft.home[operand] == operand)
            free(draft.call.operands[operand].data);
    return status == STATUS_OK
               ? status
               : FAIL(status, "seed %llu: %s", (unsigned long long)draw.seed, error_message());
}
