/* One row for each value of model.arch. */
#include "trainer/models/models.h"

#include <stdio.h>

#include "base/memory.h"

static const Model models[] = {
    {"resnet18", resnet, &(const ResNetDesign){{2, 2, 2, 2}, false, 1, 1}},
    {"resnet34", resnet, &(const ResNetDesign){{3, 4, 6, 3}, false, 1, 1}},
    {"resnet50", resnet, &(const ResNetDesign){{3, 4, 6, 3}, true, 1, 1}},
    {"resnet101", resnet, &(const ResNetDesign){{3, 4, 23, 3}, true, 1, 1}},
    {"resnet152", resnet, &(const ResNetDesign){{3, 8, 36, 3}, true, 1, 1}},
    {"resnext50_32x4d", resnet, &(const ResNetDesign){{3, 4, 6, 3}, true, 32, 2}},
    {"wide_resnet50_2", resnet, &(const ResNetDesign){{3, 4, 6, 3}, true, 1, 2}},
    {"resnet_small", resnet_small, NULL},
    {"mobilenet_v2", mobilenet_v2, NULL},
    {"efficientnet_b0", efficientnet_b0, NULL},
};

const Model *model_at(size_t index)
{
    return index < COUNT_OF(models) ? &models[index] : NULL;
}

static Status fail_unknown(const char *arch)
{
    error_set("model.arch: there is no \"%s\"; choose from %s", arch, models[0].name);
    for (size_t i = 1; i < COUNT_OF(models); i++)
        error_set("%s, %s", error_message(), models[i].name);
    return STATUS_BAD_INPUT;
}

Status model_build(Graph *graph, Value *logits)
{
    const TaskContext *context = &graph->options.context;
    const ModelSettings *settings = &context->settings->model;
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        if (strcmp(models[i].name, settings->arch) != 0)
            continue;
        ModelOrder order = {settings, context->dataset->class_count, models[i].design};
        *logits = models[i].build(scope_root(graph), input_image(graph), &order);
        return STATUS_OK;
    }
    return fail_unknown(settings->arch);
}
