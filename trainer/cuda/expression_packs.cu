/* Expressions in packs: a thread takes up to 8 neighbours along the last axis through each step together, so
 * that they share the cost of finding them and of reading the step. Indices have 32 bits. */
#include "trainer/cuda/expression.cuh"

namespace
{

/* A thread's part of the shared memory, in floats. Registers would not do: they cannot be indexed. */
constexpr int ROOM = 32;
/* Inputs whose loads are in flight together. */
constexpr int BATCH = 3;
constexpr int RESIDENT_BLOCKS = 4;

static_assert(ROOM >= EXPRESSION_TERMS, "single points always have room");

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

/* ---- Steps ---- */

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

template <int W>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    packs_kernel(const __grid_constant__ Program program, const __grid_constant__ Deal deal, float *partials)
{
    using Part = typename Slots<W>::Part;
    __shared__ Part room[ROOM / Part::WIDTH * THREADS];
    Slots<W> slots = {room + threadIdx.y * blockDim.x + threadIdx.x};
    auto place = static_cast<uint32_t>(deal.place());
    uint32_t addends = place < deal.all_places ? deal.all_addends : 0;
    Floats<W> totals = {};
    for (auto addend = static_cast<uint32_t>(deal.first_addend()); addend < addends; addend += deal.hop()) {
        evaluate(program, locate(program, program.rank, place, addend), slots);
        if (program.sum_slot != NO_TERM)
            totals = totals + slots.get(program.sum_slot);
    }
    if (program.sum_slot != NO_TERM)
        leave_totals(deal, totals, partials);
}

int pack_width(const Call *call)
{
    int slots = expression_lives(call, 0).slot_count;
    return expression_pack_width(call, call_precision(call) != DTYPE_F32 && slots * 8 <= ROOM ? 8
                                       : slots * 4 <= ROOM                                    ? 4
                                                                                              : 1);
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
    job->scratch_bytes = expression_partial_bytes(&job->call, pack_width(&job->call));
    return STATUS_OK;
}

Status gpu_expression_packs(Backend *backend, const Job *job)
{
    const Call *call = &job->call;
    int width = pack_width(call);
    Deal deal = expression_deal(call, width);
    auto kernel = width == 8 ? packs_kernel<8> : width == 4 ? packs_kernel<4> : packs_kernel<1>;
    TRY(launch(backend, kernel, grid_of(deal), expression_program(call, width), deal,
               static_cast<float *>(job->scratch)));
    return expression_close_sum(backend, job, deal);
}
