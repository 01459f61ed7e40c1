/* The cuDNN backend API: one convolution to a graph, channels-last, accumulated in fp32. */
#include "trainer/cuda/engines.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

enum { TENSOR_AXES = SPATIAL_AXES + 2, CUDNN_ALIGNMENT = 16, MAX_NOTES = 32, MAX_KNOBS = 64 };

/* A setting of a descriptor. One whose `value` is NULL is left unset. */
typedef struct {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *value;
} Attribute;

/* clang-format off */
#if CUDNN_VERSION >= 90800
#define DESCRIBED_DEVICE(OWNER, planner) \
    {CUDNN_ATTR_##OWNER##_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, (planner)->device ? &(planner)->device : NULL}
#else
#define DESCRIBED_DEVICE(OWNER, planner) {.value = NULL}
#endif
/* clang-format on */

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

static const int64_t tensor_ids[SIDE_COUNT] = {'x', 'w', 'y'};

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

/* ---- Descriptors ---- */

static void destroy_all(Descriptor *descriptors, size_t count)
{
    while (count-- > 0) {
        if (descriptors[count])
            nvidia.cudnnBackendDestroyDescriptor(descriptors[count]);
        descriptors[count] = NULL;
    }
}

static Status create_all(cudnnBackendDescriptorType_t type, Descriptor *descriptors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(cudnn_check(nvidia.cudnnBackendCreateDescriptor(type, &descriptors[i]), "create a descriptor"));
    return STATUS_OK;
}

/* Creates, fills and finalizes. A failure leaves nothing behind. */
static Status describe(cudnnBackendDescriptorType_t type, const Attribute *attributes, size_t count,
                       Descriptor *descriptor)
{
    TRY(create_all(type, descriptor, 1));
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    for (const Attribute *next = attributes; next < attributes + count && status == CUDNN_STATUS_SUCCESS;
         next++)
        if (next->value)
            status = nvidia.cudnnBackendSetAttribute(*descriptor, next->name, next->type, next->count,
                                                     next->value);
    if (status == CUDNN_STATUS_SUCCESS)
        status = nvidia.cudnnBackendFinalize(*descriptor);
    Status checked = cudnn_check(status, "plan a convolution");
    if (checked != STATUS_OK)
        destroy_all(descriptor, 1);
    return checked;
}

/* Reads at most `room` values, and says in `count`, if that is given, how many there are. */
static Status query(Descriptor descriptor, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                    int64_t room, int64_t *count, void *values)
{
    int64_t unused = 0;
    return cudnn_check(
        nvidia.cudnnBackendGetAttribute(descriptor, name, type, room, count ? count : &unused, values),
        "list its engines");
}

/* cuDNN wants sizes in the order N, C, (D,) H, W whatever the layout, which shows in the strides alone. */
static Status describe_tensor(const ConvProblem *problem, Side side, Descriptor *tensor)
{
    static const cudnnDataType_t types[] = {
        [DTYPE_F32] = CUDNN_DATA_FLOAT, [DTYPE_BF16] = CUDNN_DATA_BFLOAT16, [DTYPE_F16] = CUDNN_DATA_HALF};
    const Volume *volume = &problem->volumes[side];
    int64_t sizes[TENSOR_AXES] = {volume->samples, volume->channels};
    int64_t strides[TENSOR_AXES] = {volume->channels, 1};
    for (int axis = problem->axes - 1; axis >= 0; axis--) {
        sizes[2 + axis] = volume->size[SPATIAL_AXES - problem->axes + axis];
        strides[2 + axis] = strides[0];
        strides[0] *= sizes[2 + axis];
    }
    const Attribute attributes[] = {
        {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &types[problem->type]},
        {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 2 + problem->axes, sizes},
        {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 2 + problem->axes, strides},
        {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &tensor_ids[side]},
        {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &(int64_t){CUDNN_ALIGNMENT}},
    };
    return describe(CUDNN_BACKEND_TENSOR_DESCRIPTOR, attributes, COUNT_OF(attributes), tensor);
}

static Status describe_window(const ConvProblem *problem, Descriptor *window)
{
    int64_t axes = problem->axes;
    int64_t padding[SPATIAL_AXES];
    int64_t stride[SPATIAL_AXES];
    const int64_t dilation[SPATIAL_AXES] = {1, 1, 1};
    for (int axis = 0; axis < axes; axis++) {
        padding[axis] = problem->window.padding[SPATIAL_AXES - axes + axis];
        stride[axis] = problem->window.stride[SPATIAL_AXES - axes + axis];
    }
    const Attribute attributes[] = {
        {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &(cudnnDataType_t){CUDNN_DATA_FLOAT}},
        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1,
         &(cudnnConvolutionMode_t){CUDNN_CROSS_CORRELATION}},
        {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &axes},
        {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, axes, padding},
        {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, axes, padding},
        {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, axes, dilation},
        {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, axes, stride},
    };
    return describe(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, attributes, COUNT_OF(attributes), window);
}

