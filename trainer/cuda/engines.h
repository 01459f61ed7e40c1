/* Lists, builds and runs the engines of cuDNN that can compute a graph. */
#ifndef TRAINER_CUDA_ENGINES_H
#define TRAINER_CUDA_ENGINES_H

#include "trainer/cuda/descriptors.h"

/* Whom plans are made for: the device behind a handle or, from cuDNN 9.8 on, a description of one. */
typedef struct Planner {
    cudnnHandle_t handle;
    Descriptor device;
    bool deterministic;
    bool tf32;
} Planner;

enum { ENGINE_NAME_BYTES = 160 };

/* The descriptors that lead from the operations to a list of engines. */
enum { PART_GRAPH, PART_RANKED, PART_FALLBACK, PART_COUNT };

typedef struct {
    char name[ENGINE_NAME_BYTES]; /* its index and knobs, which mean the same in the next process */
    bool compiled;                /* at run time, which takes seconds */
    bool rounds_sums;             /* to 16 bits on the way, so it serves only a run that has it already */
    Descriptor configuration;
    Descriptor plan; /* NULL until it is built */
    size_t workspace_bytes;
} Engine;

typedef struct {
    Planner planner;
    OperationGraph graph; /* these two must outlive the plans */
    Descriptor parts[PART_COUNT];
    Engine *items; /* the most promising first */
    size_t count;
    size_t capacity;
} Engines;

/* `engines` holds a graph (graphs.h) and is otherwise zeroed. It must be freed after a failure too. Those are
 * left out that round more than the planner allows, or that say they are not deterministic when that is asked
 * for. */
Status engines_list(const Planner *planner, Engines *engines);
Engine *engines_find(const Engines *engines, const char *name);
void engines_free(Engines *engines);

/* It is ordinary for an engine to fail here or at its first run: the next one is then tried. */
Status engine_build(const Planner *planner, Engine *engine);
void engine_drop_plan(Engine *engine);

/* `tensors` has `count` addresses, by id, with NULL for any that the graph lacks. */
Status engine_run(const Planner *planner, const Engine *engine, void *const *tensors, int count,
                  void *workspace);

#endif
