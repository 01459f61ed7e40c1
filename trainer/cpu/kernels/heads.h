/* The matrices of attention's heads, which are numbered through all samples. */
#ifndef TRAINER_CPU_KERNELS_HEADS_H
#define TRAINER_CPU_KERNELS_HEADS_H

#include "trainer/calls/attention_maths.h"
#include "trainer/cpu/kernels/matrix.h"

static inline int64_t count_heads(const Call *call)
{
    return call->params.attention.samples * call->params.attention.heads;
}

/* Those of absent operands have no data. */
static inline void head_matrices(const Call *call, int64_t head, Matrix matrices[ATTENTION_OPERANDS])
{
    const AttentionParams *params = &call->params.attention;
    for (int i = 0; i < ATTENTION_OPERANDS; i++) {
        const HeadStrides *strides = &params->strides[i];
        matrices[i] = (Matrix){call->operands[i].data, call->operands[i].type, attention_rows(params, i),
                               attention_columns(params, i), strides->row};
        if (matrices[i].data)
            matrices[i].data = matrix_at(&matrices[i], 0,
                                         head_row_at(strides, head / params->heads, head % params->heads, 0));
    }
}

#endif
