/* Random numbers from 0 to 1, which depend on nothing but the sample and a salt. */
#ifndef TRAINER_CALLS_UNIFORM_H
#define TRAINER_CALLS_UNIFORM_H

#include "trainer/calls/common.h"

/* y[n, i] = random_unit(random_at(random_at(keys[n], salt), i)), for keys i64 [N] and y fp32 [N, ...]. i
 * counts the elements within a sample. */
enum { UNIFORM_KEYS, UNIFORM_Y };

#define UNIFORM_PARAMS uint32_t salt;
#define UNIFORM_CALLS(ROW, PORTABLE_ROW) PORTABLE_ROW(CALL_UNIFORM, uniform, IN("keys"), OUT("y"))

#endif

#ifdef PORTABLE_KERNELS

#include "base/random.h"

PORTABLE int64_t uniform_items(const Call *call)
{
    return tensor_count(&call->operands[UNIFORM_Y]);
}

PORTABLE void uniform_item(const Call *call, int64_t item)
{
    const Tensor *keys = &call->operands[UNIFORM_KEYS];
    int64_t sample_size = uniform_items(call) / keys->shape.dims[0];
    uint64_t key = random_at(((const uint64_t *)keys->data)[item / sample_size], call->params.salt);
    operand_floats(call, UNIFORM_Y)[item] = random_unit(random_at(key, (uint64_t)(item % sample_size)));
}

#endif
