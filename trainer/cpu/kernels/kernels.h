/* The kernels that table.c lists, by the file that holds them. */
#ifndef TRAINER_CPU_KERNELS_KERNELS_H
#define TRAINER_CPU_KERNELS_KERNELS_H

#include "trainer/cpu/kernel.h"

/* elementwise.c */
Status run_fill(const Job *job);
Status run_copy(const Job *job);
Status run_copy_finite(const Job *job);
Status run_add(const Job *job);
Status run_normalize_input(const Job *job);
Status run_activate(const Job *job);
Status run_activate_backward(const Job *job);
Status run_dropout(const Job *job);

/* centre.c */
Status run_centre_loss(const Job *job);

/* splice.c */
Status run_splice(const Job *job);

/* map.c */
Status run_map(const Job *job);
Status run_map_backward(const Job *job);
Status run_noise(const Job *job);
Status run_symmetrize(const Job *job);
Status run_density_bits(const Job *job);
Status run_density_bits_backward(const Job *job);

/* products.c */
Status prepare_conv(Library *library, Job *job);
Status run_conv(const Job *job);
Status prepare_matmul(Library *library, Job *job);
Status run_matmul(const Job *job);

/* norm.c */
Status prepare_norm_moments(Library *library, Job *job);
Status run_norm_moments(const Job *job);
Status run_norm_coefficients(const Job *job);
Status run_norm_apply(const Job *job);
Status prepare_norm_backward_sums(Library *library, Job *job);
Status run_norm_backward_sums(const Job *job);
Status run_norm_backward_apply(const Job *job);
Status run_norm_fold(const Job *job);

/* pool.c */
Status run_max_pool(const Job *job);
Status run_max_pool_backward(const Job *job);
Status prepare_spatial_sum(Library *library, Job *job);
Status run_spatial_sum(const Job *job);
Status run_spatial_scale(const Job *job);

/* resize.c, for both directions */
Status prepare_resize(Library *library, Job *job);
Status run_resize(const Job *job);

/* mask_loss.c */
Status prepare_mask_loss(Library *library, Job *job);
Status run_mask_loss(const Job *job);

/* loss.c */
Status run_softmax_loss(const Job *job);
Status run_bce_loss(const Job *job);
Status prepare_two_way_loss(Library *library, Job *job);
Status run_two_way_loss(const Job *job);

/* sparse.c */
Status prepare_sparse_conv(Library *library, Job *job);
Status run_sparse_conv(const Job *job);
Status prepare_sparse_conv_weights(Library *library, Job *job);
Status run_sparse_conv_weights(const Job *job);

/* rows.c */
Status run_gather(const Job *job);
Status prepare_scatter(Library *library, Job *job);
Status run_scatter(const Job *job);
Status run_segment_max(const Job *job);
Status run_segment_max_backward(const Job *job);

/* contrast.c */
Status run_unit_rows(const Job *job);
Status run_unit_rows_backward(const Job *job);
Status run_average(const Job *job);
Status run_enqueue(const Job *job);

/* update.c */
Status prepare_sum_squares(Library *library, Job *job);
Status run_sum_squares(const Job *job);
Status run_step_control(const Job *job);
Status run_optimize(const Job *job);

#endif
