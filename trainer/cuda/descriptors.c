/* Making and destroying cuDNN's descriptors. */
#include "trainer/cuda/descriptors.h"

#include <assert.h>

Status cudnn_check(cudnnStatus_t status, const char *action)
{
    if (status == CUDNN_STATUS_SUCCESS)
        return STATUS_OK;
    char detail[512] = "";
    nvidia.cudnnGetLastErrorString(detail, sizeof detail);
    detail[strcspn(detail, "\n")] = '\0';
    return FAIL(STATUS_FAILED, "cuDNN cannot %s: %s%s%s", action, nvidia.cudnnGetErrorString(status),
                *detail ? ": " : "", detail);
}

Status descriptors_create(cudnnBackendDescriptorType_t type, Descriptor *descriptors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(cudnn_check(nvidia.cudnnBackendCreateDescriptor(type, &descriptors[i]), "create a descriptor"));
    return STATUS_OK;
}

void descriptors_destroy(Descriptor *descriptors, size_t count)
{
    while (count-- > 0) {
        if (descriptors[count])
            nvidia.cudnnBackendDestroyDescriptor(descriptors[count]);
        descriptors[count] = NULL;
    }
}

Status descriptor_make(cudnnBackendDescriptorType_t type, const Attribute *attributes, Descriptor *descriptor)
{
    TRY(descriptors_create(type, descriptor, 1));
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    for (const Attribute *next = attributes; next->count && status == CUDNN_STATUS_SUCCESS; next++)
        if (next->value)
            status = nvidia.cudnnBackendSetAttribute(*descriptor, next->name, next->type, next->count,
                                                     next->value);
    if (status == CUDNN_STATUS_SUCCESS)
        status = nvidia.cudnnBackendFinalize(*descriptor);
    Status checked = cudnn_check(status, "make a plan");
    if (checked != STATUS_OK)
        descriptors_destroy(descriptor, 1);
    return checked;
}

/* ---- Graphs ---- */

Descriptor graph_add(OperationGraph *graph, cudnnBackendDescriptorType_t type, const Attribute *attributes)
{
    assert(graph->part_count < MAX_GRAPH_PARTS);
    Descriptor *part = &graph->parts[graph->part_count++];
    if (graph->status == STATUS_OK)
        graph->status = descriptor_make(type, attributes, part);
    return *part;
}

Descriptor graph_add_tensor(OperationGraph *graph, const GraphTensor *tensor)
{
    static const cudnnDataType_t types[] = {
        [DTYPE_F32] = CUDNN_DATA_FLOAT, [DTYPE_BF16] = CUDNN_DATA_BFLOAT16, [DTYPE_F16] = CUDNN_DATA_HALF};
    static const bool yes = true;
    Storage storage = tensor->storage;
    return graph_add(
        graph, CUDNN_BACKEND_TENSOR_DESCRIPTOR,
        ATTRIBUTES(
            {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &types[tensor->type]},
            {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, tensor->shape.rank, tensor->shape.dims},
            {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, tensor->shape.rank, tensor->strides},
            {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &(int64_t){FIRST_TENSOR_ID + tensor->id}},
            {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &(int64_t){CUDNN_ALIGNMENT}},
            {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, storage == NOT_STORED ? &yes : NULL},
            {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, storage == ON_HOST ? &yes : NULL}));
}

void graph_add_operation(OperationGraph *graph, cudnnBackendDescriptorType_t type,
                         const Attribute *attributes)
{
    assert(graph->operation_count < MAX_OPERATIONS);
    graph->operations[graph->operation_count++] = graph_add(graph, type, attributes);
}

void graph_add_pointwise(OperationGraph *graph, cudnnPointwiseMode_t mode, Descriptor x, Descriptor b,
                         Descriptor y)
{
    Descriptor how = graph_add(graph, CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
                               ATTRIBUTES({CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &mode},
                                          IN_FP32(CUDNN_ATTR_POINTWISE_MATH_PREC)));
    graph_add_operation(graph, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
                        ATTRIBUTES(LINK(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, how),
                                   LINK(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x),
                                   LINK(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, b),
                                   LINK(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y)));
}

void graph_free(OperationGraph *graph)
{
    descriptors_destroy(graph->parts, graph->part_count);
    *graph = (OperationGraph){0};
}
