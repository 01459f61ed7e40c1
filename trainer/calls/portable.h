/* The kernels that are written once for both backends.
 *
 * The header of a PORTABLE_ROW ends with two functions, under #ifdef PORTABLE_KERNELS:
 *
 *     int64_t NAME_items(const Call *call)             how many pieces of work there are
 *     void NAME_item(const Call *call, int64_t item)   does one of them
 *
 * Items run in any order and at the same time, on the CPU's threads or as one thread each on a GPU. So none
 * may touch what another writes. */
#ifndef TRAINER_CALLS_PORTABLE_H
#define TRAINER_CALLS_PORTABLE_H

#include "trainer/calls/calls.h"

/* NULL if the operand is absent. */
PORTABLE float *operand_floats(const Call *call, int operand)
{
    return (float *)call->operands[operand].data;
}

/* These two take fp32 or T. */
PORTABLE float operand_load(const Call *call, int operand, int64_t index)
{
    const Tensor *tensor = &call->operands[operand];
    if (tensor->type == DTYPE_F32)
        return operand_floats(call, operand)[index];
    uint16_t bits = ((const uint16_t *)tensor->data)[index];
    return tensor->type == DTYPE_BF16 ? float_from_bf16(bits) : float_from_f16(bits);
}

PORTABLE void operand_store(const Call *call, int operand, int64_t index, float value)
{
    const Tensor *tensor = &call->operands[operand];
    if (tensor->type == DTYPE_F32)
        operand_floats(call, operand)[index] = value;
    else
        ((uint16_t *)tensor->data)[index] =
            tensor->type == DTYPE_BF16 ? float_to_bf16(value) : float_to_f16(value);
}

/* A kernel may be written for a team, whose members share each item's loops, and all learn the total of what
 * they bring. A team is one thread, unless whoever includes this has larger ones. */
#ifndef TEAM_SIZE
#define TEAM_SIZE 1
#define team_member() 0
#define team_total(own) (own)
#endif

/* The families are read a second time, now that there is a Call for their kernels to take. */
#define PORTABLE_KERNELS
#include "trainer/calls/families.h"
#undef PORTABLE_KERNELS

#define NOT_PORTABLE(...)
#define FOR_PORTABLE_CALLS(ROW) FOR_CALLS(NOT_PORTABLE, ROW)

#endif