static Status describe_graph(const ConvProblem *problem, Engines *engines)
{
    Descriptor *parts = engines->parts;
    for (int side = 0; side < SIDE_COUNT; side++)
        TRY(describe_tensor(problem, (Side)side, &parts[side]));
    TRY(describe_window(problem, &parts[PART_WINDOW]));

    const Direction *direction = &directions[problem->direction];
    const Attribute operation[] = {
        {direction->tensors[SIDE_X], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &parts[SIDE_X]},
        {direction->tensors[SIDE_W], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &parts[SIDE_W]},
        {direction->tensors[SIDE_Y], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &parts[SIDE_Y]},
        {direction->window, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &parts[PART_WINDOW]},
        {direction->alpha, CUDNN_TYPE_FLOAT, 1, &(float){1}},
        {direction->beta, CUDNN_TYPE_FLOAT, 1, &(float){0}},
    };
    TRY(describe(direction->type, operation, COUNT_OF(operation), &parts[PART_OPERATION]));

    const Planner *planner = &engines->planner;
    const Attribute graph[] = {
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &parts[PART_OPERATION]},
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, planner->handle ? &planner->handle : NULL},
    };
    return describe(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, graph, COUNT_OF(graph), &parts[PART_GRAPH]);
}

/* ---- The list of engines ---- */

/* On tensor cores fp32 would be TF32. */
static bool note_allowed(const Planner *planner, cudnnBackendNumericalNote_t note, DType type)
{
    switch (note) {
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
        return false;
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
        return !planner->deterministic;
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
        return type != DTYPE_F32 || planner->tf32;
    default:
        return true;
    }
}

