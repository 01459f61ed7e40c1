/* Pretraining on point clouds without labels (Zhang et al., ICCV 2021). The embedding of one view of a cloud
 * must pick that of another, made by a slowly following copy of the network, from a queue of earlier ones. */
#include <math.h>

#include "tasks/contrast/task.h"
#include "tasks/contrast/trainer/embeddings.h"
#include "tasks/contrast/trainer/encoders.h"
#include "trainer/outputs/outputs.h"
#include "trainer/outputs/pictures.h"

static const struct {
    const char *name;
    EncoderBuilder *build;
} encoders[ENCODER_COUNT] = {{"points", pointnet2}, {"voxels", sparse_unet}};

/* The terms of the loss, by the encoder of the query and that of the key: within a format, and across. */
static const char *const terms[ENCODER_COUNT][ENCODER_COUNT] = {{"npid1", "cmc1"}, {"cmc2", "npid2"}};

/* What queries are told apart by. */
typedef struct {
    Value own;     /* a row for each of this rank's samples */
    Value earlier; /* the queue */
} Keys;

static Keys make_keys(Graph *graph, const Settings *settings, Encoder encoder)
{
    ViewSet set = {settings, SET_KEY, graph->variant.batch.samples};
    Scope net = scope(scope_averaged(graph, settings->tasks.contrast.model.key_momentum), "%s",
                      encoders[encoder].name);
    Value shuffled = unit_rows(encoders[encoder].build(net, &set).embedding, 1);
    Value all = collect_rows(shuffled, input(graph, "key_place"), settings->data.batch);
    Value own = gather(all, reshape(input(graph, "place"), SHAPE(1, set.views, 1)), NULL);
    return (Keys){own, queue(graph, encoders[encoder].name, settings->tasks.contrast.loss.queue, all)};
}

/* By sample. The query's own key is class 0, and the queries have been divided by the temperature. */
static Value contrast_loss(Value queries, Keys keys)
{
    Value own = dot_rows(queries, keys.own);
    Value logits = concat((Value[]){own, dot_all_rows(queries, keys.earlier)}, 2);
    Value zeros = filled(queries->graph, SHAPE(value_rows(queries)), 0);
    Value labels = value_view(zeros, 0, DTYPE_I32, zeros->shape);
    Value hits = NULL;
    return cross_entropy(logits, labels, (LossParams){0}, &hits);
}

/* The keys come first, so that their activations are gone before those that the backward pass keeps. */
static void build_training(Graph *graph, const Settings *settings, const Encoder *used, int count)
{
    Keys keys[ENCODER_COUNT];
    for (int i = 0; i < count; i++)
        keys[i] = make_keys(graph, settings, used[i]);

    ViewSet set = {settings, SET_QUERY, graph->variant.batch.samples};
    Value sum = NULL;
    for (int i = 0; i < count; i++) {
        Scope net = scope(scope_root(graph), "%s", encoders[used[i]].name);
        Value queries = unit_rows(encoders[used[i]].build(net, &set).embedding,
                                  1 / settings->tasks.contrast.loss.temperature);
        output(encoders[used[i]].name, queries);
        for (int k = 0; k < count; k++) {
            Value term = contrast_loss(queries, keys[k]);
            meter(terms[used[i]][used[k]], term);
            sum = sum ? add(sum, term) : term;
        }
    }
    minimize(weighted_mean(sum, 1.0 / count));
    meter("dropped_points", input(graph, "dropped"));
}

/* The outputs of embeddings.h. */
static void build_inference(Graph *graph, const TaskContext *context, const Encoder *used, int count)
{
    ViewSet set = {context->settings, SET_VIEWS,
                   graph->variant.batch.samples * clouds_views(context->dataset, SPLIT_VAL)};
    Value features[ENCODER_COUNT];
    Value embeddings[ENCODER_COUNT];
    for (int i = 0; i < count; i++) {
        Encoding encoding =
            encoders[used[i]].build(scope(scope_root(graph), "%s", encoders[used[i]].name), &set);
        features[i] = unit_rows(encoding.features, 1 / sqrt(count));
        embeddings[i] = unit_rows(encoding.embedding, 1);
    }
    output("features", concat(features, count));
    output("projections", concat(embeddings, count));
}

static Status build(Graph *graph, const TaskContext *context, Entry entry, const Batch *batch)
{
    (void)batch;
    Encoder used[ENCODER_COUNT];
    int count = 0;
    for (Encoder encoder = 0; encoder < ENCODER_COUNT; encoder++)
        if (clouds_use(context->settings, encoder))
            used[count++] = encoder;
    if (entry == ENTRY_TRAIN)
        build_training(graph, context->settings, used, count);
    else
        build_inference(graph, context, used, count);
    return STATUS_OK;
}

static bool has_meter(const Settings *settings, const char *name)
{
    for (Encoder query = 0; query < ENCODER_COUNT; query++)
        for (Encoder key = 0; key < ENCODER_COUNT; key++)
            if (strcmp(name, terms[query][key]) == 0)
                return clouds_use(settings, query) && clouds_use(settings, key);
    return true;
}

const Task contrast_task = {
    .best_tag = "val/retrieval_top1",
    .meters = {"loss", "npid1", "npid2", "cmc1", "cmc2", "dropped_points"},
    .has_meter = has_meter,
    .build = build,
    .record = embeddings_record,
    .score = embeddings_score,
    .score_trivial = embeddings_score_trivial,
    .predictor_open = embeddings_open,
    .predict = embeddings_predict,
    .predictor_close = embeddings_close,
    .show = pictures_show_images,
};
