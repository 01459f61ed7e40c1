/* The element-wise layers and the entropy models, each followed by its gradient. */
#include "trainer/graph/maps.h"

#include <assert.h>
#include <math.h>

#include "trainer/graph/backward.h"

static const double GDN_LEAST = 1e-6;

static Value emit_map(MapParams params, Value a, Value b)
{
    assert(map_is_binary(params.kind) ? b && a->type == b->type && shape_equal(a->shape, b->shape) : !b);
    Value y = value_like(a);
    EMIT(a->graph, CALL_MAP, .params.map = params, .operands = {[MAP_A] = a, [MAP_B] = b, [MAP_Y] = y});
    return y;
}

Value map(MapKind kind, Value a)
{
    return emit_map((MapParams){.kind = kind}, a, NULL);
}

Value map_pair(MapKind kind, Value a, Value b)
{
    return emit_map((MapParams){.kind = kind}, a, b);
}

Value affine(Value x, double scale, double shift)
{
    return emit_map((MapParams){MAP_AFFINE, .scale = (float)scale, .shift = (float)shift}, x, NULL);
}

Value at_least(Value x, double bound)
{
    return emit_map((MapParams){MAP_AT_LEAST, .bound = (float)bound}, x, NULL);
}

void map_rule(Backward *backward, Node *node)
{
    Value a = node->operands[MAP_A];
    Value b = node->operands[MAP_B];
    Value dy = gradient_of(node->operands[MAP_Y]);
    Value da = wants_gradient(a) ? value_like(a) : NULL;
    Value db = wants_gradient(b) ? value_like(b) : NULL;
    EMIT(backward->graph, CALL_MAP_BACKWARD, .params = node->params,
         .operands = {[MAP_BACKWARD_DY] = cast(dy, a->type),
                      [MAP_BACKWARD_A] = a,
                      [MAP_BACKWARD_B] = b,
                      [MAP_BACKWARD_DA] = da,
                      [MAP_BACKWARD_DB] = db});
    gradient_add(backward, a, da);
    gradient_add(backward, b, db);
}

Value quantize(Scope layer, Value x)
{
    layer_begin(layer, "quantise");
    if (!graph_trains(x->graph))
        return layer_end(map(MAP_ROUND, x));
    Value y = value_like(x);
    EMIT(x->graph, CALL_NOISE, .params.salt = scope_salt(layer),
         .operands = {[NOISE_X] = x, [NOISE_KEYS] = input(x->graph, "key"), [NOISE_Y] = y});
    return layer_end(y);
}

void noise_rule(Backward *backward, Node *node)
{
    gradient_add(backward, node->operands[NOISE_X], gradient_of(node->operands[NOISE_Y]));
}

static Value symmetrize(Value x)
{
    Value y = value_like(x);
    EMIT(x->graph, CALL_SYMMETRIZE, .operands = {[SYMMETRIZE_X] = x, [SYMMETRIZE_Y] = y});
    return y;
}

void symmetrize_rule(Backward *backward, Node *node)
{
    gradient_add(backward, node->operands[SYMMETRIZE_X],
                 symmetrize(gradient_of(node->operands[SYMMETRIZE_Y])));
}

static float gdn_stored(double value)
{
    return (float)sqrt(value + GDN_PEDESTAL);
}

static Value gdn_value(Value stored)
{
    return affine(map(MAP_SQUARE, at_least(stored, gdn_stored(GDN_LEAST))), 1, -GDN_PEDESTAL);
}

Value gdn(Scope layer, Value x, Gdn options)
{
    layer_begin(layer, options.inverse ? "inverse GDN" : "GDN");
    int64_t channels = value_channels(x);
    Init diagonal = {INIT_GDN, 0.1F};
    Init constant = {INIT_CONSTANT, gdn_stored(options.beta)};
    Value beta = gdn_value(parameter(layer, "beta", SHAPE(channels), constant));
    Value gamma = gdn_value(symmetrize(parameter(layer, "gamma", SHAPE(channels, channels), diagonal)));
    if (!x->graph->options.casts_weights)
        gamma = cast(gamma, x->type);

    Value squares = map(MAP_SQUARE, x);
    Value energy = value_like(x);
    EMIT(x->graph, CALL_CONV,
         .params.conv = {.window = {.kernel = {1, 1, 1}, .stride = {1, 1, 1}}, .groups = 1},
         .operands = {[CONV_X] = squares,
                      [CONV_W] = reshape(gamma, SHAPE(channels, 1, 1, channels)),
                      [CONV_BIAS] = beta,
                      [CONV_Y] = energy});
    return layer_end(map_pair(options.inverse ? MAP_TIMES_ROOT : MAP_OVER_ROOT, x, energy));
}

Value learned_bits(Scope layer, Value z)
{
    layer_begin(layer, "learned density");
    int64_t channels = value_channels(z);
    Init normal = {INIT_NORMAL, 0.1F};
    Init uniform = {INIT_UNIFORM, 0.1F};
    Init zeros = {INIT_CONSTANT, 0};
    Value matrices =
        map(MAP_SOFTPLUS, parameter(layer, "matrices", SHAPE(channels, DENSITY_MATRICES), normal));
    Value biases = parameter(layer, "biases", SHAPE(channels, DENSITY_BIASES), uniform);
    Value factors = map(MAP_TANH, parameter(layer, "factors", SHAPE(channels, DENSITY_FACTORS), zeros));
    Value bits = value_like(z);
    EMIT(z->graph, CALL_DENSITY_BITS,
         .operands = {[DENSITY_BITS_Z] = z,
                      [DENSITY_BITS_MATRICES] = matrices,
                      [DENSITY_BITS_BIASES] = biases,
                      [DENSITY_BITS_FACTORS] = factors,
                      [DENSITY_BITS_Y] = bits});
    return layer_end(bits);
}

void density_bits_rule(Backward *backward, Node *node)
{
    Graph *graph = backward->graph;
    Value z = node->operands[DENSITY_BITS_Z];
    Value dy = gradient_of(node->operands[DENSITY_BITS_Y]);
    Value dz = value_like(z);
    Node *slopes =
        EMIT(graph, CALL_DENSITY_BITS_BACKWARD,
             .operands = {[DENSITY_BACKWARD_DY] = dy, [DENSITY_BACKWARD_Z] = z, [DENSITY_BACKWARD_DZ] = dz});
    for (int i = 0; i < DENSITY_TABLES; i++) {
        Value table = slopes->operands[DENSITY_BACKWARD_MATRICES + i] =
            node->operands[DENSITY_BITS_MATRICES + i];
        Value by_row = value_new(graph, DTYPE_F32, SHAPE(value_rows(z), value_count(table)));
        slopes->operands[DENSITY_BACKWARD_DMATRICES + i] = by_row;
        gradient_add_rows(backward, table, by_row);
    }
    gradient_add(backward, z, dz);
}
