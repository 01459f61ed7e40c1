/* Getting a call of an expression ready for its kernels. */
#ifndef TRAINER_CUDA_EXPRESSION_CUH
#define TRAINER_CUDA_EXPRESSION_CUH

#include "trainer/cuda/columns.cuh"
#include "trainer/cuda/expression_device.cuh"

extern "C" {
#include "trainer/calls/expression_lives.h"
#include "trainer/calls/expression_point.h"
}

/* The widest pack, of 8, 4 or 1 and no more than `most`, into which its rows divide. */
int expression_pack_width(const Call *call, int most);

/* These three are for packs of that width. */
Deal expression_deal(const Call *call, int width);
Program expression_program(const Call *call, int width);
size_t expression_partial_bytes(const Call *call, int width);

Grid grid_of(const Deal &deal);

/* Merges the partials in the scratch into the sum, if there is one. */
Status expression_close_sum(Backend *backend, const Job *job, const Deal &deal);

#endif
