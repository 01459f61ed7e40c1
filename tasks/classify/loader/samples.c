/* classify: an image and one class. The annotation is that class, an int32_t. */
#include "base/file.h"
#include "loader/augment.h"
#include "loader/datasets/csv.h"
#include "loader/datasets/folders.h"
#include "loader/task.h"
#include "tasks/classify/task.h"

static Status list(Catalog *catalog, const char *path)
{
    TRY(folder_exists(path) ? folders_list_classes(catalog, path)
                            : csv_list_classes(catalog, path, "use the multilabel task"));
    if (catalog->classes.count == 1)
        return FAIL(STATUS_BAD_INPUT, "%s has only the class \"%s\"; a classifier needs at least two", path,
                    catalog->classes.items[0]);
    return STATUS_OK;
}

static Status load(Fetcher *fetcher, const Draw *draw, const IndexSample *sample, Row row)
{
    task_fill_label(&fetcher->source->index, sample, row);
    return augment_load_image(fetcher, draw, sample->first_file, row);
}

static void leave_out(const Source *source, Row row)
{
    task_fill_label(&source->index, NULL, row);
    image_fill(row_image(row), 0);
}

const LoaderTask classify_loader = {
    .list = list,
    .list_input = folders_list_images,
    .load = load,
    .leave_out = leave_out,
    .reviewer = &label_reviewer,
    .classes_of = task_single_class,
};
