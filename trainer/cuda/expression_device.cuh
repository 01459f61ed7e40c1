/* What the kernels of an expression have in common: how they share out its points
 * (calls/expression_point.h), and how those that work in packs find, read and store theirs. */
#ifndef TRAINER_CUDA_EXPRESSION_DEVICE_CUH
#define TRAINER_CUDA_EXPRESSION_DEVICE_CUH

#include "trainer/cuda/pack.cuh"

extern "C" {
#include "trainer/calls/elements.h"
#include "trainer/calls/expression.h"
}

/* A block is some places by some addends. The grid is the places (x) by slices (y), which take turns at the
 * addends. With several slices, each leaves a partial total for every place, and a second launch merges
 * those.
 *
 * A pack is several addends of one place if those adjoin, and otherwise several places. It counts as one. */
struct Deal {
    int64_t all_places;
    int64_t all_addends;
    bool addends_adjoin; /* the last axis is closed, so neighbouring threads take neighbouring addends */
    unsigned places;     /* of a block; both are powers of two */
    unsigned addends;
    unsigned slices;

    DEVICE unsigned addend_in_block() const
    {
        return addends_adjoin ? threadIdx.x : threadIdx.y;
    }

    DEVICE int64_t place() const
    {
        return int64_t{blockIdx.x} * places + (addends_adjoin ? threadIdx.y : threadIdx.x);
    }

    /* This thread's others follow it at every `hop`. */
    DEVICE unsigned first_addend() const
    {
        return blockIdx.y * addends + addend_in_block();
    }

    DEVICE unsigned hop() const
    {
        return slices * addends;
    }

    /* Gives a place's first thread the total of all its threads in the block. Every thread must call it. */
    template <typename Total> DEVICE Total gather(Total own) const
    {
        __shared__ Total totals[THREADS];
        unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
        for (unsigned reach = addends / 2; reach > 0; reach /= 2) {
            if (addend_in_block() >= reach && addend_in_block() < 2 * reach)
                totals[thread] = own;
            __syncthreads();
            if (addend_in_block() < reach)
                own = own + totals[thread + reach * (addends_adjoin ? 1 : places)];
        }
        return own;
    }
};

template <int W> DEVICE void leave_totals(const Deal &deal, Floats<W> totals, float *partials)
{
    totals = deal.gather(totals);
    if (deal.place() >= deal.all_places || deal.addend_in_block() > 0)
        return;
    int64_t index = blockIdx.y * deal.all_places + deal.place();
    if (deal.addends_adjoin) {
        EACH (i, W - 1)
            totals[0] += totals[i + 1];
        partials[index] = totals[0];
    } else {
        store<Pack<DTYPE_F32, W>>(partials, index * W, totals);
    }
}

/* ---- The program. Its indices have 32 bits. ---- */

constexpr int PORTS = EXPRESSION_SUM;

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

struct Indices {
    uint32_t of[PORTS];
};

/* As expression_locate. */
DEVICE Indices locate(const Program &program, int rank, uint32_t place, uint32_t addend)
{
    Indices at;
    EACH (port, PORTS)
        at.of[port] = program.ports[port].offset;
    for (int i = rank - 1; i >= 0; i--) {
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

/* ---- Inputs and outputs ---- */

/* Registers for a pack of any type, as it comes from memory. */
template <int W> using Fetched = Pack<DTYPE_F32, W>;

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
        return unpack_as<T>(fetched);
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

#endif
