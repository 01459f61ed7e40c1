/* What the rows of the families say: which operands each call reads and writes. */
#include "trainer/calls/calls.h"

typedef struct {
    const char *name;
    bool reads; /* of an output: what it held before the call can show in it afterwards */
    bool writes;
    unsigned over; /* a bit for each input that this output may lie over */
    bool sparse;
    bool counts_live; /* the rows of those that are sparse */
} Operand;

typedef struct {
    Operand operands[CALL_MAX_OPERANDS];
} Row;

/* The words of a row. An operand's name may be followed by other members, whose values may depend on the
 * call's `params` and on which operands it HAS. */
/* clang-format off */
#define IN(...) {.reads = true, .name = __VA_ARGS__}
#define OUT(...) {.writes = true, .name = __VA_ARGS__}
#define BOTH(...) {.reads = true, .writes = true, .name = __VA_ARGS__}
#define SPARSE .sparse = true
#define LIVE IN("live", .counts_live = true)
#define BIT(operand) (1U << (operand))
#define HAS(operand) tensor_present(&call->operands[operand])
/* clang-format on */

static Row row_of(const Call *call)
{
    const CallParams *params = &call->params;
    switch (call->kind) {
#define ROW_CASE(KIND, name, ...) \
    case KIND:                    \
        return (Row){{__VA_ARGS__}};
        FOR_CALLS(ROW_CASE, ROW_CASE) /* NOLINT(bugprone-branch-clone) */
    default:
        return (Row){0};
    }
}

const char *call_name(CallKind kind)
{
#define ROW_NAME(KIND, name, ...) #name,
    static const char *const names[CALL_COUNT] = {FOR_CALLS(ROW_NAME, ROW_NAME)};
    return names[kind];
}

const char *call_operand_name(CallKind kind, int operand)
{
    return row_of(&(Call){.kind = kind}).operands[operand].name;
}

bool call_is_collective(CallKind kind)
{
    return kind >= CALL_ALL_REDUCE && kind <= CALL_COLLECTIVE_WAIT;
}

bool call_may_overwrite(CallKind kind, int output, int input)
{
    return row_of(&(Call){.kind = kind}).operands[output].over & BIT(input);
}

Access call_access(const Call *call, int operand)
{
    if (!HAS(operand))
        return ACCESS_NONE;
    Operand use = row_of(call).operands[operand];
    if (use.writes)
        return use.reads ? ACCESS_UPDATE : ACCESS_WRITE;
    return use.reads ? ACCESS_READ : ACCESS_NONE;
}

DType call_precision(const Call *call)
{
    for (const Tensor *operand = call->operands; operand < call->operands + CALL_MAX_OPERANDS; operand++)
        if (operand->type == DTYPE_BF16 || operand->type == DTYPE_F16)
            return operand->type;
    return DTYPE_F32;
}

const Tensor *call_live(const Call *call)
{
    Row row = row_of(call);
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++)
        if (row.operands[operand].counts_live && HAS(operand))
            return &call->operands[operand];
    return NULL;
}

bool call_is_sparse_in(const Call *call, int operand)
{
    return HAS(operand) && row_of(call).operands[operand].sparse && call_live(call);
}

Call call_live_part(const Call *call)
{
    Call part = *call;
    const Tensor *live = call_live(call);
    for (int operand = 0; live && operand < CALL_MAX_OPERANDS; operand++)
        if (call_is_sparse_in(call, operand))
            part.operands[operand].shape.dims[0] = ((const int32_t *)live->data)[tensor_count(live) - 1];
    return part;
}
