/* How the kernels of an expression share out its points (calls/expression_point.h), and finish its sum.
 *
 * A block is some places by some addends. The grid is the places (x) by slices (y), which take turns at the
 * addends. With several slices, each leaves a partial total for every place, and a second launch merges
 * those. */
#ifndef TRAINER_CUDA_EXPRESSION_CUH
#define TRAINER_CUDA_EXPRESSION_CUH

#include "trainer/cuda/columns.cuh"

extern "C" {
#include "trainer/calls/expression_point.h"
}

struct Deal {
    /* Enough to fill any card. It is a constant so that the order of a sum is the same on all. */
    static constexpr int64_t BLOCKS = 1024;
    static constexpr int64_t LEAST_TURNS = 4;
    static constexpr int WARP = 32;

    ExpressionPoint extent;
    bool addends_adjoin; /* the last axis is closed, so neighbouring threads take neighbouring addends */
    unsigned places;     /* of a block; both are powers of two */
    unsigned addends;
    unsigned slices;

    Deal(const Call *call, ExpressionPoint all) : extent(all)
    {
        int rank = call->params.expression.space.rank;
        addends_adjoin = rank > 0 && expression_closes(call, rank - 1);
        addends = addends_adjoin ? covering(extent.addend / LEAST_TURNS, THREADS)
                                 : covering(extent.addend, THREADS / covering(extent.place, WARP));
        places = THREADS / addends;
        int64_t room = BLOCKS / std::max<int64_t>(divide_up(extent.place, places), 1);
        slices = std::max<int64_t>(std::min(room, extent.addend / (addends * LEAST_TURNS)), 1);
    }

    /* The least power of two that reaches `count`, or else `limit`. */
    static unsigned covering(int64_t count, unsigned limit)
    {
        unsigned power = 1;
        while (power < count && power < limit)
            power *= 2;
        return power;
    }

    Grid grid() const
    {
        return {dim3(static_cast<unsigned>(divide_up(extent.place, places)), slices),
                addends_adjoin ? dim3(addends, places) : dim3(places, addends)};
    }

    DEVICE unsigned addend_in_block() const
    {
        return addends_adjoin ? threadIdx.x : threadIdx.y;
    }

    /* This thread's first point. The others follow it at every `hop` addends. */
    DEVICE ExpressionPoint first() const
    {
        return {int64_t{blockIdx.x} * places + (addends_adjoin ? threadIdx.y : threadIdx.x),
                blockIdx.y * addends + addend_in_block()};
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

/* A Finish for merge_slices. */
struct CloseSum {
    Call call;

    DEVICE void operator()(int64_t place, float total) const
    {
        expression_close(&call, place, total);
    }
};

#endif
