/* Each operation in ONNX's operators. The table is at the end. */
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/calls/resampling_maths.h"
#include "trainer/onnx/translation.h"

enum { X };

_Static_assert((int)NODE_OPERANDS <= ONNX_MAX_INPUTS, "a concatenation is one node");

static Wire operand(Translation *self, const Node *node, int place)
{
    return wire_of(self, node->operands[place]);
}

static Shape with_last(Shape list, int64_t item)
{
    list.dims[list.rank++] = item;
    return list;
}

static bool is_operation(Value x, const char *name)
{
    return strcmp(x->node->operation->name, name) == 0;
}

/* What x is that permutation of, or NULL. */
static Value unpermuted(Value x, Axes axes)
{
    bool matches = x->node->operation == &permute_operation && x->shape.rank == axes.rank &&
                   memcmp(x->node->attributes.axes.from, axes.from, (size_t)axes.rank * sizeof(int)) == 0;
    return matches ? x->node->operands[X] : NULL;
}

/* The attribute `number`, which cannot follow the batch as sizes do. */
static Wire fixed_number(Translation *self, const Node *node)
{
    if (float_bits(node->attributes.number) != float_bits(twin_of(self, node)->attributes.number))
        node_fail(node, "its number depends on the size of the batch, which an ONNX export leaves free");
    return onnx_number(self->graph, node->attributes.number);
}

/* ---- Where values come from and go ---- */

static Wire refuse_input(Translation *self, const Node *node)
{
    (void)self;
    node_fail(node, "an ONNX export has the normalised image, and no \"%s\" as it is", node->attributes.name);
    return WIRE_ABSENT;
}

/* The model's input stands for the batch's bytes with their channels first, and over 255. */
static Wire translate_normalize(Translation *self, const Node *node)
{
    Value bytes = unpermuted(node->operands[NORMALIZE_X], AXES(0, 3, 1, 2));
    if (!bytes || !is_operation(bytes, "input") || strcmp(bytes->node->attributes.name, "image") != 0 ||
        node->operands[NORMALIZE_SHIFT])
        node_fail(node, "an ONNX export has no input but the image");
    const NormalizeParams *params = &node->attributes.call.normalize;
    OnnxGraph *graph = self->graph;
    Shape by_channel = SHAPE(1, COUNT_OF(params->mean), 1, 1);
    Wire centred =
        ONNX(graph, "Sub", {self->image, onnx_constant(graph, ONNX_FLOAT, by_channel, params->mean)});
    return ONNX(graph, "Div", {centred, onnx_constant(graph, ONNX_FLOAT, by_channel, params->std)});
}

static Wire translate_variable(Translation *self, const Node *node)
{
    const StateTensor *tensor = &node->attributes.variable->tensor;
    if (tensor->type != DTYPE_F32 && tensor->type != DTYPE_I32)
        node_fail(node, "%s is not fp32, and cannot be exported to ONNX", tensor->name);
    return onnx_weights(self->graph, tensor->name, tensor->type == DTYPE_I32 ? ONNX_INT32 : ONNX_FLOAT,
                        tensor->shape, self->weights + tensor->offset);
}

static Wire expand_to(Translation *self, Wire x, Value y)
{
    return ONNX(self->graph, "Expand", {x, sizes_wire(self, sizes_of(self, y))});
}

static Wire translate_constant(Translation *self, const Node *node)
{
    Wire value = fixed_number(self, node);
    return node->shape.rank == 0 ? value : expand_to(self, value, node->operands[RESULT]);
}

static Wire translate_output(Translation *self, const Node *node)
{
    Value x = node->operands[X];
    self->results[self->result_count++] = (OnnxResult){wire_of(self, x), sizes_of(self, x)};
    return NULL;
}

/* ---- Rearrangements ---- */

static Wire translate_same(Translation *self, const Node *node)
{
    return operand(self, node, X);
}

/* One size that follows the batch can be left for Reshape to work out, which keeps the shape a constant. */
static Wire reshape_to(Translation *self, Wire x, Value y)
{
    Shape sizes = sizes_of(self, y);
    if (sizes_count_free(sizes) > 1)
        return ONNX(self->graph, "Reshape", {x, sizes_wire(self, sizes)});
    for (int axis = 0; axis < sizes.rank; axis++)
        sizes.dims[axis] = sizes.dims[axis] < 0 ? -1 : sizes.dims[axis];
    return ONNX(self->graph, "Reshape", {x, onnx_list(self->graph, sizes)});
}

