/* Convolutions and matrix products by oneDNN. */
#ifndef TRAINER_CPU_LIBRARY_H
#define TRAINER_CPU_LIBRARY_H

#include "base/error.h"
#include "trainer/cpu/convolution.h"

typedef struct Library Library;
typedef struct LibraryPlan LibraryPlan;
typedef struct LibraryProduct LibraryProduct;

/* `bf16` says whether the processor has that arithmetic. */
Status library_open(bool bf16, Library **library);
void library_close(Library *library);
void library_version(char *text, size_t size);
/* Whether bf16 goes to Intel's matrix units, which are many times faster than vectors. */
bool library_has_amx(void);

/* A copy of a plan that a kernel of ours has made, which is kept and shared as oneDNN's are. */
void *library_keep(Library *library, const void *plan, size_t bytes);

/* A plan for x and y of the given types, which the library keeps and shares among equal requests. NULL if
 * oneDNN has only its reference loops, or a faulty kernel. A plan is for the present number of threads. */
LibraryPlan *library_plan(Library *library, const Convolution *conv, DType x_type, DType y_type);
size_t library_scratch_bytes(const LibraryPlan *plan);
/* Whether x and y must both be fp32. */
bool library_wants_fp32(const LibraryPlan *plan);
Status library_convolve(const LibraryPlan *plan, const ConvolutionData *data);

/* The same for a CALL_MATMUL in bf16, with its bias but without its activation. It does not accumulate. */
LibraryProduct *library_plan_product(Library *library, const Call *call);
size_t library_product_scratch_bytes(const LibraryProduct *product);
Status library_run_product(const LibraryProduct *product, const Call *call, void *scratch);

/* y [m, n] = a [m, k] times b [k, n], after the transposes. */
typedef struct {
    MatmulParams params;
    int64_t m;
    int64_t n;
    int64_t k;
    const float *a;
    const float *b;
    float *y;
} MatrixProduct;

/* The same product of the matrices that lie so many places further on. */
static inline MatrixProduct product_at(MatrixProduct first, int64_t index)
{
    first.a += index * first.m * first.k;
    first.b += index * first.k * first.n;
    first.y += index * first.m * first.n;
    return first;
}

/* Within a parallel task it keeps to the caller's thread. */
Status library_multiply(const MatrixProduct *product);

#endif
