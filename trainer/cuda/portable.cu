/* Runs the kernels that are written for both backends, with a thread for each item. */
#include "trainer/cuda/launch.cuh"

#include "trainer/calls/portable.h"

namespace
{

template <CallKind KIND> struct Items;

#define ITEMS(KIND, name, ...)                                   \
    template <> struct Items<KIND> {                             \
        Call call;                                               \
                                                                 \
        template <typename P> DEVICE void at(int64_t item) const \
        {                                                        \
            name##_item(&call, item);                            \
        }                                                        \
    };
FOR_PORTABLE_CALLS(ITEMS)

} // namespace

Status gpu_portable(Backend *backend, const Job *job)
{
    switch (job->call.kind) {
#define CASE(KIND, name, ...) \
    case KIND:                \
        return launch_singly(backend, name##_items(&job->call), Items<KIND>{job->call});
        FOR_PORTABLE_CALLS(CASE)
    default:
        return FAIL(STATUS_FAILED, "the GPU has no kernel for this call");
    }
}
