/* The table of image classifiers that model.arch chooses from. */
#ifndef TRAINER_MODELS_MODELS_H
#define TRAINER_MODELS_MODELS_H

#include "trainer/graph/layers.h"

/* What a model is to be built for. */
typedef struct {
    const ModelSettings *settings;
    int classes;
    const void *design; /* the table row's, for a family of models */
} ModelOrder;

/* From images [N, H, W, 3] to fp32 logits [N, classes]. */
typedef Value ModelBuilder(Scope net, Value image, const ModelOrder *order);

typedef struct {
    const char *name;
    ModelBuilder *build;
    const void *design;
} Model;

/* The table's rows in turn; NULL after the last. */
const Model *model_at(size_t index);

/* Appends the model that the settings name, on the batch's images. */
Status model_build(Graph *graph, Value *logits);

/* A setting that is negative leaves the choice to the architecture. */
static inline double model_rate(double setting, double own)
{
    return setting < 0 ? own : setting;
}

/* ---- The families ---- */

enum { RESNET_STAGES = 4 };

typedef struct {
    int blocks[RESNET_STAGES];
    bool bottleneck;
    int groups;     /* of a bottleneck's 3x3 convolution */
    int inner_gain; /* how many times wider than usual that convolution is */
} ResNetDesign;

ModelBuilder resnet, resnet_small, mobilenet_v2, efficientnet_b0;

#endif