static Wire translate_reshape(Translation *self, const Node *node)
{
    return reshape_to(self, operand(self, node, X), node->operands[RESULT]);
}

static Wire translate_permute(Translation *self, const Node *node)
{
    Shape order = {0};
    for (int axis = 0; axis < node->attributes.axes.rank; axis++)
        order = with_last(order, node->attributes.axes.from[axis]);
    return ONNX(self->graph, "Transpose", {operand(self, node, X)}, {ONNX_INTS("perm", order)});
}

static Wire translate_expand(Translation *self, const Node *node)
{
    return expand_to(self, operand(self, node, X), node->operands[RESULT]);
}

static Wire translate_slice(Translation *self, const Node *node)
{
    const Attributes *ours = &node->attributes;
    const Attributes *theirs = &twin_of(self, node)->attributes;
    Shape ends = sizes_compare(node, SHAPE(ours->first, ours->first + ours->count),
                               SHAPE(theirs->first, theirs->first + theirs->count));
    return ONNX(self->graph, "Slice",
                {operand(self, node, X), sizes_wire(self, SHAPE(ends.dims[0])),
                 sizes_wire(self, SHAPE(ends.dims[1])), onnx_list(self->graph, SHAPE(ours->axis))});
}

static Wire translate_concat(Translation *self, const Node *node)
{
    OnnxNode joined = {"Concat", .attributes = {ONNX_INT("axis", node->attributes.axis)}};
    for (int i = 0; node_reads(node, i); i++)
        joined.inputs[i] = operand(self, node, i);
    return onnx_apply(self->graph, &joined);
}

static Wire translate_gather(Translation *self, const Node *node)
{
    Value index = node->operands[GATHER_INDEX];
    if (node->operands[GATHER_WEIGHTS] || value_count(index) != index->shape.dims[1])
        node_fail(node, "only plain picking of rows can be exported to ONNX");
    Wire list = ONNX(self->graph, "Reshape", {wire_of(self, index), onnx_list(self->graph, SHAPE(-1))});
    return ONNX(self->graph, "Gather", {operand(self, node, GATHER_X), list});
}

/* ---- Maxima, sums and products ---- */

static Wire translate_segment_max(Translation *self, const Node *node)
{
    if (node->operands[SEGMENT_MAX_LIVE])
        node_fail(node, "a sparse input cannot be exported to ONNX");
    Shape y = sizes_of(self, node->operands[SEGMENT_MAX_Y]);
    int64_t run = value_samples(node->operands[SEGMENT_MAX_X]) / node->shape.dims[0];
    Wire runs =
        ONNX(self->graph, "Reshape",
             {operand(self, node, SEGMENT_MAX_X), sizes_wire(self, SHAPE(y.dims[0], run, y.dims[1]))});
    return ONNX(self->graph, "ReduceMax", {runs}, {ONNX_INTS("axes", SHAPE(1)), ONNX_INT("keepdims", 0)});
}

static bool is_mean(const Node *sum)
{
    double share = (double)shape_count(sum->shape) / (double)value_count(sum->operands[X]);
    return sum->attributes.number == (float)share;
}

static Wire translate_sum(Translation *self, const Node *node)
{
    OnnxGraph *graph = self->graph;
    Shape from = node->operands[X]->shape;
    Shape to = shape_at_rank(node->shape, from.rank);
    Shape axes = {0};
    for (int axis = 0; axis < from.rank; axis++)
        if (to.dims[axis] != from.dims[axis])
            axes = with_last(axes, axis);

    /* To ONNX, no axes would mean all. */
    Wire y = operand(self, node, X);
    bool averages = is_mean(node) && is_mean(twin_of(self, node));
    if (axes.rank > 0)
        y = averages ? ONNX(graph, "ReduceMean", {y}, {ONNX_INTS("axes", axes)})
                     : ONNX(graph, "ReduceSum", {y, onnx_list(graph, axes)});
    if (!averages && node->attributes.number != 1)
        y = ONNX(graph, "Mul", {y, fixed_number(self, node)});
    return node->shape.rank == from.rank ? y : reshape_to(self, y, node->operands[RESULT]);
}

