/* A sparse convolution or its weight gradient, as both methods see it. */
#ifndef TRAINER_CUDA_SPARSE_CUH
#define TRAINER_CUDA_SPARSE_CUH

#include "trainer/cuda/columns.cuh"

#include "trainer/calls/points_maths.h"

struct Sparse {
    SparseFilter filter;
    const void *x;
    const int32_t *table;
    const int32_t *live; /* the count */
    void *y;             /* or dy */
    int64_t capacity;    /* of y */
    DType type;

    __host__ DEVICE int window() const
    {
        return filter.taps * filter.inputs;
    }
    __host__ DEVICE int64_t weights() const
    {
        return int64_t{filter.outputs} * window();
    }
};

inline Sparse sparse_of(const Call *call)
{
    static_assert(int{SPARSE_CONV_X} == SPARSE_WEIGHTS_X && int{SPARSE_CONV_TABLE} == SPARSE_WEIGHTS_TABLE,
                  "these have one place in both operations");
    const Tensor *x = &call->operands[SPARSE_CONV_X];
    const Tensor *y =
        &call->operands[call->kind == CALL_SPARSE_CONV ? int{SPARSE_CONV_Y} : SPARSE_WEIGHTS_DY];
    const Tensor *table = &call->operands[SPARSE_CONV_TABLE];
    int taps = tensor_present(table) ? static_cast<int>(tensor_channels(table)) : 1;
    return {{static_cast<int>(tensor_channels(x)), static_cast<int>(tensor_channels(y)), taps,
             call->params.sparse},
            x->data,
            static_cast<const int32_t *>(table->data),
            live_count(call),
            y->data,
            tensor_rows(y),
            y->type};
}

/* Ends a weight gradient whose parts are in `partials`, one after another. */
inline Status join_parts(Backend *backend, const Job *job, int64_t parts, const float *partials)
{
    return merge_slices(
        backend, parts, tensor_count(&job->call.operands[SPARSE_WEIGHTS_DW]), partials,
        StoreGradient{operand<float>(job, SPARSE_WEIGHTS_DW), job->call.params.sparse.accumulate});
}

#endif
