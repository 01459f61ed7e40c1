/* The kernel of an expression that is compiled for itself. What is known then is put over the program's own
 * values as constants, so that its branches go and its slots become registers. */
#ifndef TRAINER_CUDA_EXPRESSION_COMPILED_CUH
#define TRAINER_CUDA_EXPRESSION_COMPILED_CUH

#include "trainer/cuda/expression_device.cuh"

DEVICE Port known_port(Port port, int type, bool packed, int slot)
{
    return {port.data, static_cast<DType>(type), port.offset, port.hop, packed, slot};
}

template <int ELEMENT, int FORMULA, int W> DEVICE Floats<W> known_step(const Arguments<W> &in)
{
    return apply_formula<static_cast<Element>(ELEMENT), static_cast<Formula>(FORMULA)>(in);
}

/* steps(slots) does the arithmetic of one pack. A thread that sums has the loads of two in flight. */
template <int W, int RANK, int SUM_SLOT, typename Steps>
DEVICE void run_compiled(const Program &program, const Port (&ports)[PORTS], const Deal &deal,
                         float *partials, Steps steps)
{
    constexpr int DEPTH = SUM_SLOT == NO_TERM ? 1 : 2;
    auto place = static_cast<uint32_t>(deal.place());
    uint32_t addends = place >= deal.all_places ? 0 : SUM_SLOT == NO_TERM ? 1 : deal.all_addends;
    Floats<W> totals = {};
    for (uint32_t first = deal.first_addend(); first < addends; first += DEPTH * deal.hop()) {
        Indices at[DEPTH];
        Fetched<W> fetched[DEPTH][EXPRESSION_INPUTS] = {};
        EACH (turn, DEPTH) {
            at[turn] = locate(program, RANK, place, first + turn * deal.hop());
            EACH (i, EXPRESSION_INPUTS)
                if (first + turn * deal.hop() < addends)
                    fetched[turn][i] = start_input<W>(ports[i], at[turn].of[i]);
        }
        EACH (turn, DEPTH) {
            if (first + turn * deal.hop() >= addends)
                break;
            Floats<W> slots[EXPRESSION_TERMS];
            EACH (i, EXPRESSION_INPUTS)
                if (ports[i].type != DTYPE_NONE)
                    slots[ports[i].slot] = finish_input<W>(ports[i], at[turn].of[i], fetched[turn][i]);
            steps(slots);
            EACH (i, EXPRESSION_OUTPUTS) {
                const Port &output = ports[EXPRESSION_OUTPUT + i];
                if (output.type != DTYPE_NONE)
                    store_output(output, at[turn].of[EXPRESSION_OUTPUT + i], slots[output.slot]);
            }
            if constexpr (SUM_SLOT != NO_TERM)
                totals = totals + slots[SUM_SLOT];
        }
        if (SUM_SLOT == NO_TERM)
            return;
    }
    if (SUM_SLOT != NO_TERM)
        leave_totals(deal, totals, partials);
}

#endif
