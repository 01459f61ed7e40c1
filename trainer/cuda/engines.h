/* Describes a convolution to cuDNN, and lists, builds and runs the engines that can compute it. */
#ifndef TRAINER_CUDA_ENGINES_H
#define TRAINER_CUDA_ENGINES_H

#include "trainer/cuda/libraries.h"
#include "trainer/cuda/problem.h"

typedef cudnnBackendDescriptor_t Descriptor;

/* Whom plans are made for: the device behind a handle or, from cuDNN 9.8 on, a description of one. */
typedef struct Planner {
    cudnnHandle_t handle;
    Descriptor device;
    bool deterministic;
    bool tf32;
} Planner;

enum { ENGINE_NAME_BYTES = 160 };

/* The descriptors that lead to a list of engines, after the three tensors. */
enum { PART_WINDOW = SIDE_COUNT, PART_OPERATION, PART_GRAPH, PART_RANKED, PART_FALLBACK, PART_COUNT };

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
    Descriptor parts[PART_COUNT]; /* they must outlive the plans */
    Engine *items;                /* the most promising first */
    size_t count;
    size_t capacity;
} Engines;

Status cudnn_check(cudnnStatus_t status, const char *action);

/* Leaves out engines that round more than the planner allows, or that are not deterministic when that is
 * asked for. `engines` must be freed after a failure too. */
Status engines_list(const Planner *planner, const ConvProblem *problem, Engines *engines);
Engine *engines_find(const Engines *engines, const char *name);
void engines_free(Engines *engines);

/* It is ordinary for an engine to fail here or at its first run: the next one is then tried. */
Status engine_build(const Planner *planner, Engine *engine);
void engine_drop_plan(Engine *engine);
Status engine_run(const Planner *planner, const Engine *engine, void *const tensors[SIDE_COUNT],
                  void *workspace);

#endif
