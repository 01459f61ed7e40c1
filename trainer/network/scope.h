/* The names in a network. Parameters are named as in PyTorch, after the scope of their layer; layers that are
 * given the same scope share them. */
#ifndef TRAINER_NETWORK_SCOPE_H
#define TRAINER_NETWORK_SCOPE_H

#include "trainer/network/network.h"

/* A place in PyTorch's tree of modules, with the conventions that hold from there down. */
typedef struct {
    Network *network;
    char name[STATE_NAME_BYTES];
    /* Filters start as N(0, 2 / fan-out) and their biases as 0, not both as U(+-1 / sqrt(fan-in)). */
    bool he_filters;
    float weight_deviation; /* if not 0, filters and linear weights start as N(0, this^2) and biases as 0 */
    float norm_epsilon;
    float norm_momentum;
    bool averaged; /* layers use the moving average of their parameters, and have buffers of their own */
} Scope;

Scope scope_root(Network *network);
/* The root of a copy of the network that is not trained. Each step moves it 1 - momentum of the way to the
 * trained one. */
Scope scope_averaged(Network *network, double momentum);
Scope scope(Scope parent, const char *format, ...) PRINTF_LIKE(2);

/* Marks the scope as one whose size follows the classes, so that pretrained weights need not fit it. */
void scope_mark_head(Scope head);

/* Marks it as all that is built on a backbone, whose weights may then come alone. */
void scope_mark_addition(Scope addition);

/* Sets the random draws of one layer apart from those of the others. */
uint32_t scope_salt(Scope layer);

/* Later nodes and parameters belong to this layer, in tables, errors and diagnoses. */
void layer_begin(Scope layer, const char *kind_format, ...) PRINTF_LIKE(2);

/* Notes the layer's output, and yields it. */
Value layer_end(Value y);

/* The variable of that name in the scope, which is declared as `wanted` says if it is new. */
const Variable *scope_declare(Scope layer, const char *name, Variable wanted);

Value parameter(Scope layer, const char *name, Shape shape, Init init);

/* [1, 1 + H * W, C], for a class token and the patches [N, C, H, W] of `side` pixels. The parameter is for
 * the grid of data.size: pretrained weights are resized to that, and it is resized bilinearly for images of
 * another size. */
Value position_table(Scope layer, const char *name, Shape patches, int side, Init init);

/* Has the first `count` elements of a layer's parameter start otherwise, and the rest as 0. */
void parameter_start(Scope layer, const char *name, Init init, int64_t count);

/* State that the forward pass updates: fp32, or i64 from 0. */
Value buffer(Scope layer, const char *name, DType type, Shape shape, Init init);

/* In training: fp32 [length, width], starting as random unit rows. The step's `arrivals`, which each
 * micro-batch adds to, replace the oldest rows once the weights have been updated. */
Value queue(Network *network, const char *name, int64_t length, Value arrivals);

#endif
