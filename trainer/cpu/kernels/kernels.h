/* The kernels that table.c and methods.c list, by the file that holds them. */
#ifndef TRAINER_CPU_KERNELS_KERNELS_H
#define TRAINER_CPU_KERNELS_KERNELS_H

#include "trainer/cpu/kernel.h"

typedef Status CpuRun(const Job *job);
/* The bytes of scratch memory that a call needs. Its operands have no memory yet. */
typedef size_t CpuMeasure(const Call *call);
/* Takes the place of that for a kernel that makes a plan: sets the job's plan and scratch_bytes. */
typedef Status CpuPrepare(Library *library, Job *job);
typedef bool CpuTakes(const Call *call);

/* Only `run` is required. */
typedef struct {
    CpuRun *run;
    CpuMeasure *measure;
    CpuPrepare *prepare;
} CpuKernel;

/* Empty for collectives, and for calls with a portable kernel. */
extern const CpuKernel plain_kernels[CALL_COUNT];

/* portable.c */
CpuRun run_portable;

/* elementwise.c */
CpuRun run_fill, run_copy, run_copy_finite, run_normalize_input;

/* expression.c and expression_fast.c */
CpuRun run_expression, run_tiled_expression;
CpuPrepare prepare_tiled_expression;

/* centre.c */
CpuRun run_vector_centre_loss;

/* products.c */
CpuRun run_conv, run_matmul, run_library_conv, run_library_matmul, run_bf16_library_matmul;
CpuMeasure measure_conv, measure_matmul, measure_library_matmul;
CpuPrepare prepare_library_conv, prepare_bf16_library_conv, prepare_bf16_library_matmul;
CpuTakes bf16_library_takes;

/* depthwise.c, for all three directions */
CpuRun run_depthwise;
CpuMeasure measure_depthwise;
CpuTakes depthwise_takes;

/* unfolded.c, for all three directions */
CpuRun run_unfolded;
CpuMeasure measure_unfolded;
CpuTakes unfolded_takes, unfolded_gradient_takes;

/* matmul.c */
CpuRun run_blocked_matmul;
CpuMeasure measure_blocked_matmul;
CpuTakes blocked_matmul_takes;

/* attention.c and attention_tiles.c, each for both directions */
CpuRun run_attention, run_tiled_attention;
CpuMeasure measure_attention, measure_tiled_attention;

/* uniform.c */
CpuRun run_vector_uniform;

/* softmax.c */
CpuRun run_vector_softmax;
CpuMeasure measure_vector_softmax;

/* layer_norm.c */
CpuRun run_layer_norm, run_layer_norm_backward;
CpuMeasure measure_layer_norm;

/* norm.c */
CpuRun run_norm_moments, run_norm_coefficients, run_norm_apply, run_norm_backward_sums,
    run_norm_backward_apply;
CpuMeasure measure_norm_moments, measure_norm_backward_sums;

/* pool.c */
CpuRun run_max_pool, run_max_pool_backward;

/* resize.c, for both directions */
CpuRun run_resize;
CpuMeasure measure_resize;

/* mask_loss.c */
CpuRun run_mask_loss;
CpuMeasure measure_mask_loss;

/* loss.c */
CpuRun run_softmax_loss, run_two_way_loss;
CpuMeasure measure_two_way_loss;

/* sparse.c */
CpuRun run_sparse_conv, run_sparse_conv_weights;
CpuMeasure measure_sparse_conv, measure_sparse_conv_weights;

/* rows.c */
CpuRun run_gather, run_scatter, run_segment_max, run_segment_max_backward;
CpuMeasure measure_scatter;

/* update.c */
CpuRun run_sum_squares, run_step_control, run_optimize;
CpuMeasure measure_sum_squares;

#endif
