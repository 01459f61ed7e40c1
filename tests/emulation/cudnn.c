/* cuDNN's backend API, for graphs of one convolution and for fusions. Its engines include one of each kind
 * that must be passed over, and those are the fastest. */
#include <cudnn.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tests/emulation/fusion.h"

enum { NO_NOTE = -1, TENSORS = 3 };

typedef struct {
    int note;
    Flaw flaw;
    int cost;
    int launch_cost; /* that a graph saves */
    int64_t workspace_bytes;
    bool unbuildable;
    bool unrunnable;
    bool fallback;
    bool fuses; /* it also takes several operations, and is then compiled at run time unless they convolve */
} Engine;

static const Engine engines[] = {
    {.note = CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, .flaw = FLAW_TF32, .cost = 1},
    {.note = NO_NOTE, .cost = 1, .unbuildable = true, .fuses = true},
    {.note = NO_NOTE, .cost = 1, .unrunnable = true},
    {.note = NO_NOTE, .cost = 1, .workspace_bytes = (int64_t)1 << 40},
    {.note = CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, .flaw = FLAW_NOISE, .cost = 2, .workspace_bytes = 512},
    {.note = NO_NOTE, .cost = 5},
    {.note = CUDNN_NUMERICAL_NOTE_TENSOR_CORE,
     .flaw = FLAW_TF32,
     .cost = 3,
     .launch_cost = 5,
     .workspace_bytes = 1024,
     .fuses = true},
    {.note = NO_NOTE, .cost = 4, .workspace_bytes = 2048, .fallback = true},
    {.note = CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, .cost = 1, .workspace_bytes = 4096},
};

struct cudnnContext {
    cudaStream_t stream;
};

