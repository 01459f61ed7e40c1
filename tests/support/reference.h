/* What each operation should compute: plain loops in double precision, written from the contracts in
 * trainer/calls. They share no arithmetic with the backends, and so none of its mistakes. */
#ifndef TESTS_SUPPORT_REFERENCE_H
#define TESTS_SUPPORT_REFERENCE_H

#include "trainer/selftest/cases.h"
#include "trainer/selftest/conformance.h"

Oracle reference_oracle(void);

double reference_activate(Activation activation, double x);
double reference_slope_at_input(Activation activation, double x);
double reference_slope_at_output(Activation activation, double y);

/* reference_windows.c */
Reference reference_conv, reference_conv_backward_data, reference_conv_backward_weights, reference_matmul;
Reference reference_max_pool, reference_max_pool_backward, reference_resize;

/* reference_expression.c */
Reference reference_expression;

/* reference_density.c */
Reference reference_density_bits, reference_density_bits_backward;

/* reference_learning.c */
Reference reference_softmax_loss, reference_mask_loss, reference_centre_loss;
Reference reference_two_way_loss, reference_sum_squares, reference_step_control, reference_optimize;

/* reference_points.c */
Reference reference_sparse_conv, reference_sparse_conv_weights, reference_picking;
Reference reference_segment_max, reference_segment_max_backward;
Reference reference_average, reference_enqueue;

#endif
