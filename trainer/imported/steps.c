/* Each kind of step in a network file, by our operations. The table is at the end. */
#include <strings.h>

#include "base/memory.h"
#include "trainer/imported/assembly.h"

/* A parameter counts for the first layer that reads it. */
static Value state_value(Assembly *self, const Variable *variable)
{
    size_t before = self->network->value_count;
    Value value = variable_value(self->network, variable);
    if (variable_is_parameter(variable) && self->network->value_count > before)
        self->network->layers.items[self->network->layer].parameters += value_count(value);
    return value;
}

/* ---- Sources ---- */

static Value step_image(Assembly *self)
{
    self->width = WIDTH_NARROW;
    return self->order->image;
}

static Value step_tensor(Assembly *self)
{
    const Variable *variable = tensor_named(self, "name", DTYPE_F32);
    if (!variable)
        return NULL;
    self->width = variable->role == ROLE_CONSTANT ? WIDTH_ANY : WIDTH_WIDE;
    return state_value(self, variable);
}

static Value step_number(Assembly *self)
{
    return number(self->network, read_real(self, "value"));
}

/* `axis` runs through the samples, each of which has its own draws. Without one they share them. */
static Value step_uniform(Assembly *self)
{
    Shape shape = read_shape(self, "shape");
    uint32_t salt = (uint32_t)read_integer(self, "salt", 0, UINT32_MAX);
    if (!network_trains(self->network))
        assembly_fail(self, "only training draws random numbers");
    if (!json_object_get(self->step, "axis"))
        return uniform_shared(self->network, shape, salt);
    int axis = (int)read_integer(self, "axis", 0, shape.rank - 1);
    if (assembly_failed(self))
        return NULL;
    int64_t samples = value_samples(self->order->image);
    Axes order = axes_moved(shape.rank, axis, 0);
    Value draws = uniform(self->network, SHAPE(samples, divide_up(shape_count(shape), samples)), salt);
    return permute(reshape(draws, shape_permute(shape, order)), axes_inverse(order));
}

/* ---- Elements ---- */

static Value input_at_width(const Assembly *self, int index)
{
    Value x = index < self->input_count ? self->inputs[index] : NULL;
    return x && self->width == WIDTH_WIDE ? widen(x) : x;
}

static bool needs_range(Element element)
{
    return element == ELEMENT_EXP || element == ELEMENT_LOG || element == ELEMENT_POWER ||
           element == ELEMENT_SQUARE || element == ELEMENT_RSQRT;
}

static Value step_element(Assembly *self)
{
    const char *name = read_word(self, "function");
    for (Element element = 0; element < ELEMENT_COUNT; element++) {
        if (strcasecmp(element_name(element), name) != 0)
            continue;
        if (needs_range(element))
            self->width = WIDTH_WIDE;
        Value a = input_at_width(self, 0);
        return binary(element, a, input_at_width(self, 1));
    }
    assembly_fail(self, "there is no function \"%s\"", name);
    return NULL;
}

static Value step_detach(Assembly *self)
{
    return stop_gradient(self->inputs[0]);
}

/* ---- Rearrangements ---- */

static Value step_reshape(Assembly *self)
{
    return reshape(self->inputs[0], read_shape(self, "shape"));
}

static Value step_expand(Assembly *self)
{
    return expand(self->inputs[0], read_shape(self, "shape"));
}

static Value step_permute(Assembly *self)
{
    Shape list = read_integers(self, "axes", 0, SHAPE_MAX_RANK - 1);
    Axes axes = {.rank = list.rank};
    for (int i = 0; i < list.rank; i++)
        axes.from[i] = (int)list.dims[i];
    return permute(self->inputs[0], axes);
}

static Value step_slice(Assembly *self)
{
    Value x = self->inputs[0];
    int axis = read_axis(self, x);
    int64_t first = read_integer(self, "first", 0, x->shape.dims[axis] - 1);
    int64_t stride = read_integer(self, "stride", 1, x->shape.rank < SHAPE_MAX_RANK ? INT16_MAX : 1);
    int64_t count = read_integer(self, "count", 1, divide_up(x->shape.dims[axis] - first, stride));
    return assembly_failed(self) ? NULL : slice_every(x, axis, first, count, stride);
}

