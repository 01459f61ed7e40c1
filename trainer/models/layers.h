/* The vocabulary in which models are written: operations with their parameters, named as in PyTorch. */
#ifndef TRAINER_MODELS_LAYERS_H
#define TRAINER_MODELS_LAYERS_H

#include "trainer/network/scope.h"
#include "trainer/operations/operations.h"

/* ---- Images from the batch, as [N, C, ...] ---- */

/* Normalised by data.mean and data.std, and narrowed. */
Value input_image(Network *network);

/* One of the batch's uint8 tensors, from 0 to 1. */
Value input_unit_range(Network *network, const char *name, bool narrows);

/* ---- Layers with parameters ---- */

/* Zero means: stride 1, one group. The padding is (kernel - 1) / 2, unless there is none. The input decides
 * between 2D and 3D. */
typedef struct {
    int out;
    int kernel;
    int stride;
    int groups;
    bool bias;
    bool unpadded;
    /* By depth, height and width, for those axes that differ from `kernel` and `stride`. */
    int kernels[SPATIAL_AXES];
    int strides[SPATIAL_AXES];
} Conv;

typedef struct {
    int out;
    bool as_filter; /* stored and initialised as a 1x1 convolution */
    bool unbiased;
    bool head; /* as by scope_mark_head */
    Init weight;
    Init bias;
} Linear;

Value conv(Scope layer, Value x, Conv options);

/* Each spatial axis grows by the stride exactly, which is PyTorch's output_padding of stride - 1. It takes
 * one group, and one kernel and stride for all axes. */
Value conv_transposed(Scope layer, Value x, Conv options);

Value batch_norm(Scope layer, Value x);
/* Of the live rows of a sparse x (calls/calls.h). */
Value batch_norm_live(Scope layer, Value x, Value live);

Value conv_bn(Scope parent, const char *conv_name, const char *norm_name, Value x, Conv options);

/* Along the last axis. */
Value linear(Scope layer, Value x, Linear options);

/* Two of those with GELU between them, back to x's width. */
Value mlp(Scope module, Value x, int hidden);

/* Along one axis, in fp32. */
Value layer_norm(Scope layer, Value x, int axis);

/* A factor for each place along the last axis. */
Value layer_scale(Scope layer, Value x, float initial);

/* ---- Layers without ---- */

/* Padded like a convolution. */
Value max_pool(Scope layer, Value x, int kernel, int stride);
/* The same with the window of a convolution, which may differ by axis. */
Value max_pool_like(Scope layer, Value x, Conv options);

/* The mean over the spatial axes: fp32 [N, C]. */
Value global_mean(Scope layer, Value x);

/* To the spatial axes of `like`, a shape of x's rank. */
Value resize(Scope layer, Value x, Shape like, Interpolation interpolation);

/* In training, zeroes elements or whole samples at random and scales up the rest. */
Value dropout(Scope layer, Value x, double rate);
Value drop_samples(Scope layer, Value x, double rate);

#endif
