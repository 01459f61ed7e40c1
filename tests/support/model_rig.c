/* Declaring and compiling a model, as a learner does. */
#include "tests/support/model_rig.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tests/support/expect.h"

Status model_rig_build(ModelRig *rig, Entry entry, int64_t samples, Network **network)
{
    Batch batch =
        batch_layout(&rig->settings, &rig->dataset, entry == ENTRY_TRAIN ? SPLIT_TRAIN : SPLIT_VAL, samples);
    return network_build(&rig->source, entry, &batch, network);
}

Program *model_rig_compile(ModelRig *rig, Entry entry, int64_t samples)
{
    Network *network = NULL;
    Program *program = NULL;
    rig->options.reduces = entry == ENTRY_TRAIN && rig->source.context.ranks > 1;
    EXPECT_OK(model_rig_build(rig, entry, samples, &network));
    EXPECT_OK(compile(network, &rig->options, &program));
    network_destroy(network);
    return program;
}

ModelRig *model_rig_create(const char *arch, const char *toml, DType precision, int ranks)
{
    ModelRig *rig = memory_new(1, sizeof *rig);
    EXPECT_OK(settings_parse(toml, "test", &rig->settings));
    snprintf(rig->settings.model.arch, sizeof rig->settings.model.arch, "%s", arch);
    rig->dataset.class_count = 1000;
    TaskContext context = {&rig->settings, &rig->dataset, ranks - 1, .ranks = ranks};
    rig->source = (NetworkSource){&rig->variables, task_find(rig->settings.run.task), context};
    rig->options = (CompileOptions){precision, .fusions = FUSIONS_USUAL};
    return rig;
}

ModelRig *model_rig_declare(ModelRig *rig)
{
    Network *network = NULL;
    EXPECT_OK(model_rig_build(rig, ENTRY_TRAIN, 2, &network));
    network_destroy(network);
    EXPECT_OK(variables_prepare_training(&rig->variables, &rig->settings, 1));
    variables_arrange(&rig->variables);
    return rig;
}

ModelRig *model_rig_open(const char *arch, const char *toml, DType precision, int ranks)
{
    return model_rig_declare(model_rig_create(arch, toml, precision, ranks));
}

void model_rig_close(ModelRig *rig)
{
    variables_free(&rig->variables);
    free(rig);
}
