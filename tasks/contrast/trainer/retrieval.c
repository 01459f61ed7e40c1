/* Scores embeddings by what lies near them: the other view of the same cloud, and clouds of the same class.
 *
 * Every cloud is compared with every other of its gallery. Validation data of over GALLERY clouds is dealt
 * out in turn to as many galleries as it takes, so the time stays in proportion. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "ipc/stage/beat.h"
#include "tasks/contrast/batch.h"
#include "tasks/contrast/trainer/embeddings.h"
#include "tasks/contrast/trainer/sketches.h"
#include "trainer/outputs/assessment.h"
#include "trainer/outputs/outputs.h"
#include "trainer/outputs/pictures.h"

enum { GALLERY = 1024, NEIGHBOURS = 5, TOP = 5, PICTURE_SIDE = 128, PARTIAL_SUMS = 8 };

/* The features of the plain view, then the projection of a query and that of its key. With both encoders, the
 * query is a view in points and the key one in voxels. */
typedef struct {
    int32_t label;
    int32_t features;
    int32_t projection;
    float values[];
} Record;

static size_t record_bytes(const Record *record)
{
    return sizeof *record + (size_t)(record->features + 2 * record->projection) * sizeof(float);
}

void embeddings_record(const TaskContext *context, const Inference *inference, Records *records)
{
    const int32_t *labels = batch_data(inference->batch, inference->payload, "label");
    int64_t projections = inference->outputs[OUTPUT_PROJECTIONS].shape.dims[1];
    Record header = {.features = (int32_t)inference->outputs[OUTPUT_FEATURES].shape.dims[1],
                     .projection = (int32_t)context->settings->tasks.contrast.model.embedding};
    for (int64_t row = 0; row < inference->batch->samples; row++) {
        if (!task_has_sample(inference, row))
            continue;
        const float *features = inference->outputs[OUTPUT_FEATURES].data + row * VIEW_COUNT * header.features;
        const float *views = inference->outputs[OUTPUT_PROJECTIONS].data + row * VIEW_COUNT * projections;
        Record *record = records_append(records, record_bytes(&header));
        *record = header;
        record->label = labels[row];
        float *next = mempcpy(record->values, features, (size_t)header.features * sizeof(float));
        next = mempcpy(next, views + VIEW_FIRST * projections, (size_t)header.projection * sizeof(float));
        memcpy(next, views + (VIEW_SECOND + 1) * projections - header.projection,
               (size_t)header.projection * sizeof(float));
    }
}

/* ---- Galleries ---- */

typedef struct {
    const Record *records[GALLERY];
    int count;
} Gallery;

/* False after the last. */
static bool gallery_at(const Records *records, size_t number, Gallery *gallery)
{
    size_t bytes = records->bytes ? record_bytes((const Record *)records->data) : 1;
    size_t galleries = (records->bytes / bytes + GALLERY - 1) / GALLERY;
    gallery->count = 0;
    for (size_t at = number * bytes; number < galleries && at < records->bytes; at += galleries * bytes)
        gallery->records[gallery->count++] = (const Record *)(records->data + at);
    return gallery->count > 0;
}

/* In several sums, which the compiler may keep in one vector. */
static float similarity(const float *a, const float *b, int count)
{
    float sums[PARTIAL_SUMS] = {0};
    int whole = count - count % PARTIAL_SUMS;
    for (int i = 0; i < whole; i += PARTIAL_SUMS)
        for (int j = 0; j < PARTIAL_SUMS; j++)
            sums[j] += a[i + j] * b[i + j];
    float sum = 0;
    for (int64_t i = whole; i < count; i++)
        sum += a[i] * b[i];
    for (int j = 0; j < PARTIAL_SUMS; j++)
        sum += sums[j];
    return sum;
}

static float query_to_key(const Record *query, const Record *key)
{
    return similarity(query->values + query->features, key->values + key->features + key->projection,
                      key->projection);
}

/* Whether the clouds all have the same `count` values from `first` on, so that only their order could rank
 * them. */
static bool is_constant(const Gallery *gallery, int first, int count)
{
    for (int other = 1; other < gallery->count; other++)
        if (!embeddings_are_alike(gallery->records[0]->values + first,
                                  gallery->records[other]->values + first, count))
            return false;
    return true;
}

/* ---- Scores ---- */

typedef struct {
    double samples;
    double hits;
} Tally;

