/* Turns a case, a size and a variant number into a call with generated operands. */
#include "trainer/selftest/trial.h"

#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

static int window_output(const Window *window, int axis, int input)
{
    return input ? (input + 2 * window->padding[axis] - window->kernel[axis]) / window->stride[axis] + 1 : 0;
}

static int extent(const Size *size, char axis)
{
    const int inputs[SPATIAL_AXES] = {size->d, size->h, size->w};
    if (axis >= '1' && axis <= '9')
        return axis - '0';
    if (axis >= 'o' && axis <= 'q')
        return window_output(&size->window, axis - 'o', inputs[axis - 'o']);
    if (axis == 'g')
        return size->c / size->groups;

    static const char names[] = "ndhwcktrs";
    const int *kernel = size->window.kernel;
    const int extents[] = {size->n,   size->d,  size->h, size->w, size->c, size->k, size->d ? kernel[0] : 0,
                           kernel[1], kernel[2]};
    const char *name = strchr(names, axis);
    assert(name);
    return extents[name - names];
}

static Shape shape_of(const char *axes, const Size *size)
{
    Shape shape = {0};
    for (; *axes; axes++)
        if (extent(size, *axes))
            shape.dims[shape.rank++] = extent(size, *axes);
    return shape;
}

/* A variant number has a digit for the choice, and then three for each operand, in these bases. */
typedef struct {
    int presences;
    int types;
    int homes;
} Freedom;

/* A bit for each other operand whose memory this one may share. */
static unsigned other_homes(const Case *source, int operand)
{
    unsigned homes = source->operands[operand].may_be;
    for (int input = 0; input < CALL_MAX_OPERANDS; input++)
        if (source->operands[operand].type && source->operands[input].type &&
            call_may_overwrite(source->kind, operand, input))
            homes |= OPERAND(input);
    return homes;
}

static Freedom freedom_of(const Case *source, int operand, DType precision)
{
    const OperandRule *rule = &source->operands[operand];
    return (Freedom){.presences = rule->optional ? 2 : 1,
                     .types = rule->type == AS_T_OR_F32 && precision != DTYPE_F32 ? 2 : 1,
                     .homes = 1 + __builtin_popcount(other_homes(source, operand))};
}

static int choices_of(const Case *source)
{
    return source->choices ? source->choices : 1;
}

int trial_variants(const Case *source, DType precision)
{
    int variants = choices_of(source);
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++) {
        Freedom freedom = freedom_of(source, operand, precision);
        variants *= freedom.presences * freedom.types * freedom.homes;
    }
    return variants;
}

static int take_digit(int *number, int base)
{
    int digit = *number % base;
    *number /= base;
    return digit;
}

/* `which` counts the set bits from 1. */
static int set_bit(unsigned bits, int which)
{
    while (--which)
        bits &= bits - 1;
    return __builtin_ctz(bits);
}

static void lay_out_operand(Trial *trial, int operand, bool fp32_weights, int *digits)
{
    static const DType fixed[] = {
        [AS_F32] = DTYPE_F32, [AS_U8] = DTYPE_U8, [AS_I32] = DTYPE_I32, [AS_I64] = DTYPE_I64};
    const Case *source = trial->spec.source;
    const OperandRule *rule = &source->operands[operand];
    Freedom freedom = freedom_of(source, operand, trial->spec.precision);
    bool absent = take_digit(digits, freedom.presences) || !rule->type;
    bool widened = take_digit(digits, freedom.types) || (rule->type == AS_WEIGHTS && fp32_weights);
    int home = take_digit(digits, freedom.homes);

    trial->home[operand] = home ? set_bit(other_homes(source, operand), home) : operand;
    if (absent)
        return;
    DType floating = widened ? DTYPE_F32 : trial->spec.precision;
    trial->call.operands[operand] = (Tensor){.type = fixed[rule->type] ? fixed[rule->type] : floating,
                                             .shape = shape_of(rule->axes, trial->spec.size)};
}

/* Any output of an expression may lie over any input, but only one, and only point for point. */
static bool expression_may_share(const Trial *trial, int output)
{
    const Indexer *indexers = trial->call.params.expression.indexers;
    int home = trial->home[output];
    for (int other = EXPRESSION_OUTPUT; other < output; other++)
        if (trial->home[other] == home)
            return false;
    return memcmp(&indexers[output], &indexers[home], sizeof *indexers) == 0;
}

static bool sharing_allowed(const Trial *trial)
{
    const Tensor *operands = trial->call.operands;
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++) {
        int home = trial->home[operand];
        if (home != operand &&
            (!tensor_present(&operands[home]) || operands[home].type != operands[operand].type ||
             call_access(&trial->call, operand) == ACCESS_UPDATE))
            return false;
        if (home != operand && trial->call.kind == CALL_EXPRESSION && !expression_may_share(trial, operand))
            return false;
    }
    return true;
}

static void fill_operand(Trial *trial, int operand, Random *random)
{
    const OperandRule *rule = &trial->spec.source->operands[operand];
    Tensor *tensor = &trial->call.operands[operand];
    tensor->data = memory_new(tensor_bytes(tensor), 1);
    if (call_access(&trial->call, operand) == ACCESS_WRITE)
        return;

    Content *content = rule->content ? rule->content : content_smooth;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        double value = content(random, trial->spec.size);
        element_set(tensor, i,
                    rule->type == AS_WEIGHTS ? element_rounded(value, trial->spec.precision) : value);
    }
}

bool trial_create(const TrialSpec *spec, bool fp32_weights, Trial *trial)
{
    const Case *source = spec->source;
    *trial = (Trial){.spec = *spec, .call = {.kind = source->kind, .params = source->params}};
    int digits = spec->variant;
    int choice = take_digit(&digits, choices_of(source));
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++)
        lay_out_operand(trial, operand, fp32_weights, &digits);
    if ((source->choose && !source->choose(&trial->call, spec->size, choice)) || !sharing_allowed(trial))
        return false;

    Random random = {.key = random_at((uint64_t)(spec->size - source->sizes), (uint64_t)spec->variant)};
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++)
        if (tensor_present(&trial->call.operands[operand]))
            fill_operand(trial, operand, &random);
    if (source->arrange)
        source->arrange(&trial->call, &random, choice);
    return true;
}

void trial_free(Trial *trial)
{
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++)
        free(trial->call.operands[operand].data);
}

char *trial_describe(const Trial *trial)
{
    const TrialSpec *spec = &trial->spec;
    CallKind kind = trial->call.kind;
    Text text = {0};
    text_add(&text, "%s in %s (size %td, choice %d", call_name(kind), dtype_name(spec->precision),
             spec->size - spec->source->sizes, spec->variant % choices_of(spec->source));
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++) {
        const Tensor *tensor = &trial->call.operands[operand];
        if (!tensor_present(tensor))
            continue;
        text_add(&text, "; %s %s", call_operand_name(kind, operand), dtype_name(tensor->type));
        for (int axis = 0; axis < tensor->shape.rank; axis++)
            text_add(&text, "%c%lld", axis ? 'x' : ' ', (long long)tensor->shape.dims[axis]);
        if (trial->home[operand] != operand)
            text_add(&text, " in place of %s", call_operand_name(kind, trial->home[operand]));
    }
    text_add(&text, ")");
    return text_take(&text);
}
