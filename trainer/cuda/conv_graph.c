/* A convolution as a graph of one operation, channels-last, accumulated in fp32. */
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
static Descriptor add_tensor(const ConvProblem *problem, Side side, OperationGraph *graph)
{
    const Volume *volume = &problem->volumes[side];
    GraphTensor tensor = {side,
                          problem->type,
                          {2 + problem->axes, {volume->samples, volume->channels}},
                          {volume->channels, 1},
                          ON_DEVICE};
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

void conv_graph(const ConvProblem *problem, OperationGraph *graph)
{
    Descriptor tensors[SIDE_COUNT];
    for (Side side = 0; side < SIDE_COUNT; side++)
        tensors[side] = add_tensor(problem, side, graph);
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
}