typedef struct {
    double samples;
    double top1;
    double top5;
    double loss;
    Tally *classes; /* one for each, then that of all */
    int class_count;
} Scores;

/* What a cloud's query finds among the keys. */
typedef struct {
    int ahead; /* of its own; one that ties counts */
    int rival; /* the nearest of the others, or itself if there are none */
    double loss;
} Search;

static Search search(const Gallery *gallery, int own, double temperature)
{
    float wanted = query_to_key(gallery->records[own], gallery->records[own]);
    Search result = {.rival = own};
    float nearest = -INFINITY;
    double sum = 0;
    for (int other = 0; other < gallery->count; other++) {
        float found = query_to_key(gallery->records[own], gallery->records[other]);
        result.ahead += other != own && !(found < wanted);
        sum += exp((found - wanted) / temperature);
        if (other != own && found > nearest) {
            nearest = found;
            result.rival = other;
        }
    }
    result.loss = log(sum);
    return result;
}

/* A search that is `blind` finds nothing, however few the clouds. */
static void judge_retrieval(const Gallery *gallery, int own, double temperature, bool blind, Scores *scores)
{
    Search result = search(gallery, own, temperature);
    scores->samples++;
    scores->top1 += !blind && result.ahead == 0;
    scores->top5 += !blind && result.ahead < TOP;
    scores->loss += result.loss;
}

/* The commonest class among the nearest other clouds; of equally common ones, that of the nearest. */
static int32_t vote(const Gallery *gallery, int own)
{
    const Record *record = gallery->records[own];
    float similarities[GALLERY] = {0};
    int32_t labels[GALLERY];
    int count = 0;
    for (int other = 0; other < gallery->count; other++) {
        if (other == own || gallery->records[other]->label < 0)
            continue;
        labels[count] = gallery->records[other]->label;
        similarities[count++] = similarity(record->values, gallery->records[other]->values, record->features);
    }
    int nearest[NEIGHBOURS] = {0};
    int voters = count < NEIGHBOURS ? count : NEIGHBOURS;
    ranking_top(similarities, count, nearest, NEIGHBOURS);
    int32_t winner = -1;
    for (int i = 0, most = 0; i < voters; i++) {
        int votes = 0;
        for (int j = 0; j < voters; j++)
            votes += labels[nearest[j]] == labels[nearest[i]];
        winner = votes > most ? labels[nearest[i]] : winner;
        most = votes > most ? votes : most;
    }
    return winner;
}

static void tally_class(Scores *scores, int32_t label, bool hit)
{
    Tally *tallies[] = {&scores->classes[label], &scores->classes[scores->class_count]};
    for (size_t i = 0; i < COUNT_OF(tallies); i++)
        *tallies[i] = (Tally){tallies[i]->samples + 1, tallies[i]->hits + hit};
}

/* Returns whether the embeddings vary, before the projection and after it. */
static bool judge_gallery(const Gallery *gallery, double temperature, Scores *scores)
{
    const Record *first = gallery->records[0];
    bool featureless = is_constant(gallery, 0, first->features);
    bool blind = is_constant(gallery, first->features, first->projection) ||
                 is_constant(gallery, first->features + first->projection, first->projection);
    for (int own = 0; own < gallery->count; own++) {
        int32_t label = gallery->records[own]->label;
        judge_retrieval(gallery, own, temperature, blind, scores);
        if (label >= 0)
            tally_class(scores, label, !featureless && vote(gallery, own) == label);
        stage_beat();
    }
    return !featureless && !blind;
}

static Scores scores_new(const Dataset *dataset)
{
    return (Scores){.classes = memory_new((size_t)dataset->class_count + 1, sizeof(Tally)),
                    .class_count = dataset->class_count};
}

static int largest_class(const Scores *scores)
{
    int largest = 0;
    for (int k = 1; k < scores->class_count; k++)
        largest = scores->classes[k].samples > scores->classes[largest].samples ? k : largest;
    return largest;
}

/* Whether the clouds are of several classes or, before any has been seen, may be. */
static bool has_classes(const Scores *scores)
{
    if (scores->samples == 0)
        return scores->class_count > 1;
    return scores->classes[largest_class(scores)].samples < scores->classes[scores->class_count].samples;
}