/* `core` receives the engine that the configuration sets the knobs of. */
static Status read_notes(const Planner *planner, DType type, Descriptor core, Engine *engine, bool *allowed)
{
    cudnnBackendNumericalNote_t numerical[MAX_NOTES];
    cudnnBackendBehaviorNote_t behaviour[MAX_NOTES];
    int64_t count = 0;
    int64_t index = 0;
    TRY(query(engine->configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, NULL,
              &core));
    TRY(query(core, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, NULL, &index));
    snprintf(engine->name, sizeof engine->name, "e%lld", (long long)index);

    TRY(query(core, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, MAX_NOTES, &count,
              numerical));
    *allowed = true;
    for (int64_t i = 0; i < count; i++) {
        *allowed &= note_allowed(planner, numerical[i], type);
        engine->rounds_sums |= numerical[i] == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION;
    }

    TRY(query(core, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, MAX_NOTES, &count, behaviour));
    for (int64_t i = 0; i < count; i++)
        engine->compiled |= behaviour[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
    return STATUS_OK;
}

/* Appends the knobs to the name in the order of their types, since cuDNN promises no order of its own. */
static Status read_knobs(Descriptor knobs[MAX_KNOBS], Engine *engine)
{
    int64_t count = 0;
    cudnnBackendKnobType_t types[MAX_KNOBS];
    TRY(query(engine->configuration, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_TYPE_BACKEND_DESCRIPTOR,
              MAX_KNOBS, &count, knobs));
    for (int64_t i = 0; i < count; i++)
        TRY(query(knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, NULL, &types[i]));
    for (int64_t named = 0, type = 0; named < count; type++) {
        for (int64_t i = 0; i < count; i++) {
            if (types[i] != type)
                continue;
            int64_t value = 0;
            size_t length = strlen(engine->name);
            TRY(query(knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64, 1, NULL, &value));
            snprintf(engine->name + length, sizeof engine->name - length, ".k%d:%lld", (int)type,
                     (long long)value);
            named++;
        }
    }
    return STATUS_OK;
}

/* Takes the configuration over, if its engine is allowed and new. */
static Status consider(Engines *engines, DType type, Descriptor *configuration)
{
    Engine engine = {.configuration = *configuration};
    Descriptor core = NULL;
    Descriptor knobs[MAX_KNOBS] = {0};
    bool allowed = false;
    Status status = create_all(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &core, 1);
    if (status == STATUS_OK)
        status = read_notes(&engines->planner, type, core, &engine, &allowed);
    if (status == STATUS_OK && allowed)
        status = create_all(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, knobs, MAX_KNOBS);
    if (status == STATUS_OK && allowed)
        status = read_knobs(knobs, &engine);
    destroy_all(knobs, MAX_KNOBS);
    destroy_all(&core, 1);
    if (status != STATUS_OK || !allowed || engines_find(engines, engine.name))
        return status;
    engines->items = memory_grow(engines->items, &engines->capacity, engines->count + 1, sizeof engine);
    engines->items[engines->count++] = engine;
    *configuration = NULL;
    return STATUS_OK;
}

static Status ask_heuristic(Engines *engines, DType type, cudnnBackendHeurMode_t mode, Descriptor *heuristic)
{
    const Attribute attributes[] = {
        {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
         &engines->parts[PART_GRAPH]},
        {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
        DESCRIBED_DEVICE(ENGINEHEUR, &engines->planner),
    };
    TRY(describe(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, attributes, COUNT_OF(attributes), heuristic));

    /* The first count is only a bound. */
    int64_t room = 0;
    int64_t count = 0;
    TRY(query(*heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &room, NULL));
    Descriptor *configurations = memory_new((size_t)room, sizeof *configurations);
    Status status = create_all(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, configurations, (size_t)room);
    if (status == STATUS_OK && room > 0)
        status = query(*heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, room, &count,
                       configurations);
    for (int64_t i = 0; i < count && status == STATUS_OK; i++)
        status = consider(engines, type, &configurations[i]);
    destroy_all(configurations, (size_t)room);
    free(configurations);
    return status;
}

Status engines_list(const Planner *planner, const ConvProblem *problem, Engines *engines)
{
    *engines = (Engines){.planner = *planner};
    TRY(describe_graph(problem, engines));
    Status ranked = ask_heuristic(engines, problem->type, CUDNN_HEUR_MODE_A, &engines->parts[PART_RANKED]);
    Status fallback =
        ask_heuristic(engines, problem->type, CUDNN_HEUR_MODE_FALLBACK, &engines->parts[PART_FALLBACK]);
    if (engines->count > 0)
        return STATUS_OK;
    TRY(ranked);
    TRY(fallback);
    return FAIL(STATUS_FAILED, "cuDNN has no %sengine for it",
                planner->deterministic ? "deterministic " : "");
}

Engine *engines_find(const Engines *engines, const char *name)
{
    for (size_t i = 0; i < engines->count; i++)
        if (strcmp(engines->items[i].name, name) == 0)
            return &engines->items[i];
    return NULL;
}

void engines_free(Engines *engines)
{
    for (size_t i = 0; i < engines->count; i++) {
        engine_drop_plan(&engines->items[i]);
        destroy_all(&engines->items[i].configuration, 1);
    }
    destroy_all(engines->parts, PART_COUNT);
    free(engines->items);
    *engines = (Engines){0};
}

/* ---- Plans ---- */

Status engine_build(const Planner *planner, Engine *engine)
{
    if (engine->plan)
        return STATUS_OK;
    const Attribute attributes[] = {
        {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine->configuration},
        {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, planner->handle ? &planner->handle : NULL},
        DESCRIBED_DEVICE(EXECUTION_PLAN, planner),
    };
    int64_t bytes = 0;
    TRY(describe(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, attributes, COUNT_OF(attributes), &engine->plan));
    Status status =
        query(engine->plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, NULL, &bytes);
    engine->workspace_bytes = (size_t)bytes;
    if (status != STATUS_OK)
        engine_drop_plan(engine);
    return status;
}

void engine_drop_plan(Engine *engine)
{
    destroy_all(&engine->plan, 1);
}

Status engine_run(const Planner *planner, const Engine *engine, void *const tensors[SIDE_COUNT],
                  void *workspace)
{
    const Attribute attributes[] = {
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, SIDE_COUNT, tensor_ids},
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, SIDE_COUNT, tensors},
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace},
    };
    Descriptor pack = NULL;
    TRY(describe(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, attributes, COUNT_OF(attributes), &pack));
    Status status =
        cudnn_check(nvidia.cudnnBackendExecute(planner->handle, engine->plan, pack), "run a convolution");
    destroy_all(&pack, 1);
    return status;
}
