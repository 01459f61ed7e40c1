/* Asks cuDNN's heuristics for a graph's engines, and tells those apart by their notes and knobs. */
#include "trainer/cuda/engines.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

enum { MAX_NOTES = 32, MAX_KNOBS = 64, MAX_ADDRESSES = 16 };

#if CUDNN_VERSION >= 90800
#define DESCRIBED_DEVICE(OWNER, planner) LINK(CUDNN_ATTR_##OWNER##_DEVICEPROP, (planner)->device)
#else
#define DESCRIBED_DEVICE(OWNER, planner) ((Attribute){.count = 1})
#endif

#define HANDLE(name, planner) \
    ((Attribute){name, CUDNN_TYPE_HANDLE, 1, (planner)->handle ? &(planner)->handle : NULL})

/* Reads at most `room` values, and says in `count`, if that is given, how many there are. */
static Status query(Descriptor descriptor, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                    int64_t room, int64_t *count, void *values)
{
    int64_t unused = 0;
    return cudnn_check(
        nvidia.cudnnBackendGetAttribute(descriptor, name, type, room, count ? count : &unused, values),
        "list its engines");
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
static Status consider(Engines *engines, Descriptor *configuration)
{
    Engine engine = {.configuration = *configuration};
    Descriptor core = NULL;
    Descriptor knobs[MAX_KNOBS] = {0};
    bool allowed = false;
    Status status = descriptors_create(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &core, 1);
    if (status == STATUS_OK)
        status = read_notes(&engines->planner, engines->graph.precision, core, &engine, &allowed);
    if (status == STATUS_OK && allowed)
        status = descriptors_create(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, knobs, MAX_KNOBS);
    if (status == STATUS_OK && allowed)
        status = read_knobs(knobs, &engine);
    descriptors_destroy(knobs, MAX_KNOBS);
    descriptors_destroy(&core, 1);
    if (status != STATUS_OK || !allowed || engines_find(engines, engine.name))
        return status;
    engines->items = memory_grow(engines->items, &engines->capacity, engines->count + 1, sizeof engine);
    engines->items[engines->count++] = engine;
    *configuration = NULL;
    return STATUS_OK;
}

static Status ask_heuristic(Engines *engines, cudnnBackendHeurMode_t mode, Descriptor *heuristic)
{
    TRY(descriptor_make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                        ATTRIBUTES(LINK(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, engines->parts[PART_GRAPH]),
                                   {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
                                   DESCRIBED_DEVICE(ENGINEHEUR, &engines->planner)),
                        heuristic));

    /* The first count is only a bound. */
    int64_t room = 0;
    int64_t count = 0;
    TRY(query(*heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &room, NULL));
    Descriptor *configurations = memory_new((size_t)room, sizeof *configurations);
    Status status = descriptors_create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, configurations, (size_t)room);
    if (status == STATUS_OK && room > 0)
        status = query(*heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, room, &count,
                       configurations);
    for (int64_t i = 0; i < count && status == STATUS_OK; i++)
        status = consider(engines, &configurations[i]);
    descriptors_destroy(configurations, (size_t)room);
    free(configurations);
    return status;
}

Status engines_list(const Planner *planner, Engines *engines)
{
    const OperationGraph *graph = &engines->graph;
    engines->planner = *planner;
    TRY(graph->status);
    TRY(descriptor_make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                        ATTRIBUTES({CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                    (int64_t)graph->operation_count, graph->operations},
                                   HANDLE(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, planner)),
                        &engines->parts[PART_GRAPH]));
    Status ranked = ask_heuristic(engines, CUDNN_HEUR_MODE_A, &engines->parts[PART_RANKED]);
    Status fallback = ask_heuristic(engines, CUDNN_HEUR_MODE_FALLBACK, &engines->parts[PART_FALLBACK]);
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
        descriptors_destroy(&engines->items[i].configuration, 1);
    }
    descriptors_destroy(engines->parts, PART_COUNT);
    graph_free(&engines->graph);
    free(engines->items);
    *engines = (Engines){0};
}

/* ---- Plans ---- */

Status engine_build(const Planner *planner, Engine *engine)
{
    if (engine->plan)
        return STATUS_OK;
    TRY(descriptor_make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                        ATTRIBUTES(LINK(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine->configuration),
                                   HANDLE(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, planner),
                                   DESCRIBED_DEVICE(EXECUTION_PLAN, planner)),
                        &engine->plan));
    int64_t bytes = 0;
    Status status =
        query(engine->plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, NULL, &bytes);
    engine->workspace_bytes = (size_t)bytes;
    if (status != STATUS_OK)
        engine_drop_plan(engine);
    return status;
}

void engine_drop_plan(Engine *engine)
{
    descriptors_destroy(&engine->plan, 1);
}

Status engine_run(const Planner *planner, const Engine *engine, void *const *tensors, int count,
                  void *workspace)
{
    assert(count <= MAX_ADDRESSES);
    int64_t ids[MAX_ADDRESSES];
    void *addresses[MAX_ADDRESSES];
    int64_t given = 0;
    for (int id = 0; id < count; id++) {
        ids[given] = FIRST_TENSOR_ID + id;
        addresses[given] = tensors[id];
        given += tensors[id] != NULL;
    }
    Descriptor pack = NULL;
    TRY(descriptor_make(
        CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
        ATTRIBUTES({CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, given, ids},
                   {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, given, addresses},
                   {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace}),
        &pack));
    Status status =
        cudnn_check(nvidia.cudnnBackendExecute(planner->handle, engine->plan, pack), "run a plan");
    descriptors_destroy(&pack, 1);
    return status;
}