static Value step_concat(Assembly *self)
{
    int axis = read_axis(self, self->inputs[0]);
    for (int i = 0; i < self->input_count; i++)
        if (!(self->inputs[i] = input_at_width(self, i)))
            assembly_fail(self, "a part is missing");
    return assembly_failed(self) ? NULL : concat(self->inputs, self->input_count, axis);
}

static Value step_pad(Assembly *self)
{
    Value x = self->inputs[0];
    int axis = read_axis(self, x);
    int64_t before = read_integer(self, "before", 0, INT32_MAX);
    int64_t after = read_integer(self, "after", 0, INT32_MAX);
    double value = read_real(self, "value");
    return assembly_failed(self) ? NULL : pad(x, axis, before, before + x->shape.dims[axis] + after, value);
}

static Value step_take(Assembly *self)
{
    Value x = self->inputs[0];
    int axis = read_axis(self, x);
    const Variable *index = tensor_named(self, "index", DTYPE_I32);
    if (index && index->most_index >= x->shape.dims[axis])
        assembly_fail(self, "its index goes beyond axis %d of %s", axis, shape_text(x->shape).text);
    return assembly_failed(self) ? NULL : take(x, axis, variable_value(self->network, index));
}

/* ---- Reductions ---- */

/* x's, with size 1 along "axes". */
static Shape reduced_shape(Assembly *self, Value x)
{
    Shape axes = read_integers(self, "axes", 0, x->shape.rank - 1);
    Shape shape = x->shape;
    for (int i = 0; i < axes.rank && !assembly_failed(self); i++)
        shape.dims[axes.dims[i]] = 1;
    self->width = WIDTH_WIDE;
    return shape;
}

static Value step_sum(Assembly *self)
{
    return sum_to(self->inputs[0], reduced_shape(self, self->inputs[0]), 1);
}

static Value step_mean(Assembly *self)
{
    Value x = self->inputs[0];
    Shape shape = reduced_shape(self, x);
    return sum_to(x, shape, (double)shape_count(shape) / (double)value_count(x));
}

static Value step_maximum(Assembly *self)
{
    int axis = read_axis(self, self->inputs[0]);
    return assembly_failed(self) ? NULL : maximum_along(self->inputs[0], axis);
}

static Value step_standardize(Assembly *self)
{
    Shape statistics = reduced_shape(self, self->inputs[0]);
    return standardize(self->inputs[0], statistics, read_real(self, "epsilon"));
}

static Value step_softmax(Assembly *self)
{
    self->width = WIDTH_WIDE;
    return softmax(widen(self->inputs[0]));
}

/* ---- Products ---- */

/* Logits keep all their bits, as in the built-in models. */
Value step_factor(Assembly *self, Value x, Value weights)
{
    self->width = tensor_is_of_head(weights) ? WIDTH_WIDE : WIDTH_NARROW;
    return self->width == WIDTH_WIDE ? widen(x) : narrow(x);
}

Value step_bias(Value bias)
{
    return bias ? widen(bias) : NULL;
}

static Value step_linear(Assembly *self)
{
    Value x = self->inputs[0];
    Value weights = self->inputs[1];
    if (x->shape.rank < 1 || weights->shape.rank != 2) {
        assembly_fail(self, "it needs rows, and a matrix of weights");
        return NULL;
    }
    int last = x->shape.rank - 1;
    Value rows = reshape(step_factor(self, x, weights),
                         SHAPE(value_count(x) / x->shape.dims[last], x->shape.dims[last]));
    Value columns = transpose(weights);
    Value y = matmul(rows, columns, step_bias(self->inputs[2]));
    return reshape(y, shape_resize(x->shape, last, weights->shape.dims[0]));
}

static Value step_matmul(Assembly *self)
{
    self->width = WIDTH_NARROW;
    Value a = narrow(self->inputs[0]);
    return matmul(a, narrow(self->inputs[1]), NULL);
}

