/* Runs a portable kernel that is written for teams (calls/portable.h), with a warp for each item. */
#include "trainer/cuda/rows.cuh"

#include "base/random.h"

#undef PORTABLE
#define PORTABLE static DEVICE
#define TEAM_SIZE LANES
#define team_member lane
#define team_total warp_total

#include "trainer/calls/portable.h"

namespace
{

template <CallKind KIND> struct Filters {
    Call call;

    DEVICE void operator()(int64_t filter) const
    {
        KIND == CALL_FOLD_NORM ? fold_norm_item(&call, filter) : fold_norm_backward_item(&call, filter);
    }
};

} // namespace

Status gpu_fold_norm_by_warps(Backend *backend, const Job *job)
{
    int64_t filters = tensor_rows(&job->call.operands[FOLD_NORM_W]);
    return job->call.kind == CALL_FOLD_NORM
               ? launch_warps(backend, filters, Filters<CALL_FOLD_NORM>{job->call})
               : launch_warps(backend, filters, Filters<CALL_FOLD_NORM_BACKWARD>{job->call});
}
