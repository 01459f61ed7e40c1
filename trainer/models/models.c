/* Finds the model that the settings name, and holds it to the contract that a task asks for. */
#include "trainer/models/models.h"

#include <math.h>

#include "base/memory.h"
#include "base/models.h"
#include "trainer/imported/imported.h"
#include "trainer/models/pyramid.h"

#define DECLARE_MODEL(name) extern const Model name##_model;
#define LIST_MODEL(name) &name##_model,

FOR_MODELS(DECLARE_MODEL)

static const Model *const shared_models[] = {FOR_MODELS(LIST_MODEL) NULL};

const Model *model_at(size_t index)
{
    return index < COUNT_OF(shared_models) ? shared_models[index] : NULL;
}

static const Model *find_among(const Model *const *models, const char *name)
{
    while (models && *models && strcmp((*models)->name, name) != 0)
        models++;
    return models ? *models : NULL;
}

static Status find_model(const Network *network, const Model **model)
{
    const Settings *settings = network_settings(network);
    const char *arch = settings_has_pyramid(settings) ? settings->model.backbone : settings->model.arch;
    *model = find_among(network->source.task->models, arch);
    if (!*model)
        *model = find_among(shared_models, arch);
    if (*model)
        return STATUS_OK;
    error_set("model.arch: there is no \"%s\"; choose from %s", arch, shared_models[0]->name);
    for (size_t i = 1; shared_models[i]; i++)
        error_set("%s, %s", error_message(), shared_models[i]->name);
    return STATUS_BAD_INPUT;
}

Value features_note(Features *features, double stride, Value x)
{
    long level = lround(log2(stride));
    if (level >= 0 && level < MODEL_LEVELS)
        features->levels[level] = x;
    return x;
}

static Scope root_of(const ModelOrder *order)
{
    return scope_root(network_of(order->image));
}

static Features build_features(const Model *model, const ModelOrder *order)
{
    Features features = {0};
    if (model->features)
        model->features(root_of(order), order, model->design, &features);
    return features;
}

static bool is_imported(const ModelOrder *order)
{
    return network_of(order->image)->source.context.network != NULL;
}

Status model_logits(const ModelOrder *order, Value *logits)
{
    if (is_imported(order))
        return imported_logits(order, logits);
    const Model *model = NULL;
    TRY(find_model(network_of(order->image), &model));
    if (!model->logits)
        return FAIL(STATUS_BAD_INPUT, "model.arch: %s gives no logits; choose a classifier", model->name);
    Features features = build_features(model, order);
    Value deepest = order->image;
    for (int level = 0; level < MODEL_LEVELS; level++)
        deepest = features.levels[level] ? features.levels[level] : deepest;
    *logits = model->logits(root_of(order), order, features.summary ? features.summary : deepest);
    return STATUS_OK;
}

static Status find_features(const ModelOrder *order, Features *features)
{
    if (is_imported(order))
        return imported_features(order, features);
    const Model *model = NULL;
    TRY(find_model(network_of(order->image), &model));
    *features = build_features(model, order);
    return STATUS_OK;
}

static bool has_pyramid(const ModelOrder *order)
{
    return settings_has_pyramid(network_settings(network_of(order->image)));
}

Status model_features(const ModelOrder *order, const int *strides, int count, Value *maps)
{
    const Settings *settings = network_settings(network_of(order->image));
    Features features = {0};
    TRY(find_features(order, &features));
    if (has_pyramid(order))
        TRY(pyramid_mix(order, strides[0], &features));
    for (int i = 0; i < count; i++) {
        maps[i] = features.levels[features_level(strides[i])];
        if (!maps[i])
            return FAIL(STATUS_BAD_INPUT, "model.%s: %s has no features at stride %d; choose another model",
                        is_imported(order) ? "network" : "arch", settings_model_name(settings), strides[i]);
    }
    return STATUS_OK;
}

Value model_fit_map(const ModelOrder *order, Value map, int stride)
{
    Shape like = map->shape;
    for (int axis = FIRST_SPATIAL_AXIS; axis < like.rank; axis++)
        like.dims[axis] = divide_up(order->image->shape.dims[axis], stride);
    return shape_equal(like, map->shape) ? map : interpolate(map, like, INTERPOLATE_LINEAR);
}

Status model_maps(const ModelOrder *order, int stride, DenseMaps *maps)
{
    *maps = (DenseMaps){.count = is_imported(order) || has_pyramid(order)};
    if (has_pyramid(order)) {
        Value finest = NULL;
        TRY(model_features(order, &(int){PYRAMID_MAP_STRIDE}, 1, &finest));
        maps->items[0] = model_fit_map(order, pyramid_map(order, finest), stride);
        return STATUS_OK;
    }
    if (is_imported(order))
        return imported_map(order, stride, &maps->items[0]);
    const Model *model = NULL;
    TRY(find_model(network_of(order->image), &model));
    if (!model->maps || model->map_stride != stride)
        return FAIL(STATUS_BAD_INPUT, "model.arch: %s gives no dense map at stride %d; choose another model",
                    model->name, stride);
    Features features = build_features(model, order);
    model->maps(root_of(order), order, model->design, &features, maps);
    return STATUS_OK;
}