static Value step_attention(Assembly *self)
{
    enum { QUERIES, KEYS, VALUES, BIAS, RANK = 4 };
    Value *in = self->inputs;
    double scale = read_real(self, "scale");
    for (int i = QUERIES; i <= VALUES; i++) {
        if (in[i]->shape.rank != RANK)
            assembly_fail(self, "%s is not [batch, heads, tokens, width]", shape_text(in[i]->shape).text);
        in[i] = narrow(in[i]);
    }
    self->width = WIDTH_NARROW;
    return assembly_failed(self) ? NULL : attend(in[QUERIES], in[KEYS], in[VALUES], in[BIAS], scale);
}

/* ---- Batch norm ---- */

static Value statistic(Assembly *self, const char *key, DType type)
{
    const Variable *variable = tensor_named(self, key, type);
    bool is_updated = json_object_get(self->step, "batches") != NULL;
    if (variable && is_updated && variable->role != (type == DTYPE_F32 ? ROLE_BUFFER : ROLE_BUFFER_COUNT))
        assembly_fail(self, "\"%s\" must name a buffer", key);
    return !variable || assembly_failed(self) ? NULL : state_value(self, variable);
}

static Value step_batch_norm(Assembly *self)
{
    Value x = self->inputs[0];
    Node norm = {&batch_norm_operation, .operands = {[BATCH_NORM_X] = x}};
    norm.attributes.call.norm.epsilon = (float)read_real(self, "epsilon");
    norm.attributes.call.norm.momentum = (float)read_real(self, "momentum");
    norm.operands[BATCH_NORM_MEAN] = statistic(self, "mean", DTYPE_F32);
    norm.operands[BATCH_NORM_VARIANCE] = statistic(self, "variance", DTYPE_F32);
    if (json_object_get(self->step, "batches") && network_trains(self->network) &&
        !network_settings(self->network)->model.frozen_bn)
        norm.operands[BATCH_NORM_BATCHES] = statistic(self, "batches", DTYPE_I64);
    if (assembly_failed(self))
        return NULL;
    Shape channels = norm.operands[BATCH_NORM_MEAN]->shape;
    norm.operands[BATCH_NORM_GAMMA] =
        self->inputs[1] ? widen(self->inputs[1]) : filled(self->network, channels, 1);
    norm.operands[BATCH_NORM_BETA] =
        self->inputs[2] ? widen(self->inputs[2]) : filled(self->network, channels, 0);
    self->width = self->first_width;
    return network_apply(self->network, &norm);
}

/* ---- The table ---- */

static const StepKind KINDS[] = {
    {"image", step_image, 0, 0},
    {"tensor", step_tensor, 0, 0},
    {"number", step_number, 0, 0},
    {"uniform", step_uniform, 0, 0},
    {"element", step_element, 1, 2},
    {"detach", step_detach, 1, 1},
    {"reshape", step_reshape, 1, 1},
    {"expand", step_expand, 1, 1},
    {"permute", step_permute, 1, 1},
    {"slice", step_slice, 1, 1},
    {"concat", step_concat, 1, ANY_COUNT},
    {"pad", step_pad, 1, 1},
    {"take", step_take, 1, 1},
    {"sum", step_sum, 1, 1},
    {"mean", step_mean, 1, 1},
    {"maximum", step_maximum, 1, 1},
    {"standardize", step_standardize, 1, 1},
    {"softmax", step_softmax, 1, 1},
    {"linear", step_linear, 2, 3},
    {"matmul", step_matmul, 2, 2},
    {"attention", step_attention, 3, 4},
    {"batch_norm", step_batch_norm, 1, 3},
    {"conv", step_conv, 2, 3},
    {"conv_transposed", step_conv_transposed, 2, 3},
    {"max_pool", step_max_pool, 1, 1},
    {"average_pool", step_average_pool, 1, 1},
    {"resize", step_resize, 1, 1},
};

const StepKind *step_kind(const char *op)
{
    for (size_t i = 0; i < COUNT_OF(KINDS); i++)
        if (strcmp(KINDS[i].op, op) == 0)
            return &KINDS[i];
    return NULL;
}
