/* A convolution as a graph, channels-last and accumulated in fp32: by itself, or with its tail. */
#include "trainer/cuda/graphs.h"

#define CUDNN_DIRECTION(KIND, SHORT, X, W, Y)                                                                \
    {                                                                                                        \
        CUDNN_BACKEND_OPERATION_CONVOLUTION_##KIND##_DESCRIPTOR,                                             \
            {CUDNN_ATTR_OPERATION_CONVOLUTION_##SHORT##_##X, CUDNN_ATTR_OPERATION_CONVOLUTION_##SHORT##_##W, \
             CUDNN_ATTR_OPERATION_CONVOLUTION_##SHORT##_##Y},                                                \
            CUDNN_ATTR_OPERATION_CONVOLUTION_##SHORT##_CONV_DESC,                                            \
            CUDNN_ATTR_OPERATION_CONVOLUTION_##SHORT##_ALPHA,                                                \
            CUDNN_ATTR_OPERATION_CONVOLUTION_##SHORT##_BETA                                                  \
    }

typedef struct {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t tensors[SIDE_COUNT], window, alpha, beta;
} Direction;

static const Direction directions[] = {
    [CALL_CONV] = CUDNN_DIRECTION(FORWARD, FORWARD, X, W, Y),
    [CALL_CONV_BACKWARD_DATA] = CUDNN_DIRECTION(BACKWARD_DATA, BWD_DATA, DX, W, DY),
    [CALL_CONV_BACKWARD_WEIGHTS] = CUDNN_DIRECTION(BACKWARD_FILTER, BWD_FILTER, X, DW, DY),
};

/* cuDNN wants sizes in the order N, C, (D,) H, W whatever the layout, which shows in the strides alone. */
static Descriptor add_tensor(const ConvProblem *problem, const Volume *volume, int id, OperationGraph *graph)
{
    bool stored = id < TAIL_TENSORS;
    GraphTensor tensor = {id,
                          stored ? problem->type : DTYPE_F32,
                          {2 + problem->axes, {volume->samples, volume->channels}},
                          {volume->channels, 1},
                          stored ? ON_DEVICE : NOT_STORED};
    for (int axis = problem->axes - 1; axis >= 0; axis--) {
        tensor.shape.dims[2 + axis] = volume->size[SPATIAL_AXES - problem->axes + axis];
        tensor.strides[2 + axis] = tensor.strides[0];
        tensor.strides[0] *= tensor.shape.dims[2 + axis];
    }
    return graph_add_tensor(graph, &tensor);
}

static Descriptor add_window(const ConvProblem *problem, OperationGraph *graph)
{
    int64_t axes = problem->axes;
    int64_t padding[SPATIAL_AXES];
    int64_t stride[SPATIAL_AXES];
    const int64_t dilation[SPATIAL_AXES] = {1, 1, 1};
    for (int axis = 0; axis < axes; axis++) {
        padding[axis] = problem->window.padding[SPATIAL_AXES - axes + axis];
        stride[axis] = problem->window.stride[SPATIAL_AXES - axes + axis];
    }
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    return graph_add(graph, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
                     ATTRIBUTES(IN_FP32(CUDNN_ATTR_CONVOLUTION_COMP_TYPE),
                                {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
                                {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &axes},
                                {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, axes, padding},
                                {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, axes, padding},
                                {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, axes, dilation},
                                {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, axes, stride}));
}

/* Yields y, which gets that id. */
static Descriptor add_convolution(const ConvProblem *problem, int y_id, OperationGraph *graph)
{
    Descriptor tensors[SIDE_COUNT];
    for (int side = 0; side < SIDE_COUNT; side++)
        tensors[side] = add_tensor(problem, &problem->volumes[side], side == SIDE_Y ? y_id : side, graph);
    Descriptor window = add_window(problem, graph);
    const Direction *direction = &directions[problem->direction];
    graph->precision = problem->type;
    graph_add_operation(graph, direction->type,
                        ATTRIBUTES(LINK(direction->tensors[SIDE_X], tensors[SIDE_X]),
                                   LINK(direction->tensors[SIDE_W], tensors[SIDE_W]),
                                   LINK(direction->tensors[SIDE_Y], tensors[SIDE_Y]),
                                   LINK(direction->window, window),
                                   {direction->alpha, CUDNN_TYPE_FLOAT, 1, &(float){1}},
                                   {direction->beta, CUDNN_TYPE_FLOAT, 1, &(float){0}}));
    return tensors[SIDE_Y];
}

void conv_graph(const ConvProblem *problem, OperationGraph *graph)
{
    add_convolution(problem, SIDE_Y, graph);
}

/* The order is that of the pattern for which cuDNN has precompiled engines. */
void conv_tail_graph(const Call *call, OperationGraph *graph)
{
    ConvProblem problem = conv_problem(call);
    const Volume *y = &problem.volumes[SIDE_Y];
    bool activates = call->params.conv.activation == ACTIVATION_RELU;
    int passing_id = TAIL_TENSORS;
    Descriptor sum = add_convolution(&problem, passing_id++, graph);
    if (tensor_present(&call->operands[CONV_RESIDUAL])) {
        Descriptor joined = add_tensor(&problem, y, passing_id++, graph);
        graph_add_pointwise(graph, CUDNN_POINTWISE_ADD, sum, add_tensor(&problem, y, TAIL_RESIDUAL, graph),
                            joined);
        sum = joined;
    }
    Descriptor bias = add_tensor(&problem, &(Volume){1, {1, 1, 1}, y->channels}, TAIL_BIAS, graph);
    Descriptor biased = add_tensor(&problem, y, activates ? passing_id : SIDE_Y, graph);
    graph_add_pointwise(graph, CUDNN_POINTWISE_ADD, sum, bias, biased);
    if (activates)
        graph_add_pointwise(graph, CUDNN_POINTWISE_RELU_FWD, biased, NULL,
                            add_tensor(&problem, y, SIDE_Y, graph));
}