/* Gemm takes a linear layer's weights as they are stored, and its bias. It knows only matrices. */
static Wire translate_matmul(Translation *self, const Node *node)
{
    Value b = node->operands[MATMUL_B];
    Value stored = node->operands[MATMUL_Y]->shape.rank == 2 ? unpermuted(b, AXES(1, 0)) : NULL;
    Wire a = operand(self, node, MATMUL_A);
    Wire bias = operand(self, node, MATMUL_BIAS);
    if (stored)
        return ONNX(self->graph, "Gemm", {a, wire_of(self, stored), bias}, {ONNX_INT("transB", 1)});
    Wire y = ONNX(self->graph, "MatMul", {a, wire_of(self, b)});
    return bias ? ONNX(self->graph, "Add", {y, bias}) : y;
}

/* Softmax makes NaNs of a row whose keys the bias hides altogether. */
static Wire translate_attention(Translation *self, const Node *node)
{
    OnnxGraph *graph = self->graph;
    Wire bias = operand(self, node, ATTENTION_BIAS);
    Wire queries = ONNX(graph, "Mul", {operand(self, node, ATTENTION_Q), fixed_number(self, node)});
    Wire keys =
        ONNX(graph, "Transpose", {operand(self, node, ATTENTION_K)}, {ONNX_INTS("perm", SHAPE(0, 1, 3, 2))});
    Wire scores = ONNX(graph, "MatMul", {queries, keys});
    if (bias)
        scores = ONNX(graph, "Add", {scores, bias});
    Wire weights = ONNX(graph, "Softmax", {scores}, {ONNX_INT("axis", -1)});
    if (bias)
        weights = ONNX(graph, "Where", {ONNX(graph, "IsNaN", {weights}), onnx_number(graph, 0), weights});
    return ONNX(graph, "MatMul", {weights, operand(self, node, ATTENTION_V)});
}

/* ---- Windows ---- */

typedef struct {
    Shape kernel;
    Shape strides;
    Shape pads; /* before each axis, then after each */
} Sides;

static Sides sides_of(const Window *window, Value x)
{
    int count = x->shape.rank - FIRST_SPATIAL_AXIS;
    Sides sides = {{.rank = count}, {.rank = count}, {.rank = 2 * count}};
    for (int i = 0, at = SPATIAL_AXES - count; i < count; i++, at++) {
        sides.kernel.dims[i] = window->kernel[at];
        sides.strides.dims[i] = window->stride[at];
        sides.pads.dims[i] = sides.pads.dims[count + i] = window->padding[at];
    }
    return sides;
}

#define WINDOW_ATTRIBUTES(sides)                                                      \
    ONNX_INTS("kernel_shape", (sides).kernel), ONNX_INTS("strides", (sides).strides), \
        ONNX_INTS("pads", (sides).pads)

static Wire translate_conv(Translation *self, const Node *node)
{
    const ConvParams *params = &node->attributes.call.conv;
    Sides sides = sides_of(&params->window, node->operands[CONV_X]);
    return ONNX(self->graph, "Conv",
                {operand(self, node, CONV_X), operand(self, node, CONV_W), operand(self, node, CONV_BIAS)},
                {WINDOW_ATTRIBUTES(sides), ONNX_INT("group", params->groups)});
}

static Wire translate_conv_transposed(Translation *self, const Node *node)
{
    const ConvParams *params = &node->attributes.call.conv;
    Sides sides = sides_of(&params->window, node->operands[CONV_BACKWARD_DATA_DY]);
    /* The places at the far end that the convolution's last stride does not reach. */
    Shape spare = sides.kernel;
    for (int i = 0; i < spare.rank; i++) {
        int64_t padded = node->shape.dims[FIRST_SPATIAL_AXIS + i] + 2 * sides.pads.dims[i];
        spare.dims[i] = (padded - sides.kernel.dims[i]) % sides.strides.dims[i];
    }
    return ONNX(
        self->graph, "ConvTranspose",
        {operand(self, node, CONV_BACKWARD_DATA_DY), operand(self, node, CONV_BACKWARD_DATA_W),
         operand(self, node, CONV_BACKWARD_DATA_BIAS)},
        {WINDOW_ATTRIBUTES(sides), ONNX_INT("group", params->groups), ONNX_INTS("output_padding", spare)});
}

static Wire translate_max_pool(Translation *self, const Node *node)
{
    Sides sides = sides_of(&node->attributes.call.pool, node->operands[MAX_POOL_X]);
    return ONNX(self->graph, "MaxPool", {operand(self, node, MAX_POOL_X)}, {WINDOW_ATTRIBUTES(sides)});
}

/* ---- Norms ---- */

