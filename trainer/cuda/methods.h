/* The operations that the GPU can carry out in more than one way, and those ways.
 *
 * The plain method of each is simple, takes every call, and is checked against the CPU before a run uses it.
 * The others are only candidates: each card checks them against the plain one, and times them (tuner.h). */
#ifndef TRAINER_CUDA_METHODS_H
#define TRAINER_CUDA_METHODS_H

#include "trainer/cuda/graphs.h"
#include "trainer/cuda/kernels.h"

enum { MAX_METHODS = 13 };

/* Exactly one of `form` and `kernel.run` is set. */
typedef struct {
    const char *name;
    Kernel kernel;
    GpuTakes *takes; /* NULL: every call */
    GpuTakes *suits; /* of those, the ones that are worth a trial; NULL: all */
    bool finishes;   /* a convolution, with no need of gpu_finish_conv */

    /* For cuDNN: a convolution in this form, or else the graph whose engine the kernel runs. */
    const ConvForm *form;
    void (*graph)(const Call *call, OperationGraph *graph);
    int engines;  /* how many to try */
    int compiled; /* how many to consider that take seconds to build */
} Method;

/* The plain one first, and after the last one without a name. */
const Method *methods_of(CallKind kind);
const Kernel *method_kernel(const Method *method);
void method_graph(const Method *method, const Call *call, OperationGraph *graph);
bool method_takes(const Gpu *gpu, const Method *method, const Call *call);

/* Whether it takes the call, could be the fastest, and is not ruled out by PLAIN_VARIABLE or
 * CUDA_METHODS_VARIABLE. */
bool method_offered(const Gpu *gpu, const Method *method, const Call *call);

const char *gpu_fast_method(CallKind kind, int index);

#endif
