/* The descriptors of cuDNN's backend API, and the graphs of operations that they make up. */
#ifndef TRAINER_CUDA_DESCRIPTORS_H
#define TRAINER_CUDA_DESCRIPTORS_H

#include "base/dtype.h"
#include "trainer/cuda/libraries.h"

typedef cudnnBackendDescriptor_t Descriptor;

/* In bytes, of every tensor that cuDNN is given. */
enum { CUDNN_ALIGNMENT = 16 };

/* What cuDNN calls our tensor 0. Nothing says that it takes 0 for a name. */
enum { FIRST_TENSOR_ID = 1 };

/* A setting of a descriptor. One whose `value` is NULL is left unset. */
typedef struct {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *value;
} Attribute;

/* A list of them, which ends with one that has no count. */
#define ATTRIBUTES(...) ((const Attribute[]){__VA_ARGS__, {0}})
/* The one that names another descriptor, unless that is NULL. */
#define LINK(name, descriptor) \
    ((Attribute){name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, (descriptor) ? &(Descriptor){descriptor} : NULL})
/* The one that has sums taken in fp32. */
#define IN_FP32(name) ((Attribute){name, CUDNN_TYPE_DATA_TYPE, 1, &(cudnnDataType_t){CUDNN_DATA_FLOAT}})

/* A failure reads "cuDNN cannot ACTION: REASON". */
Status cudnn_check(cudnnStatus_t status, const char *action);

/* Empty ones, for cuDNN to fill. */
Status descriptors_create(cudnnBackendDescriptorType_t type, Descriptor *descriptors, size_t count);
/* The last first, passing over those that are NULL. */
void descriptors_destroy(Descriptor *descriptors, size_t count);

/* Creates, fills and finalizes. A failure leaves nothing behind. */
Status descriptor_make(cudnnBackendDescriptorType_t type, const Attribute *attributes,
                       Descriptor *descriptor);

/* ---- Graphs. The first failure sticks, and whatever is added after it is NULL. ---- */

enum { MAX_OPERATIONS = 20, MAX_GRAPH_PARTS = 4 * MAX_OPERATIONS };

/* It begins zeroed, and owns its descriptors. */
typedef struct {
    DType precision;
    Status status;
    Descriptor parts[MAX_GRAPH_PARTS];
    size_t part_count;
    Descriptor operations[MAX_OPERATIONS]; /* those of the parts that are, in order */
    size_t operation_count;
} OperationGraph;

typedef enum { ON_DEVICE, ON_HOST, NOT_STORED } Storage;

typedef struct {
    int64_t id; /* by which a run gives its address */
    DType type;
    Shape shape;
    int64_t strides[SHAPE_MAX_RANK];
    Storage storage;
} GraphTensor;

Descriptor graph_add(OperationGraph *graph, cudnnBackendDescriptorType_t type, const Attribute *attributes);
Descriptor graph_add_tensor(OperationGraph *graph, const GraphTensor *tensor);
void graph_add_operation(OperationGraph *graph, cudnnBackendDescriptorType_t type,
                         const Attribute *attributes);
/* y = x, or x and b, through one of cuDNN's functions of elements. `b` may be NULL. */
void graph_add_pointwise(OperationGraph *graph, cudnnPointwiseMode_t mode, Descriptor x, Descriptor b,
                         Descriptor y);
void graph_free(OperationGraph *graph);

#endif
