/* What tasks ask of the model that model.arch or model.network names, and what a model gives to answer.
 *
 * There are three contracts: logits, feature maps at stated strides, and dense maps. A task names no model,
 * and a model no task. Asking for what a model does not offer is STATUS_BAD_INPUT. */
#ifndef TRAINER_MODELS_MODELS_H
#define TRAINER_MODELS_MODELS_H

#include "trainer/models/layers.h"

enum { MODEL_LEVELS = 8, MODEL_MAX_MAPS = 8 };

typedef struct {
    Value image; /* [N, C, (D,) H, W] */
    Value hint;  /* further channels of the same extent, for a model that takes them; or NULL */
    int outputs; /* classes, or the channels of a map */
} ModelOrder;

/* Level i has a stride of 2^i in height and width, and is NULL if the model has none such. */
typedef struct {
    Value levels[MODEL_LEVELS];
    Value summary; /* [N, C]: what the logits are made from, if that is not the deepest level */
} Features;

/* Each is fp32 [N, outputs, ...]. A model that refines its answer gives every version, the final one last. */
typedef struct {
    Value items[MODEL_MAX_MAPS];
    int count;
} DenseMaps;

/* ---- For tasks ---- */

/* [N, outputs] */
Status model_logits(const ModelOrder *order, Value *logits);

/* A map for each stride, which are powers of two from the finest on. It takes none of the parameters of the
 * model's head. */
Status model_features(const ModelOrder *order, const int *strides, int count, Value *maps);

Status model_maps(const ModelOrder *order, int stride, DenseMaps *maps);

/* ---- For models ---- */

struct Model {
    const char *name;
    const void *design; /* tells the members of a family apart */

    /* Each may be NULL. The second and third get what the first has made. */
    void (*features)(Scope net, const ModelOrder *order, const void *design, Features *features);
    Value (*logits)(Scope net, const ModelOrder *order, Value deepest);
    void (*maps)(Scope net, const ModelOrder *order, const void *design, const Features *features,
                 DenseMaps *maps);
    int map_stride;
};

/* Those of base/models.h in turn; NULL after the last. */
const Model *model_at(size_t index);

/* Makes x the features at the level that is nearest to its stride, in place of any earlier ones, and yields
 * it. */
Value features_note(Features *features, double stride, Value x);

/* Of a power of two. */
static inline int features_level(int stride)
{
    return __builtin_ctz((unsigned)stride);
}

/* Resizes the map to that stride of the image, if it has another. */
Value model_fit_map(const ModelOrder *order, Value map, int stride);

/* A setting that is negative leaves the choice to the architecture. */
static inline double model_rate(double setting, double own)
{
    return setting < 0 ? own : setting;
}

static inline const ModelSettings *model_settings(Scope scope)
{
    return &network_settings(scope.network)->model;
}

#endif
