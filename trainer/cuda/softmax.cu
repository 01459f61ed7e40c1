/* The softmax, with a warp to a row. */
#include "trainer/cuda/rows.cuh"

#include "trainer/calls/elementary.h"

namespace
{

struct Softmax {
    Elements x;
    Elements y;
    int64_t width;

    DEVICE void operator()(int64_t row) const
    {
        int64_t first = row * width;
        float greatest = -INFINITY;
        FOR_OWN (column, width, 1)
            greatest = fmaxf(greatest, x.get(first + column));
        greatest = warp_greatest(greatest);
        float total = 0;
        FOR_OWN (column, width, 1)
            total += exponential(x.get(first + column) - greatest);
        total = warp_total(total);
        FOR_OWN (column, width, 1)
            y.set(first + column, exponential(x.get(first + column) - greatest) / total);
    }
};

} // namespace

Status gpu_warp_softmax(Backend *backend, const Job *job)
{
    const Tensor *x = &job->call.operands[SOFTMAX_X];
    return launch_warps(
        backend, tensor_rows(x),
        Softmax{elements_of(job, SOFTMAX_X), elements_of(job, SOFTMAX_Y), tensor_channels(x)});
}
