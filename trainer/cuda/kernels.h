/* The functions of the CUDA backend's tables of kernels and of methods. All queue their work on the compute
 * stream. */
#ifndef TRAINER_CUDA_KERNELS_H
#define TRAINER_CUDA_KERNELS_H

#include "trainer/cuda/gpu.h"
#include "trainer/cuda/problem.h"

typedef Status GpuPrepare(Backend *backend, Job *job);
typedef Status GpuRun(Backend *backend, const Job *job);
typedef bool GpuTakes(const Gpu *gpu, const Call *call);

/* choices.c, for the operations that have several methods */
GpuPrepare gpu_choose;
GpuRun gpu_run_chosen;

/* portable.cu */
GpuRun gpu_portable;

/* copy.cu. The last stores x, of `type` and shaped like y, in y (fp32), or adds it. */
GpuRun gpu_fill, gpu_copy, gpu_copy_finite;
Status gpu_widen(Backend *backend, const void *x, DType type, const Tensor *y, bool accumulate);

/* expression.cu, expression_packs.cu and expression_compiled.cu */
GpuTakes gpu_expression_packs_takes, gpu_expression_packs_suits;
GpuTakes gpu_compiled_expression_takes, gpu_compiled_expression_suits;
GpuPrepare gpu_expression_prepare, gpu_expression_packs_prepare, gpu_compiled_expression_prepare;
GpuRun gpu_expression, gpu_expression_packs, gpu_compiled_expression;

/* input.cu */
GpuRun gpu_normalize_input;

/* conv.c, direct.cu, depthwise.cu, depthwise_strips.cu and pointwise.cu. Each method serves all three
 * directions, if it takes the call. */
GpuTakes gpu_cudnn_tail_takes, gpu_conv_product_takes, gpu_depthwise_gather_takes, gpu_depthwise_slide_takes;
GpuTakes gpu_depthwise_strips_takes, gpu_patches_takes, gpu_pointwise_takes;
GpuPrepare gpu_cudnn_prepare, gpu_direct_prepare, gpu_depthwise_gather_prepare, gpu_depthwise_slide_prepare;
GpuPrepare gpu_cudnn_tail_prepare, gpu_depthwise_strips_prepare, gpu_patches_prepare, gpu_pointwise_prepare;
GpuRun gpu_cudnn, gpu_conv_product, gpu_direct, gpu_depthwise_gather, gpu_depthwise_slide;
GpuRun gpu_cudnn_tail, gpu_depthwise_strips, gpu_patches, gpu_pointwise;

/* A convolution as one matrix product. `rows` stands in for x, and holds the window of each pixel of y. */
Status gpu_multiply_rows(Backend *backend, const Call *call, void *rows);

/* tail.cu: all of a convolution but its sums, and y = activation(y + bias?). The scratch only grows. */
GpuPrepare gpu_finish_conv_prepare;
GpuRun gpu_finish_conv;
Status gpu_finish_product(Backend *backend, const Tensor *y, const float *bias, Activation activation);

/* fold.cu. What is folded is of `type`, and what it is unfolded into of that or fp32. */
Status gpu_fold(Backend *backend, const Folding *folding, const Tensor *plain, void *folded);
Status gpu_unfold(Backend *backend, const Folding *folding, const void *folded, DType type,
                  const Tensor *plain, bool accumulate);

/* matmul.c. The last is the bare product of a CALL_MATMUL, without its bias and activation. */
GpuTakes gpu_epilogue_takes;
GpuPrepare gpu_epilogue_prepare;
GpuRun gpu_product, gpu_product_tf32, gpu_epilogue;
Status gpu_multiply(Backend *backend, const Call *call, bool tf32);

/* attention.cu, attention_tiles.cu and fused_attention.c, each for both directions, and softmax.cu */
GpuTakes gpu_tiled_attention_takes, gpu_fused_attention_takes;
GpuPrepare gpu_attention_prepare, gpu_tiled_attention_prepare, gpu_fused_attention_prepare;
GpuRun gpu_attention, gpu_attention_tf32, gpu_tiled_attention, gpu_fused_attention, gpu_warp_softmax;

/* layer_norm.cu and layer_norm_registers.cu */
GpuTakes gpu_held_layer_norm_takes;
GpuPrepare gpu_layer_norm_backward_prepare, gpu_held_layer_norm_backward_prepare;
GpuRun gpu_layer_norm, gpu_layer_norm_backward, gpu_held_layer_norm, gpu_held_layer_norm_backward;

/* norm.cu, norm_backward.cu and teams.cu */
GpuTakes gpu_norm_at_once_takes;
GpuPrepare gpu_norm_moments_prepare, gpu_norm_backward_sums_prepare;
GpuRun gpu_norm_moments, gpu_norm_moments_at_once, gpu_norm_coefficients, gpu_norm_apply;
GpuRun gpu_norm_backward_sums, gpu_norm_backward_sums_at_once, gpu_norm_backward_apply;
GpuRun gpu_fold_norm_by_warps;

/* pool.cu, and pool_halving.cu and resize.cu for both directions */
GpuTakes gpu_halving_pool_takes;
GpuPrepare gpu_tabled_resize_prepare;
GpuRun gpu_max_pool, gpu_max_pool_backward, gpu_halving_pool, gpu_resize, gpu_tabled_resize;

/* loss.cu and mask_loss.cu */
GpuPrepare gpu_two_way_loss_prepare, gpu_mask_loss_prepare, gpu_radix_mask_loss_prepare;
GpuRun gpu_softmax_loss, gpu_two_way_loss, gpu_mask_loss, gpu_radix_mask_loss;

/* optimizer.cu */
GpuPrepare gpu_sum_squares_prepare;
GpuRun gpu_sum_squares, gpu_step_control, gpu_optimize;

/* sparse.cu and pairs.cu */
GpuTakes gpu_pairs_takes;
GpuPrepare gpu_sparse_conv_weights_prepare, gpu_pairs_conv_prepare, gpu_pairs_weights_prepare;
GpuRun gpu_sparse_conv, gpu_sparse_conv_weights, gpu_pairs_conv, gpu_pairs_weights;

/* picking.cu */
GpuTakes gpu_inverse_scatter_takes;
GpuPrepare gpu_scatter_prepare, gpu_inverse_scatter_prepare;
GpuRun gpu_gather, gpu_scatter, gpu_inverse_scatter;

/* maxima.cu */
GpuPrepare gpu_sliced_max_prepare;
GpuRun gpu_segment_max, gpu_sliced_max, gpu_segment_max_backward;

/* collectives.c */
GpuRun gpu_collective, gpu_collective_wait;

/* patterns.cu */
typedef enum {
    PATTERN_STEPS,      /* floats from -1 to 1, in steps of 1 / limit */
    PATTERN_BELOW,      /* whole numbers below the limit */
    PATTERN_NEIGHBOURS, /* a sparse convolution's table into so many rows */
    PATTERN_ENDS,       /* of equal runs, of which the last ends at the limit */
} PatternKind;

typedef struct {
    PatternKind kind;
    int64_t limit;
} Pattern;

/* The bits of two floats: the largest finite element that was expected, and the greatest difference. */
typedef struct {
    uint32_t largest;
    uint32_t error;
} Deviation;

Status gpu_generate(Backend *backend, const Tensor *y, Pattern pattern, uint64_t key);
/* Compares so many bytes, and raises `deviation`, in device memory. Unequal integers, and a NaN in one alone,
 * differ infinitely. */
Status gpu_deviation(Backend *backend, const Tensor *actual, const void *expected, size_t bytes,
                     Deviation *deviation);

#endif
