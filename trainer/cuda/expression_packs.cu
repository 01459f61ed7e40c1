/* Expressions in packs: a thread takes up to 8 neighbours along the last axis through each step together, so
 * that they share the cost of finding them and of reading the step. Indices have 32 bits. */
#include "trainer/cuda/expression.cuh"

extern "C" {
#include "trainer/calls/expression_lives.h"
}

namespace
{

/* A thread's part of the shared memory, in floats. Registers would not do: they cannot be indexed. */
constexpr int ROOM = 32;
/* Inputs whose loads are in flight together. */
constexpr int BATCH = 3;
constexpr int RESIDENT_BLOCKS = 4;
constexpr int PORTS = EXPRESSION_SUM;

static_assert(ROOM >= EXPRESSION_TERMS, "single points always have room");

/* ---- The program ---- */

/* Divides numbers below 2^31 with a multiplication and a shift. */
struct Divisor {
    uint32_t value;
    uint32_t multiplier;
    uint32_t shift;

    static Divisor of(int64_t value)
    {
        uint32_t shift = 0;
        while (int64_t{1} << shift < value)
            shift++;
        return {static_cast<uint32_t>(value),
                static_cast<uint32_t>((((int64_t{1} << shift) - value) << 32) / value + 1), shift};
    }

    DEVICE uint32_t quotient(uint32_t number) const
    {
        return (static_cast<uint32_t>(uint64_t{number} * multiplier >> 32) + number) >> shift;
    }
};

/* The last axis counts packs. */
struct Axis {
    Divisor extent;
    bool closed;
    uint32_t strides[PORTS];
};

/* An input or an output. */
struct Port {
    void *data;
    DType type; /* none if it is not used */
    uint32_t offset;
    uint32_t hop; /* between the points of a pack */
    bool packed;  /* those are one aligned access */
    int slot;
};

struct Program {
    int rank;
    Axis axes[SHAPE_MAX_RANK];
    Port ports[PORTS];
    int step_count;
    ExpressionStep steps[EXPRESSION_STEPS]; /* their arguments are slots */
    uint8_t step_slots[EXPRESSION_STEPS];
    int sum_slot; /* or NO_TERM */
};

int pack_width(const Call *call)
{
    const Shape *space = &call->params.expression.space;
    int64_t row = space->rank > 0 ? space->dims[space->rank - 1] : 1;
    int slots = expression_lives(call, 0).slot_count;
    for (int width = call_precision(call) == DTYPE_F32 ? 4 : 8; width >= 4; width /= 2)
        if (row % width == 0 && slots * width <= ROOM)
            return width;
    return 1;
}

Port port_of(const Call *call, int operand, int slot, int width)
{
    const Tensor *tensor = &call->operands[operand];
    const Indexer *indexer = &call->params.expression.indexers[operand];
    int last = call->params.expression.space.rank - 1;
    int64_t hop = width > 1 ? indexer->strides[last] : 1;
    bool packed = hop == 1 && indexer->offset % width == 0 && tensor->type != DTYPE_U8;
    for (int axis = 0; axis < last; axis++)
        packed = packed && indexer->strides[axis] % width == 0;
    return {tensor->data, tensor->type, static_cast<uint32_t>(indexer->offset), static_cast<uint32_t>(hop),
            packed,       slot};
}

void add_steps(const ExpressionParams *params, const TermLives &lives, Program *program)
{
    for (int i = 0; i < params->step_count; i++) {
        if (lives.last_readers[EXPRESSION_INPUTS + i] == NEVER_READ)
            continue;
        ExpressionStep step = params->steps[i];
        for (uint8_t &argument : step.arguments)
            argument = argument == NO_TERM || step.element == STEP_CONSTANT ? uint8_t{NO_TERM}
                                                                            : lives.slots[argument];
        program->steps[program->step_count] = step;
        program->step_slots[program->step_count++] = lives.slots[EXPRESSION_INPUTS + i];
    }
}

Program program_of(const Call *call, int width)
{
    const ExpressionParams *params = &call->params.expression;
    TermLives lives = expression_lives(call, 0);
    Program program = {};
    program.rank = params->space.rank;
    for (int axis = 0; axis < program.rank; axis++) {
        int points = axis == program.rank - 1 ? width : 1;
        program.axes[axis].extent = Divisor::of(params->space.dims[axis] / points);
        program.axes[axis].closed = expression_closes(call, axis);
        for (int port = 0; port < PORTS; port++)
            program.axes[axis].strides[port] = params->indexers[port].strides[axis] * points;
    }
    for (int input = 0; input < EXPRESSION_INPUTS; input++)
        if (lives.last_readers[input] != NEVER_READ)
            program.ports[input] = port_of(call, input, lives.slots[input], width);
    add_steps(params, lives, &program);
    auto result_slot = [&](int output) {
        return int{lives.slots[params->results[output - EXPRESSION_OUTPUT]]};
    };
    for (int output = EXPRESSION_OUTPUT; output < EXPRESSION_SUM; output++)
        if (tensor_present(&call->operands[output]))
            program.ports[output] = port_of(call, output, result_slot(output), width);
    program.sum_slot =
        tensor_present(&call->operands[EXPRESSION_SUM]) ? result_slot(EXPRESSION_SUM) : int{NO_TERM};
    return program;
}

/* ---- A thread's terms ---- */

/* A slot is one or two parts, each of which is one access. Threads interleave theirs, so no banks conflict.
 */
template <int W> struct Slots {
    using Part = Pack<DTYPE_F32, (W < 4 ? W : 4)>;
    static constexpr int PARTS = W / Part::WIDTH;

    Part *own;

    DEVICE Values<Part> get_part(int slot, int part) const
    {
        return slot == NO_TERM ? Values<Part>{} : load<Part>(own + (slot * PARTS + part) * THREADS, 0);
    }

    DEVICE void set_part(int slot, int part, const Values<Part> &values) const
    {
        store<Part>(own + (slot * PARTS + part) * THREADS, 0, values);
    }

    DEVICE Floats<W> get(int slot) const
    {
        Floats<W> values;
        EACH (part, PARTS) {
            Values<Part> some = get_part(slot, part);
            EACH (i, Part::WIDTH)
                values[part * Part::WIDTH + i] = some[i];
        }
        return values;
    }

    DEVICE void set(int slot, const Floats<W> &values) const
    {
        EACH (part, PARTS) {
            Values<Part> some;
            EACH (i, Part::WIDTH)
                some[i] = values[part * Part::WIDTH + i];
            set_part(slot, part, some);
        }
    }
};

/* ---- Inputs and outputs ---- */

/* Registers for a pack of any type, as it comes from memory. */
template <int W> using Fetched = Pack<DTYPE_F32, W>;

template <typename To, typename From> DEVICE To with_words_of(const From &from)
{
    To to = {};
    EACH (i, ((To::BYTES < From::BYTES ? To::BYTES : From::BYTES) + 3) / 4)
        to.words[i] = static_cast<typename To::Word>(from.words[i]);
    return to;
}

template <int W> DEVICE Fetched<W> start_input(const Port &port, uint32_t at)
{
    if (!port.packed)
        return {};
    if (port.type == DTYPE_F32)
        return fetch<Fetched<W>>(port.data, at);
    return with_words_of<Fetched<W>>(fetch<Pack<DTYPE_BF16, W>>(port.data, at));
}

template <DType T, int W>
DEVICE Floats<W> finish_input_as(const Port &port, uint32_t at, const Fetched<W> &fetched)
{
    if (port.packed)
        return unpack(with_words_of<Pack<T, W>>(fetched));
    if (port.hop == 0)
        return repeat<W>(load<Pack<T, 1>>(port.data, at)[0]);
    Floats<W> values;
    EACH (i, W)
        values[i] = load<Pack<T, 1>>(port.data, at + i * port.hop)[0];
    return values;
}

template <int W> DEVICE Floats<W> finish_input(const Port &port, uint32_t at, const Fetched<W> &fetched)
{
    if (port.type == DTYPE_F32)
        return finish_input_as<DTYPE_F32, W>(port, at, fetched);
    if (port.type == DTYPE_BF16)
        return finish_input_as<DTYPE_BF16, W>(port, at, fetched);
    if (port.type == DTYPE_F16)
        return finish_input_as<DTYPE_F16, W>(port, at, fetched);
    Floats<W> values;
    EACH (i, W)
        values[i] = static_cast<const uint8_t *>(port.data)[at + i * port.hop];
    return values;
}

template <DType T, int W> DEVICE void store_output_as(const Port &port, uint32_t at, const Floats<W> &values)
{
    if (port.packed) {
        store<Pack<T, W>>(port.data, at, values);
        return;
    }
    EACH (i, W)
        store<Pack<T, 1>>(port.data, at + i * port.hop, {{values[i]}});
}

template <int W> DEVICE void store_output(const Port &port, uint32_t at, const Floats<W> &values)
{
    if (port.type == DTYPE_F32)
        store_output_as<DTYPE_F32>(port, at, values);
    else if (port.type == DTYPE_BF16)
        store_output_as<DTYPE_BF16>(port, at, values);
    else
        store_output_as<DTYPE_F16>(port, at, values);
}

/* ---- Steps ---- */

template <int N> struct Arguments {
    Floats<N> a, b, y, dy;
};

template <Element E, Formula F, int N> DEVICE Floats<N> apply_formula(const Arguments<N> &in)
{
    Floats<N> values;
    EACH (i, N)
        values[i] = element_apply(E, F, in.a[i], in.b[i], in.y[i], in.dy[i]);
    return values;
}

/* One branch serves all the values. */
template <int N> DEVICE Floats<N> apply_step(const ExpressionStep &step, const Arguments<N> &in)
{
    switch (step.element * FORMULA_COUNT + step.formula) {
#define CASE(ELEMENT, FORMULA)             \
    case ELEMENT *FORMULA_COUNT + FORMULA: \
        return apply_formula<ELEMENT, FORMULA>(in);
#define CASES(NAME, ...) \
    CASE(ELEMENT_##NAME, FORMULA_Y) CASE(ELEMENT_##NAME, FORMULA_DA) CASE(ELEMENT_##NAME, FORMULA_DB)
        FOR_ELEMENTS(CASES)
#undef CASES
#undef CASE
    default:
        return repeat<N>(step.constant);
    }
}

/* Part by part, which halves the registers and the code that a pack of 8 would take. */
template <int W> DEVICE void take_steps(const Program &program, Slots<W> slots)
{
    constexpr int PARTS = Slots<W>::PARTS;
    for (int turn = 0; turn < program.step_count * PARTS; turn++) {
        const ExpressionStep &step = program.steps[turn / PARTS];
        int part = turn % PARTS;
        Arguments<W / PARTS> in = {slots.get_part(step.arguments[ARGUMENT_A], part),
                                   slots.get_part(step.arguments[ARGUMENT_B], part),
                                   slots.get_part(step.arguments[ARGUMENT_Y], part),
                                   slots.get_part(step.arguments[ARGUMENT_DY], part)};
        slots.set_part(program.step_slots[turn / PARTS], part, apply_step(step, in));
    }
}

/* ---- The kernel ---- */

struct Indices {
    uint32_t of[PORTS];
};

/* As expression_locate. */
DEVICE Indices locate(const Program &program, uint32_t place, uint32_t addend)
{
    Indices at;
    EACH (port, PORTS)
        at.of[port] = program.ports[port].offset;
    for (int i = program.rank - 1; i >= 0; i--) {
        const Axis &axis = program.axes[i];
        uint32_t number = axis.closed ? addend : place;
        uint32_t rest = axis.extent.quotient(number);
        EACH (port, PORTS)
            at.of[port] += (number - rest * axis.extent.value) * axis.strides[port];
        addend = axis.closed ? rest : addend;
        place = axis.closed ? place : rest;
    }
    return at;
}

template <int W> DEVICE void evaluate(const Program &program, const Indices &at, Slots<W> slots)
{
    EACH (batch, EXPRESSION_INPUTS / BATCH) {
        const Port *inputs = program.ports + batch * BATCH;
        Fetched<W> fetched[BATCH];
        EACH (i, BATCH)
            fetched[i] = start_input<W>(inputs[i], at.of[batch * BATCH + i]);
        EACH (i, BATCH)
            if (inputs[i].type != DTYPE_NONE)
                slots.set(inputs[i].slot, finish_input<W>(inputs[i], at.of[batch * BATCH + i], fetched[i]));
    }
    take_steps(program, slots);
    EACH (i, EXPRESSION_OUTPUTS) {
        const Port &output = program.ports[EXPRESSION_OUTPUT + i];
        if (output.type != DTYPE_NONE)
            store_output(output, at.of[EXPRESSION_OUTPUT + i], slots.get(output.slot));
    }
}

/* The deal is of packs. Those are W addends of one place if the last axis is closed, and otherwise W places.
 */
template <int W>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    packs_kernel(const __grid_constant__ Program program, const __grid_constant__ Deal deal, float *partials)
{
    using Part = typename Slots<W>::Part;
    __shared__ Part room[ROOM / Part::WIDTH * THREADS];
    Slots<W> slots = {room + threadIdx.y * blockDim.x + threadIdx.x};
    auto place = static_cast<uint32_t>(deal.first().place);
    uint32_t addends = place < deal.extent.place ? deal.extent.addend : 0;
    Floats<W> totals = {};
    for (auto addend = static_cast<uint32_t>(deal.first().addend); addend < addends; addend += deal.hop()) {
        evaluate(program, locate(program, place, addend), slots);
        if (program.sum_slot != NO_TERM)
            totals = totals + slots.get(program.sum_slot);
    }
    if (program.sum_slot == NO_TERM)
        return;

    totals = deal.gather(totals);
    if (addends == 0 || deal.addend_in_block() > 0)
        return;
    int64_t index = blockIdx.y * deal.extent.place + place;
    if (deal.addends_adjoin) {
        EACH (i, W - 1)
            totals[0] += totals[i + 1];
        partials[index] = totals[0];
    } else {
        store<Fetched<W>>(partials, index * W, totals);
    }
}

Deal deal_packs(const Call *call, int width)
{
    int rank = call->params.expression.space.rank;
    ExpressionPoint extent = expression_extent(call);
    (rank > 0 && expression_closes(call, rank - 1) ? extent.addend : extent.place) /= width;
    return {call, extent};
}

} // namespace

bool gpu_expression_packs_takes(const Gpu *, const Call *call)
{
    int64_t points = shape_count(call->params.expression.space);
    int64_t largest = points;
    for (const Tensor &tensor : call->operands)
        largest = std::max(largest, tensor_count(&tensor));
    return points > 0 && largest <= INT32_MAX;
}

/* With fewer points, the launch is all that either method costs. */
bool gpu_expression_packs_suits(const Gpu *, const Call *call)
{
    return shape_count(call->params.expression.space) >= 1 << 16;
}

Status gpu_expression_packs_prepare(Backend *, Job *job)
{
    const Call *call = &job->call;
    if (tensor_present(&call->operands[EXPRESSION_SUM]))
        job->scratch_bytes =
            deal_packs(call, pack_width(call)).slices * expression_extent(call).place * sizeof(float);
    return STATUS_OK;
}

Status gpu_expression_packs(Backend *backend, const Job *job)
{
    const Call *call = &job->call;
    int width = pack_width(call);
    Deal deal = deal_packs(call, width);
    auto *partials = static_cast<float *>(job->scratch);
    auto kernel = width == 8 ? packs_kernel<8> : width == 4 ? packs_kernel<4> : packs_kernel<1>;
    TRY(launch(backend, kernel, deal.grid(), program_of(call, width), deal, partials));
    if (!tensor_present(&call->operands[EXPRESSION_SUM]))
        return STATUS_OK;
    return merge_slices(backend, deal.slices, expression_extent(call).place, partials, CloseSum{*call});
}
