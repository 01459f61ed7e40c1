/* The compiler on a real model with 1,000 classes, as its last rank sees it. Nothing is run. */
#ifndef TESTS_SUPPORT_MODEL_RIG_H
#define TESTS_SUPPORT_MODEL_RIG_H

#include "trainer/compiler/compile.h"
#include "trainer/models/models.h"

typedef struct {
    Settings settings;
    Dataset dataset;
    Variables variables;
    NetworkSource source;
    CompileOptions options;
} ModelRig;

/* Opening is creating, and then declaring the variables. */
ModelRig *model_rig_open(const char *arch, const char *toml, DType precision, int ranks);
ModelRig *model_rig_create(const char *arch, const char *toml, DType precision, int ranks);
ModelRig *model_rig_declare(ModelRig *rig);
void model_rig_close(ModelRig *rig);

Status model_rig_build(ModelRig *rig, Entry entry, int64_t samples, Network **network);
Program *model_rig_compile(ModelRig *rig, Entry entry, int64_t samples);

/* Goes over its instructions, as `call`. */
#define EACH(program) for (const Instruction *call = (program)->first; call; call = call->next)

#endif
