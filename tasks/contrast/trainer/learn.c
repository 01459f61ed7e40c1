/* Pretraining on point clouds without labels (Zhang et al., ICCV 2021). The embedding of one view of a cloud
 * must pick that of another, made by a slowly following copy of the network, from a queue of earlier ones. */
#include <math.h>

#include "tasks/contrast/task.h"
#include "tasks/contrast/trainer/embeddings.h"
#include "tasks/contrast/trainer/encoders.h"
#include "tasks/contrast/trainer/sketches.h"
#include "trainer/outputs/outputs.h"
#include "trainer/outputs/pictures.h"

static const struct {
    const char *name;
    EncoderBuilder *build;
} encoders[ENCODER_COUNT] = {{"points", pointnet2}, {"voxels", sparse_unet}};

/* The terms of the loss, by the encoder of the query and that of the key: within a format, and across. */
static const char *const terms[ENCODER_COUNT][ENCODER_COUNT] = {{"npid1", "cmc1"}, {"cmc2", "npid2"}};

/* Scales each row to the given length. A row of zeros stays one, as in PyTorch. */
static Value unit_rows(Value x, double length)
{
    const double least_length = 1e-12;
    Value squares = sum_to(unary(ELEMENT_SQUARE, x), SHAPE(value_samples(x), 1), 1);
    Value inverse = unary(ELEMENT_RSQRT, binary_with(ELEMENT_MAXIMUM, squares, least_length * least_length));
    return mul(x, scaled(inverse, length));
}

/* What queries are told apart by. */
typedef struct {
    Value own;     /* a row for each of this rank's samples */
    Value earlier; /* the queue */
} Keys;

static Keys make_keys(Network *network, const Settings *settings, Encoder encoder)
{
    ViewSet set = {settings, SET_KEY, network->batch.samples};
    Scope net = scope(scope_averaged(network, settings->tasks.contrast.model.key_momentum), "%s",
                      encoders[encoder].name);
    Value shuffled = unit_rows(encoders[encoder].build(net, &set).embedding, 1);
    Value all = collect_rows(shuffled, input(network, "key_place"), settings->data.batch);
    Value own = gather(all, reshape(input(network, "place"), SHAPE(1, set.views, 1)), NULL);
    return (Keys){own, queue(network, encoders[encoder].name, settings->tasks.contrast.loss.queue, all)};
}

/* By sample. The query's own key is class 0, and the queries have been divided by the temperature. */
static Value contrast_loss(Value queries, Keys keys)
{
    int64_t samples = value_samples(queries);
    Value own = sum_to(mul(queries, keys.own), SHAPE(samples, 1), 1);
    Value logits = concat((Value[]){own, matmul(queries, transpose(keys.earlier), NULL)}, 2, 1);
    Value labels = filled_integers(network_of(queries), SHAPE(samples), 0);
    Value hits = NULL;
    return cross_entropy(logits, labels, (LossParams){0}, &hits);
}

/* The keys come first, so that their activations are gone before those that the backward pass keeps. */
static void build_training(Network *network, const Settings *settings, const Encoder *used, int count)
{
    Keys keys[ENCODER_COUNT];
    for (int i = 0; i < count; i++)
        keys[i] = make_keys(network, settings, used[i]);

    ViewSet set = {settings, SET_QUERY, network->batch.samples};
    Value sum = NULL;
    for (int i = 0; i < count; i++) {
        Scope net = scope(scope_root(network), "%s", encoders[used[i]].name);
        Value queries = unit_rows(encoders[used[i]].build(net, &set).embedding,
                                  1 / settings->tasks.contrast.loss.temperature);
        output(encoders[used[i]].name, queries);
        for (int k = 0; k < count; k++) {
            Value term = contrast_loss(queries, keys[k]);
            meter(terms[used[i]][used[k]], term);
            sum = sum ? add(sum, term) : term;
        }
    }
    minimize(scaled(sum, 1.0 / count));
    meter("dropped_points", input(network, "dropped"));
}

/* The outputs of embeddings.h. */
static void build_inference(Network *network, const TaskContext *context, const Encoder *used, int count)
{
    ViewSet set = {context->settings, SET_VIEWS,
                   network->batch.samples * clouds_views(context->dataset, SPLIT_VAL)};
    Value features[ENCODER_COUNT];
    Value embeddings[ENCODER_COUNT];
    for (int i = 0; i < count; i++) {
        Encoding encoding =
            encoders[used[i]].build(scope(scope_root(network), "%s", encoders[used[i]].name), &set);
        features[i] = unit_rows(encoding.features, 1 / sqrt(count));
        embeddings[i] = unit_rows(encoding.embedding, 1);
    }
    output("features", concat(features, count, 1));
    output("projections", concat(embeddings, count, 1));
}

static Status build(Network *network, const TaskContext *context)
{
    Encoder used[ENCODER_COUNT];
    int count = 0;
    for (Encoder encoder = 0; encoder < ENCODER_COUNT; encoder++)
        if (clouds_use(context->settings, encoder))
            used[count++] = encoder;
    if (network_trains(network))
        build_training(network, context->settings, used, count);
    else
        build_inference(network, context, used, count);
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
    .assessor = {sketches_keep, embeddings_conclude, .counted = "clouds"},
    .predictor_open = embeddings_open,
    .predict = embeddings_predict,
    .predictor_close = embeddings_close,
    .show = pictures_show_images,
};