#define DIRECTION(KIND, SHORT, X, W, Y, kind)                                                                \
    {                                                                                                        \
        CUDNN_BACKEND_OPERATION_CONVOLUTION_##KIND##_DESCRIPTOR, kind,                                       \
            {CUDNN_ATTR_OPERATION_CONVOLUTION_##SHORT##_##X, CUDNN_ATTR_OPERATION_CONVOLUTION_##SHORT##_##W, \
             CUDNN_ATTR_OPERATION_CONVOLUTION_##SHORT##_##Y},                                                \
            CUDNN_ATTR_OPERATION_CONVOLUTION_##SHORT##_CONV_DESC,                                            \
            CUDNN_ATTR_OPERATION_CONVOLUTION_##SHORT##_ALPHA,                                                \
            CUDNN_ATTR_OPERATION_CONVOLUTION_##SHORT##_BETA                                                  \
    }

static const struct Direction {
    cudnnBackendDescriptorType_t type;
    CallKind kind;
    cudnnBackendAttributeName_t tensors[TENSORS], window, alpha, beta;
} directions[] = {
    DIRECTION(FORWARD, FORWARD, X, W, Y, CALL_CONV),
    DIRECTION(BACKWARD_DATA, BWD_DATA, DX, W, DY, CALL_CONV_BACKWARD_DATA),
    DIRECTION(BACKWARD_FILTER, BWD_FILTER, X, DW, DY, CALL_CONV_BACKWARD_WEIGHTS),
};

static bool is_fusion(const Description *graph)
{
    return attribute(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS)->count > 1;
}

/* The graph's first operation, if that is a convolution. */
static const struct Direction *direction_of(const Description *graph)
{
    for (size_t i = 0; i < COUNT_OF(directions); i++)
        if (directions[i].type == child(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS)->type)
            return &directions[i];
    return NULL;
}

static const Description *configuration_of(const Description *plan)
{
    return child(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
}

/* ---- Descriptors ---- */

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor)
{
    Description *description = memory_new(1, sizeof *description);
    description->type = descriptorType;
    *descriptor = description;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor)
{
    free(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t elementCount,
                                       const void *arrayOfElements)
{
    Description *description = descriptor;
    if (description->finalized || description->count == MAX_ATTRIBUTES || elementCount > MAX_VALUES)
        return CUDNN_STATUS_BAD_PARAM;
    bool wide = attributeType == CUDNN_TYPE_INT64 || attributeType == CUDNN_TYPE_VOID_PTR ||
                attributeType == CUDNN_TYPE_HANDLE || attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    size_t bytes = wide ? sizeof(int64_t) : attributeType == CUDNN_TYPE_BOOLEAN ? sizeof(bool) : sizeof(int);
    Attribute *added = &description->attributes[description->count++];
    *added = (Attribute){.name = attributeName, .count = elementCount};
    memcpy(added->integers, arrayOfElements, (size_t)elementCount * bytes);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor)
{
    Description *description = descriptor;
    if (description->type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
        attribute(description, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
    if (description->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
        attribute(description, CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
        if (outside_capture() != cudaSuccess || engines[configuration_of(description)->engine].unbuildable)
            return CUDNN_STATUS_NOT_SUPPORTED;
    }
    description->finalized = true;
    return CUDNN_STATUS_SUCCESS;
}

static void name_engine(Description *description, const Description *graph, int64_t engine)
{
    description->graph = graph;
    description->engine = engine;
    description->finalized = true;
}

/* Asked for a count alone, it promises more than it will deliver, as the real one does. */
static int64_t list_engines(const Description *heuristic, int64_t room, Description **configurations)
{
    if (room == 0)
        return COUNT_OF(engines);
    bool fallback = attribute(heuristic, CUDNN_ATTR_ENGINEHEUR_MODE)->enumerator == CUDNN_HEUR_MODE_FALLBACK;
    const Description *graph = child(heuristic, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    int64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(engines) && count < room; i++)
        if (engines[i].fallback == fallback && (engines[i].fuses || !is_fusion(graph)))
            name_engine(configurations[count++], graph, (int64_t)i);
    return count;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements)
{
    (void)attributeType;
    const Description *description = descriptor;
    if (!description->finalized)
        return CUDNN_STATUS_NOT_INITIALIZED;
    *elementCount = 1;
    switch (attributeName) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
        *elementCount = list_engines(description, requestedElementCount, arrayOfElements);
        break;
    case CUDNN_ATTR_ENGINECFG_ENGINE:
    case CUDNN_ATTR_ENGINECFG_KNOB_CHOICES:
        name_engine(*(Description **)arrayOfElements, description->graph, description->engine);
        break;
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
    case CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE:
        *(int64_t *)arrayOfElements = description->engine;
        break;
    case CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE:
        *(cudnnBackendKnobType_t *)arrayOfElements = CUDNN_KNOB_TYPE_TILE_SIZE;
        break;
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
        *(int *)arrayOfElements = engines[description->engine].note;
        *elementCount = engines[description->engine].note != NO_NOTE;
        break;
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE:
        *(int *)arrayOfElements = CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
        *elementCount = !direction_of(description->graph);
        break;
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
        *(int64_t *)arrayOfElements = engines[configuration_of(description)->engine].workspace_bytes;
        break;
    default:
        return CUDNN_STATUS_NOT_SUPPORTED;
    }
    return CUDNN_STATUS_SUCCESS;
}

/* ---- Execution ---- */

static Tensor read_tensor(const Description *description, const Description *pack)
{
    const Attribute *sizes = attribute(description, CUDNN_ATTR_TENSOR_DIMENSIONS);
    const Attribute *strides = attribute(description, CUDNN_ATTR_TENSOR_STRIDES);
    int rank = (int)sizes->count;
    Tensor tensor = {described_address(description, pack), described_type(description), {.rank = rank}};
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        int theirs = axis == rank - 1 ? 1 : axis + (axis > 0);
        require(strides->integers[theirs] == stride, "a tensor is not dense and channels-last");
        tensor.shape.dims[axis] = sizes->integers[theirs];
        stride *= sizes->integers[theirs];
    }
    require(on_device(tensor.data, tensor_bytes(&tensor)), "a tensor is not within device memory");
    return tensor;
}

static Window read_window(const Description *description, Shape weights)
{
    require(attribute(description, CUDNN_ATTR_CONVOLUTION_CONV_MODE)->enumerator == CUDNN_CROSS_CORRELATION &&
                attribute(description, CUDNN_ATTR_CONVOLUTION_COMP_TYPE)->enumerator == CUDNN_DATA_FLOAT,
            "only cross-correlation in fp32 is emulated");
    Window window = {{1, 1, 1}, {1, 1, 1}, {0}};
    int64_t axes = attribute(description, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS)->integers[0];
    for (int axis = 0; axis < axes; axis++) {
        int64_t own = SPATIAL_AXES - axes + axis;
        window.kernel[own] = (int)weights.dims[1 + axis];
        window.stride[own] =
            (int)attribute(description, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES)->integers[axis];
        window.padding[own] =
            (int)attribute(description, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS)->integers[axis];
        require(attribute(description, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)->integers[axis] ==
                        window.padding[own] &&
                    attribute(description, CUDNN_ATTR_CONVOLUTION_DILATIONS)->integers[axis] == 1,
                "only even padding without dilation is emulated");
    }
    return window;
}

/* The faults strike the fastest of the engines that may be used in 16 bits, or all. */
static Flaw flaw_of(const Engine *engine)
{
    bool struck = engine->note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    if (fault("engines") || (struck && fault("engine")))
        return FLAW_WRONG;
    if (struck && fault("hang"))
        return FLAW_HANG;
    if (struck && fault("noise"))
        return FLAW_NOISE;
    return struck && fault("crash") ? FLAW_CRASH : engine->flaw;
}

static int cost_of(const Engine *engine)
{
    if (engine - engines == setting("MILLRACE_EMULATION_FASTEST", -1))
        return 1;
    return engine->cost + (capturing() ? 0 : engine->launch_cost);
}

/* One that other operations follow leaves its result where the last of those will. */
static void queue_convolution(const Description *graph, const Description *pack, const Engine *engine,
                              cudaStream_t stream)
{
    const Description *operation = child(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS);
    const struct Direction *direction = direction_of(graph);
    require(attribute(operation, direction->alpha)->real == 1 &&
                attribute(operation, direction->beta)->real == 0,
            "only alpha 1 and beta 0 are emulated");

    Convolution convolution = {
        .direction = direction->kind,
        .flaw = flaw_of(engine),
        .workspace = attribute(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE)->pointers[0],
        .workspace_bytes = (size_t)engine->workspace_bytes,
    };
    for (int i = 0; i < TENSORS; i++) {
        bool passes = is_fusion(graph) && i == TENSORS - 1;
        convolution.tensors[i] =
            read_tensor(passes ? fusion_result(graph) : child(operation, direction->tensors[i]), pack);
        require(convolution.tensors[i].type == convolution.tensors[0].type, "no engine mixes types");
    }
    convolution.window = read_window(child(operation, direction->window), convolution.tensors[1].shape);
    stream_queue(stream, convolution_compute, &convolution, sizeof convolution, cost_of(engine));
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack)
{
    const Description *configuration = configuration_of(executionPlan);
    const Description *graph = configuration->graph;
    const Engine *engine = &engines[configuration->engine];
    if (engine->unrunnable)
        return CUDNN_STATUS_EXECUTION_FAILED;
    const void *workspace = attribute(variantPack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE)->pointers[0];
    require(!engine->workspace_bytes || on_device(workspace, (size_t)engine->workspace_bytes),
            "a workspace is not within device memory");
    bool convolves = direction_of(graph) != NULL;
    if (convolves)
        queue_convolution(graph, variantPack, engine, handle->stream);
    if (is_fusion(graph))
        fusion_queue(graph, variantPack, convolves, flaw_of(engine), handle->stream,
                     convolves ? 0 : cost_of(engine));
    return CUDNN_STATUS_SUCCESS;
}

/* ---- The handle ---- */

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    *handle = memory_new(1, sizeof **handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    free(handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId)
{
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

size_t cudnnGetVersion(void)
{
    return (size_t)setting("MILLRACE_EMULATION_CUDNN", CUDNN_VERSION);
}

size_t cudnnGetCudartVersion(void)
{
    return (size_t)setting("MILLRACE_EMULATION_CUDNN_FOR",
                           setting("MILLRACE_EMULATION_DRIVER", CUDART_VERSION));
}

const char *cudnnGetErrorString(cudnnStatus_t status)
{
    return status == CUDNN_STATUS_EXECUTION_FAILED ? "execution failed" : "not supported";
}

void cudnnGetLastErrorString(char *message, size_t max_size)
{
    memset(message, 0, max_size);
}
