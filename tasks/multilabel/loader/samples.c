/* multilabel: an image and any number of classes. The annotation is that of loader/datasets/tags.h. */
#include <strings.h>

#include "base/file.h"
#include "base/path.h"
#include "loader/augment.h"
#include "loader/datasets/csv.h"
#include "loader/datasets/folders.h"
#include "loader/datasets/shards.h"
#include "loader/task.h"
#include "tasks/multilabel/loader/coco_tags.h"
#include "tasks/multilabel/task.h"

#define TARGET_UNKNOWN (-1.0F)

static Status list_tags(Catalog *catalog, const char *path)
{
    if (shards_are_at(catalog, path))
        return shards_list_tags(catalog, path);
    if (folder_exists(path))
        return FAIL(STATUS_BAD_INPUT,
                    "%s is a folder; multilabel needs a CSV file, a COCO JSON file or shards", path);
    bool is_json = strcasecmp(path_extension(path), ".json") == 0;
    return is_json ? coco_list_tags(catalog, path) : csv_list_tags(catalog, path);
}

static Status list(Catalog *catalog, const char *path)
{
    TRY(list_tags(catalog, path));
    if (catalog->classes.count == 0)
        return FAIL(STATUS_BAD_INPUT, "%s gives no image a label; fill in its column of tags", path);
    return STATUS_OK;
}

static int classes_of(const Index *index, const IndexSample *sample, int32_t *classes)
{
    const int32_t *tags = index_annotation(index, sample);
    int count = 0;
    for (size_t i = 0; i < sample->annotation_bytes / sizeof *tags; i++)
        if (tags[i] >= 0)
            classes[count++] = tags[i];
    return count;
}

static float *fill_target(const Index *index, Row row, float value)
{
    float *target = row_data(row, "target");
    for (int i = 0; i < index->dataset.class_count; i++)
        target[i] = value;
    return target;
}

static Status load(Fetcher *fetcher, const Draw *draw, const IndexSample *sample, Row row)
{
    const Index *index = &fetcher->source->index;
    float *target = fill_target(index, row, index->dataset.unlabelled ? TARGET_UNKNOWN : 0);
    const int32_t *tags = index_annotation(index, sample);
    for (size_t i = 0; i < sample->annotation_bytes / sizeof *tags; i++) {
        if (tags[i] >= 0)
            target[tags[i]] = 1;
        else
            target[~tags[i]] = TARGET_UNKNOWN;
    }
    return augment_load_image(fetcher, draw, sample->first_file, row);
}

static void leave_out(const Source *source, Row row)
{
    fill_target(&source->index, row, TARGET_UNKNOWN);
    image_fill(row_image(row), 0);
}

const LoaderTask multilabel_loader = {
    .list = list,
    .list_input = folders_list_images,
    .takes_shards = true,
    .load = load,
    .leave_out = leave_out,
    .reviewer = &label_reviewer,
    .classes_of = classes_of,
};