static void add_scores(const Scores *scores, MetricRow *row)
{
    const Tally *all = &scores->classes[scores->class_count];
    double searches = scores->samples > 1 ? scores->samples : NAN; /* one cloud cannot be missed */
    metric_row_scalar(row, "val/retrieval_top1", scores->top1 / searches);
    metric_row_scalar(row, "val/retrieval_top5", scores->top5 / searches);
    if (has_classes(scores))
        metric_row_scalar(row, "val/knn_top1", all->hits / all->samples);
    metric_row_scalar(row, "val/loss", scores->loss / searches);
    metric_row_scalar(row, "val/samples", scores->samples);
}

/* A row for each query and a column for each key. A good diagonal is dark, and classes show as blocks. */
static void add_picture(const Gallery *gallery, MetricRow *row)
{
    int step = (gallery->count + PICTURE_SIDE - 1) / PICTURE_SIDE;
    int side = gallery->count / step;
    float *shades = memory_new((size_t)side * (size_t)side, sizeof *shades);
    for (int i = 0; i < side * side; i++) {
        float found = query_to_key(gallery->records[i / side * step], gallery->records[i % side * step]);
        shades[i] = found > 0 ? fminf(found * found, 1) : 0;
    }
    pictures_add_matrix(row, "val/similarity", shades, side);
    free(shades);
}

void embeddings_score(const TaskContext *context, const Records *records, MetricRow *row)
{
    Scores scores = scores_new(context->dataset);
    Gallery gallery;
    bool collapsed = true;
    for (size_t number = 0; gallery_at(records, number, &gallery); number++)
        collapsed &= !judge_gallery(&gallery, context->settings->tasks.contrast.loss.temperature, &scores);
    if (collapsed && scores.samples > 1)
        embeddings_report_collapse((int64_t)scores.samples);
    add_scores(&scores, row);
    for (int k = 0; k < scores.class_count && has_classes(&scores); k++)
        if (scores.classes[k].samples > 0)
            task_add_class_score(row, "knn_top1", context->dataset->classes[k],
                                 scores.classes[k].hits / scores.classes[k].samples);
    if (context->settings->log.images && gallery_at(records, 0, &gallery))
        add_picture(&gallery, row);
    free(scores.classes);
}

/* Picking any key of the gallery, and always the largest class. */
void embeddings_score_trivial(const TaskContext *context, const Records *records, MetricRow *row)
{
    Scores scores = scores_new(context->dataset);
    Gallery gallery;
    for (size_t number = 0; gallery_at(records, number, &gallery); number++) {
        scores.samples += gallery.count;
        scores.top1 += 1;
        scores.top5 += gallery.count < TOP ? gallery.count : TOP;
        scores.loss += gallery.count * log(gallery.count);
        for (int own = 0; own < gallery.count; own++)
            if (gallery.records[own]->label >= 0)
                tally_class(&scores, gallery.records[own]->label, false);
    }
    scores.classes[scores.class_count].hits = scores.classes[largest_class(&scores)].samples;
    add_scores(&scores, row);
    free(scores.classes);
}

/* ---- Verdicts ---- */

static const Sketch *sketch_of(const Record *record, const Records *records, const Sketch *sketches)
{
    return &sketches[(size_t)((const unsigned char *)record - records->data) / record_bytes(record)];
}

static const char *class_name(const Dataset *dataset, int32_t number)
{
    return number >= 0 ? dataset->classes[number] : "";
}

void embeddings_conclude(const TaskContext *context, const Records *records, Assessment *assessment)
{
    const Dataset *dataset = context->dataset;
    Sketch *sketches = sketches_list(assessment);
    Gallery gallery;
    for (size_t number = 0; gallery_at(records, number, &gallery); number++) {
        for (int own = 0; own < gallery.count; own++) {
            Search found = search(&gallery, own, context->settings->tasks.contrast.loss.temperature);
            int32_t label = gallery.records[own]->label;
            int32_t voted = label >= 0 ? vote(&gallery, own) : -1;
            if (voted >= 0 && dataset->class_count > 1)
                confusion_matrix_add(assessment_confusion(assessment), label, voted, 1);
            SketchPair pair = {sketch_of(gallery.records[own], records, sketches),
                               sketch_of(gallery.records[found.rival], records, sketches)};
            assessment_add(assessment,
                           &(Verdict){.path = pair.cloud->path,
                                      .loss = found.loss,
                                      .facts = {{"rank", .number = found.ahead + 1},
                                                {"truth", .text = class_name(dataset, label)},
                                                {"neighbours", .text = class_name(dataset, voted)}},
                                      .draw = sketches_draw,
                                      .subject = &pair});
            stage_beat();
        }
    }
    free(sketches);
}
