/* What a latent costs to code under a learned density, in fp32. */
#ifndef TRAINER_CALLS_DENSITY_H
#define TRAINER_CALLS_DENSITY_H

#include "trainer/calls/common.h"

/* A channel's distribution function F (Ballé et al., ICLR 2018) is the sigmoid of a network of widths 1, 3,
 * 3, 3, 1. A layer takes v to u = matrix v + bias, and a hidden one that to u + factor * tanh(u). Each of the
 * three tables has a row for each channel, which holds the layers in order. */
enum {
    DENSITY_WIDTH = 3,
    DENSITY_DEPTH = 3, /* hidden layers */
    DENSITY_MATRICES = (2 + (DENSITY_DEPTH - 1) * DENSITY_WIDTH) * DENSITY_WIDTH,
    DENSITY_FACTORS = DENSITY_DEPTH * DENSITY_WIDTH,
    DENSITY_BIASES = DENSITY_FACTORS + 1,
    DENSITY_TABLES = 3,
};

/* y = -log2(1e-6 + F(z + 1/2) - F(z - 1/2)). */
enum { DENSITY_BITS_Z, DENSITY_BITS_MATRICES, DENSITY_BITS_BIASES, DENSITY_BITS_FACTORS, DENSITY_BITS_Y };

/* Each row of z gets its own gradient of each table, as a row of [rows, the table's size]. */
enum {
    DENSITY_BACKWARD_DY,
    DENSITY_BACKWARD_Z,
    DENSITY_BACKWARD_MATRICES,
    DENSITY_BACKWARD_BIASES,
    DENSITY_BACKWARD_FACTORS,
    DENSITY_BACKWARD_DZ,
    DENSITY_BACKWARD_DMATRICES,
    DENSITY_BACKWARD_DBIASES,
    DENSITY_BACKWARD_DFACTORS,
};

/* clang-format off */
#define DENSITY_CALLS(ROW, PORTABLE_ROW)                                \
    PORTABLE_ROW(CALL_DENSITY_BITS, density_bits,                       \
        IN("z"), IN("matrices"), IN("biases"), IN("factors"), OUT("y")) \
    PORTABLE_ROW(CALL_DENSITY_BITS_BACKWARD, density_bits_backward,     \
        IN("dy"), IN("z"), IN("matrices"), IN("biases"), IN("factors"), \
        OUT("dz"), OUT("dmatrices"), OUT("dbiases"), OUT("dfactors"))
/* clang-format on */

#endif

#ifdef PORTABLE_KERNELS

#include "trainer/calls/density_maths.h"

/* One row of each of the three tables, which are neighbours among the operands. */
PORTABLE Density density_of(const Call *call, int matrices, int64_t row)
{
    Density tables = {operand_floats(call, matrices), operand_floats(call, matrices + 1),
                      operand_floats(call, matrices + 2)};
    return density_at(tables, row);
}

PORTABLE int64_t density_bits_items(const Call *call)
{
    return tensor_count(&call->operands[DENSITY_BITS_Z]);
}

PORTABLE void density_bits_item(const Call *call, int64_t item)
{
    int64_t channel = item % tensor_channels(&call->operands[DENSITY_BITS_Z]);
    operand_floats(call, DENSITY_BITS_Y)[item] = density_bits(
        density_of(call, DENSITY_BITS_MATRICES, channel), operand_floats(call, DENSITY_BITS_Z)[item]);
}

PORTABLE int64_t density_bits_backward_items(const Call *call)
{
    return tensor_count(&call->operands[DENSITY_BACKWARD_Z]);
}

PORTABLE void density_bits_backward_item(const Call *call, int64_t item)
{
    int64_t channel = item % tensor_channels(&call->operands[DENSITY_BACKWARD_Z]);
    float z = operand_floats(call, DENSITY_BACKWARD_Z)[item];
    float dy = operand_floats(call, DENSITY_BACKWARD_DY)[item];
    operand_floats(call, DENSITY_BACKWARD_DZ)[item] =
        density_bits_backward(density_of(call, DENSITY_BACKWARD_MATRICES, channel), z, dy,
                              density_of(call, DENSITY_BACKWARD_DMATRICES, item));
}

#endif
