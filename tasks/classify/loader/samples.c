/* classify: an image and one class. The annotation is that class, an int32_t. */
#include <string.h>

#include "base/file.h"
#include "loader/augment.h"
#include "loader/datasets/csv.h"
#include "loader/datasets/folders.h"
#include "loader/task.h"
#include "tasks/classify/task.h"

static Status list(Catalog *catalog, const char *path)
{
    TRY(file_exists(path) ? csv_list_classes(catalog, path, "use the multilabel task")
                          : folders_list_classes(catalog, path));
    if (catalog->classes.count == 1)
        return FAIL(STATUS_BAD_INPUT, "%s has only the class \"%s\"; a classifier needs at least two", path,
                    catalog->classes.items[0]);
    return task_check_class_weights(catalog, path);
}

static Status load(Fetcher *fetcher, const Draw *draw, const IndexSample *sample, Row row)
{
    const Index *index = &fetcher->source->index;
    task_fill_label(index, sample, row);
    float *target = row_data(row, "target");
    if (target) {
        memset(target, 0, (size_t)index->dataset.class_count * sizeof *target);
        target[*(const int32_t *)row_data(row, "label")] = 1;
    }
    return augment_load_image(fetcher, draw, sample->first_file, row);
}

/* In proportion to how often the class is drawn. */
static double frequency(const Source *source, int class)
{
    int64_t count = source->roster.counts[class];
    return source->settings->data.balance ? count > 0 : (double)count;
}

static double given_weight(const Source *source, int class)
{
    const WeightList *weights = &source->settings->loss.class_weights;
    if (weights->count != LIST_IS_WORD)
        return weights->items[class];
    return frequency(source, class) > 0 ? 1 / frequency(source, class) : 0;
}

/* The mean weight of a sample is 1. PyTorch makes it so in each batch, which would tie the loss to how a step
 * is divided. */
static void fill_class_weights(const Source *source, Split split, const Batch *batch, void *payload)
{
    (void)split;
    float *weights = batch_data(batch, payload, "class_weight");
    int classes = weights ? source->index.dataset.class_count : 0;
    double samples = 0;
    double total = 0;
    for (int k = 0; k < classes; k++) {
        samples += frequency(source, k);
        total += frequency(source, k) * given_weight(source, k);
    }
    for (int k = 0; k < classes; k++)
        weights[k] = (float)(given_weight(source, k) * samples / total);
}

static void leave_out(const Source *source, Row row)
{
    task_fill_label(&source->index, NULL, row);
    image_fill(row_image(row), 0);
}

const LoaderTask classify_loader = {
    .list = list,
    .list_input = folders_list_images,
    .takes_shards = true,
    .load = load,
    .leave_out = leave_out,
    .reviewer = &label_reviewer,
    .finish = fill_class_weights,
    .classes_of = task_single_class,
};
