/* Quantisation and GDN, which are made of general operations, and the learned density, which is one of its
 * own. */
#include "tasks/compress/trainer/layers.h"

#include <math.h>

Value quantize(Scope layer, Value x)
{
    layer_begin(layer, "quantise");
    if (!network_trains(layer.network))
        return layer_end(unary(ELEMENT_ROUND, x));
    /* Drawn in the order in which x lies in memory. */
    Value draws = channels_first(uniform(layer.network, channels_last(x)->shape, scope_salt(layer)));
    return layer_end(add(x, binary_with(ELEMENT_SUB, draws, 0.5)));
}

/* ---- GDN ---- */

/* It stores sqrt(value + GDN_PEDESTAL), which keeps the gradient of a value near 0 from vanishing. */
static const float GDN_PEDESTAL = 0x1p-10F;
static const double GDN_LEAST = 1e-6;
static const float GDN_GAMMA = 0.1F; /* on the diagonal, at the start */

static float gdn_stored(double value)
{
    return (float)sqrt(value + GDN_PEDESTAL);
}

static Value gdn_value(Value stored)
{
    Value bounded = binary_with(ELEMENT_AT_LEAST, stored, gdn_stored(GDN_LEAST));
    return binary_with(ELEMENT_SUB, unary(ELEMENT_SQUARE, bounded), GDN_PEDESTAL);
}

Value gdn(Scope layer, Value x, Gdn options)
{
    layer_begin(layer, options.inverse ? "inverse GDN" : "GDN");
    int64_t channels = value_channels(x);
    Init constant = {INIT_CONSTANT, .scale = gdn_stored(options.beta)};
    Init diagonal = {INIT_DIAGONAL, sqrtf(GDN_PEDESTAL + GDN_GAMMA), sqrtf(GDN_PEDESTAL)};
    Value beta = gdn_value(parameter(layer, "beta", SHAPE(channels), constant));
    Value gamma = parameter(layer, "gamma", SHAPE(channels, channels), diagonal);
    gamma = reshape(gdn_value(scaled(add(gamma, transpose(gamma)), 0.5)), SHAPE(channels, channels, 1, 1));

    ConvParams pointwise = {.window = {.kernel = {1, 1, 1}, .stride = {1, 1, 1}}, .groups = 1};
    Value energy = convolve(unary(ELEMENT_SQUARE, x), gamma, beta, pointwise);
    return layer_end(mul(x, unary(options.inverse ? ELEMENT_SQRT : ELEMENT_RSQRT, energy)));
}

/* ---- The learned density ---- */

static void slopes_shape(Node *node)
{
    Value z = node->operands[DENSITY_BACKWARD_Z];
    node_yield(node, DENSITY_BACKWARD_DZ, DTYPE_F32, z->shape);
    for (int i = 0; i < DENSITY_TABLES; i++)
        node_yield(node, DENSITY_BACKWARD_DMATRICES + i, DTYPE_F32,
                   SHAPE(value_count(z) / value_channels(z),
                         value_count(node->operands[DENSITY_BACKWARD_MATRICES + i])));
}

static const Operation slopes_operation = {"density_bits_gradient", slopes_shape,
                                           .call = CALL_DENSITY_BITS_BACKWARD, .channels_last = true};

static void bits_shape(Node *node)
{
    node_yield(node, DENSITY_BITS_Y, DTYPE_F32, node->operands[DENSITY_BITS_Z]->shape);
}

static void bits_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    const Value *tables = node->operands + DENSITY_BITS_MATRICES;
    Value dz = APPLY(node->network, &slopes_operation,
                     .operands = {dy, node->operands[DENSITY_BITS_Z], tables[0], tables[1], tables[2]});
    dx[DENSITY_BITS_Z] = dz;
    for (int i = 0; i < DENSITY_TABLES; i++)
        dx[DENSITY_BITS_MATRICES + i] =
            reshape(sum_by_channel(dz->node->operands[DENSITY_BACKWARD_DMATRICES + i]), tables[i]->shape);
}

static const Operation bits_operation = {
    "density_bits",       bits_shape, bits_gradient, .wants_fp32 = true, .call = CALL_DENSITY_BITS,
    .channels_last = true};

Value learned_bits(Scope layer, Value z)
{
    layer_begin(layer, "learned density");
    int64_t channels = value_channels(z);
    Init normal = {INIT_NORMAL, .scale = 0.1F};
    Init even = {INIT_UNIFORM, .scale = 0.1F};
    Init zeros = {INIT_CONSTANT, .scale = 0};
    Value matrices =
        unary(ELEMENT_SOFTPLUS, parameter(layer, "matrices", SHAPE(channels, DENSITY_MATRICES), normal));
    Value biases = parameter(layer, "biases", SHAPE(channels, DENSITY_BIASES), even);
    Value factors = unary(ELEMENT_TANH, parameter(layer, "factors", SHAPE(channels, DENSITY_FACTORS), zeros));
    return layer_end(APPLY(layer.network, &bits_operation, .operands = {z, matrices, biases, factors}));
}