static Wire translate_batch_norm(Translation *self, const Node *node)
{
    if (node->operands[BATCH_NORM_LIVE])
        node_fail(node, "a sparse input cannot be exported to ONNX");
    return ONNX(self->graph, "BatchNormalization",
                {operand(self, node, BATCH_NORM_X), operand(self, node, BATCH_NORM_GAMMA),
                 operand(self, node, BATCH_NORM_BETA), operand(self, node, BATCH_NORM_MEAN),
                 operand(self, node, BATCH_NORM_VARIANCE)},
                {ONNX_REAL("epsilon", node->attributes.call.norm.epsilon)});
}

static Wire translate_softmax(Translation *self, const Node *node)
{
    return ONNX(self->graph, "Softmax", {operand(self, node, SOFTMAX_X)}, {ONNX_INT("axis", -1)});
}

/* ---- Resizing ---- */

/* Resize finds a source in floating point, and at an uneven ratio may round to its neighbour. */
static Wire gather_nearest(OnnxGraph *graph, Wire x, Shape from, Shape to)
{
    for (int axis = FIRST_SPATIAL_AXIS; axis < to.rank; axis++) {
        int64_t *sources = memory_new((size_t)to.dims[axis], sizeof *sources);
        for (int64_t i = 0; i < to.dims[axis]; i++)
            sources[i] = i * from.dims[axis] / to.dims[axis];
        x = ONNX(graph, "Gather", {x, onnx_constant(graph, ONNX_INT64, SHAPE(to.dims[axis]), sources)},
                 {ONNX_INT("axis", axis)});
        free(sources);
    }
    return x;
}

static Wire translate_resize(Translation *self, const Node *node)
{
    Shape from = node->operands[RESIZE_FROM]->shape;
    bool linear = node->attributes.call.interpolation == INTERPOLATE_LINEAR;
    Wire x = operand(self, node, RESIZE_FROM);
    for (int axis = FIRST_SPATIAL_AXIS; axis < from.rank && !linear; axis++)
        if (node->shape.dims[axis] % from.dims[axis] != 0)
            return gather_nearest(self->graph, x, from, node->shape);
    return ONNX(self->graph, "Resize",
                {x, WIRE_ABSENT, WIRE_ABSENT, sizes_wire(self, sizes_of(self, node->operands[RESIZE_TO]))},
                {ONNX_WORD("mode", linear ? "linear" : "nearest"),
                 ONNX_WORD("coordinate_transformation_mode", linear ? "half_pixel" : "asymmetric"),
                 ONNX_WORD("nearest_mode", "floor")});
}

static Wire translate_resampling(Translation *self, const Node *node)
{
    const int64_t *dims = node->shape.dims;
    float *weights = memory_new((size_t)shape_count(node->shape), sizeof *weights);
    for (int64_t out = 0; out < dims[0]; out++)
        resampling_row(&node->attributes.call.resampling, (int)dims[1], (int)dims[0], (int)out,
                       weights + out * dims[1]);
    Wire table = onnx_constant(self->graph, ONNX_FLOAT, node->shape, weights);
    free(weights);
    return table;
}

/* ---- The table ---- */

static const Rule RULES[] = {
    {"input", .translate = refuse_input, .on_demand = true},
    {"variable", .translate = translate_variable},
    {"constant", .translate = translate_constant},
    {"normalize", .translate = translate_normalize},
    {"output", .translate = translate_output},
    {"element", .translate = translate_element},
    {"stop_gradient", .translate = translate_same},
    {"reshape", .translate = translate_reshape},
    {"permute", .translate = translate_permute, .on_demand = true},
    {"expand", .translate = translate_expand},
    {"slice", .translate = translate_slice},
    {"concat", .translate = translate_concat},
    {"gather", .translate = translate_gather},
    {"segment_max", .translate = translate_segment_max},
    {"sum", .translate = translate_sum},
    {"matmul", .translate = translate_matmul},
    {"attention", .translate = translate_attention},
    {"conv", .translate = translate_conv},
    {"conv_transposed", .translate = translate_conv_transposed},
    {"max_pool", .translate = translate_max_pool},
    {"batch_norm", .translate = translate_batch_norm},
    {"standardize", .translate = translate_same}, /* general operations have computed it */
    {"softmax", .translate = translate_softmax},
    {"resize", .translate = translate_resize},
    {"resampling", .translate = translate_resampling},
};

const Rule *rule_for(const Operation *operation)
{
    for (size_t i = 0; i < COUNT_OF(RULES); i++)
        if (strcmp(RULES[i].operation, operation->name) == 0)
            return &RULES[i];
    return NULL;
}
