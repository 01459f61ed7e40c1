/* The vocabulary in which models and tasks are written. Parameters are named as in PyTorch, after the scope
 * of their layer; layers that are given the same scope share them. */
#ifndef TRAINER_GRAPH_LAYERS_H
#define TRAINER_GRAPH_LAYERS_H

#include "trainer/graph/graph.h"

/* ---- Scopes and variables ---- */

/* A place in PyTorch's tree of modules, with the conventions that hold from there down. */
typedef struct {
    Graph *graph;
    char name[STATE_NAME_BYTES];
    /* Filters start as N(0, 2 / fan-out) and their biases as 0, not both as U(+-1 / sqrt(fan-in)). */
    bool he_filters;
    float norm_epsilon;
    float norm_momentum;
    bool averaged; /* layers use the moving average of their parameters, and have buffers of their own */
} Scope;

Scope scope_root(Graph *graph);
/* The root of a copy of the network that is not trained. Each step moves it 1 - momentum of the way to the
 * trained one. */
Scope scope_averaged(Graph *graph, double momentum);
Scope scope(Scope parent, const char *format, ...) PRINTF_LIKE(2);

/* Marks the scope as the one whose size follows the classes, so that pretrained weights need not fit it. */
void scope_mark_head(Scope head);

/* Sets the random draws of one layer apart from those of the others. */
uint32_t scope_salt(Scope layer);

/* Later nodes and parameters belong to this layer, in tables and diagnoses. */
void layer_begin(Scope layer, const char *kind_format, ...) PRINTF_LIKE(2);

/* Notes the layer's output, and yields it. */
Value layer_end(Value y);

/* `shape` is PyTorch's. With three axes or more the value is a filter, and has its channels last. */
Value parameter(Scope layer, const char *name, Shape shape, Init init);

/* Has the first `count` elements of a layer's parameter start otherwise, and the rest as 0. */
void parameter_start(Scope layer, const char *name, Init init, int64_t count);

/* State that the forward pass updates: fp32, or i64 from 0. */
Value buffer(Scope layer, const char *name, DType type, Shape shape, Init init);

/* In training: fp32 [length, width], starting as random unit rows. The step's `arrivals`, which each
 * micro-batch adds to, replace the oldest rows once the weights have been updated. */
Value queue(Graph *graph, const char *name, int64_t length, Value arrivals);

/* ---- Into and out of the graph ---- */

/* One of the batch's device tensors; NULL if it has none of that name. */
Value input(Graph *graph, const char *name);

/* The batch's uint8 images, normalised by data.mean and data.std, in the run's precision. */
Value input_image(Graph *graph);

/* One of the batch's uint8 tensors, from 0 to 1 in `type`. */
Value input_unit_range(Graph *graph, const char *name, DType type);

/* Hands the value to the host, in fp32. `name` must outlive the graph. */
void output(const char *name, Value x);

/* Reports the mean of x's elements as one of the task's meters. */
void meter(const char *name, Value x);

/* Makes the mean of x's elements the loss. Means are weighted by samples over ranks and micro-batches. */
void minimize(Value x);

/* ---- Layers with parameters ---- */

/* Zero means: stride 1, one group. The padding is (kernel - 1) / 2. The input decides between 2D and 3D. */
typedef struct {
    int out;
    int kernel;
    int stride;
    int groups;
    bool bias;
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
Value conv_bn(Scope parent, const char *conv_name, const char *norm_name, Value x, Conv options);
Value linear(Scope layer, Value x, Linear options);

/* ---- Layers without ---- */

/* In fp32, with all elements alike. */
Value filled(Graph *graph, Shape shape, float value);

Value activate(Value x, Activation activation);
Value relu(Value x);
Value add(Value a, Value b);
Value cast(Value x, DType type);
Value reshape(Value x, Shape shape);
Value stop_gradient(Value x);

/* Joins up to SPLICE_PARTS values of one type along the channels. */
Value concat(const Value *parts, int count);

/* `count` channels from `first` on; zeros where x has none. */
Value slice_channels(Value x, int64_t first, int64_t count);

/* Padded like a convolution. */
Value max_pool(Scope layer, Value x, int kernel, int stride);
/* The same with the window of a convolution, which may differ by axis. */
Value max_pool_like(Scope layer, Value x, Conv options);

/* To the spatial axes of `like`, a shape of x's rank. */
Value resize(Scope layer, Value x, Shape like, Interpolation interpolation);

/* In training, zeroes elements or whole samples at random and scales up the rest. */
Value dropout(Scope layer, Value x, double rate);
Value drop_samples(Scope layer, Value x, double rate);

/* The rows of fp32 x [N, K] on all ranks, with rows of `padding` here and there between them. */
Value gather_rows(Value x, float padding);

/* ---- Sums, which are fp32, and gates ---- */

/* The mean over the spatial axes: [N, C]. */
Value global_mean(Scope layer, Value x);

/* Multiplies each channel of each sample by its factor in [N, C]. */
Value gate(Value x, Value factors);

/* `scale` times the sum of each sample's elements: [N]. */
Value sum_by_sample(Value x, double scale);

/* `weight` times the mean of all elements: [1]. */
Value weighted_mean(Value x, double weight);

/* Each row of a with its counterpart in b: [N, 1]. */
Value dot_rows(Value a, Value b);

/* The sum of the rows of x [N, K] on all ranks: [K]. No gradient flows back. */
Value sum_over_ranks(Value x);

/* ---- Losses of fp32 logits [N, K], as in calls.h ---- */

/* By sample. `*hits` gets 1 for each sample that is classified correctly. */
Value cross_entropy(Value logits, Value labels, LossParams params, Value *hits);
Value binary_cross_entropy(Value logits, Value targets);
/* By frame, of clips [N, frames, ...] and over the `hardest` part of each frame's pixels. */
Value mask_loss(Value logits, Value truth, double hardest, Value *overlap);
Value two_way_loss(Value logits, Value targets, LossParams params);

/* Of maps [N, H, W, K]. `census` may be NULL. */
Value centre_loss(Value logits, Value targets, Value census, CentreParams params);

#endif
