/* What the loader needs to know about a task: how its data lies on disk, and how a sample becomes a row. */
#ifndef LOADER_TASK_H
#define LOADER_TASK_H

#include "loader/datasets/catalog.h"
#include "loader/review/rules.h"
#include "loader/row.h"

enum { TASK_MAX_FILES = 256 }; /* that are read ahead for one row */

struct LoaderTask {
    /* ---- Every task has these ---- */

    /* Adds the samples that data.train or data.val names. `path` exists, or is a pattern of shards. It
     * may lie in an archive or on a server, which base/file.h and datasets/walk.h hide. */
    Status (*list)(Catalog *catalog, const char *path);

    /* Adds one input of `launch predict`, with no annotation. */
    Status (*list_input)(Catalog *catalog, const char *path);

    /* Fills the task's tensors, from nothing but its arguments. It fails as the fetcher does. */
    Status (*load)(Fetcher *fetcher, const Draw *draw, const IndexSample *sample, Row row);

    /* Fills them for a validation sample that is bad. */
    void (*leave_out)(const Source *source, Row row);

    /* Its rules for the data as a whole. */
    const Reviewer *reviewer;

    /* ---- The rest may be NULL ---- */

    /* Whether what data.train names has validation data too, which `list` gives if no other is named. */
    bool (*holds_validation)(const char *path);

    /* Whether `list` knows datasets/shards.h. */
    bool takes_shards;

    /* For a task whose listed samples are too long to load: adds the parts of one, the split's `number`th,
     * with catalog_add_part. They stay on one side of data.val_fraction, and are validated in order by one
     * rank. */
    void (*divide)(Catalog *catalog, const IndexSample *whole, int64_t number);

    /* For a task that validates on whole samples: the room that one needs, for Dataset.largest_sample. */
    int64_t (*measure)(const Settings *settings, const Index *index, const IndexSample *sample);

    /* The work of loading a row, as so many pixels of an image. NULL means those of data.size. */
    int64_t (*row_work)(const Settings *settings);

    /* A hash of the task's own keys that decide what is cached of a file. */
    uint64_t (*cache_fingerprint)(const Settings *settings);

    /* Says which files `load` will ask for, so that they are read ahead, and returns how many. NULL means the
     * sample's first. */
    int (*choose_files)(const Source *source, const Draw *draw, const IndexSample *sample, int64_t *files);

    /* Runs once all rows of a batch are filled, for tensors in which rows depend on each other. */
    void (*finish)(const Source *source, Split split, const Batch *batch, void *payload);

    /* For `launch check`: writes the classes that the sample shows, each once, and returns how many. */
    int (*classes_of)(const Index *index, const IndexSample *sample, int32_t *classes);

    /* For `launch check`: marks a training row's targets on its image, which may be enlarged. */
    void (*draw_targets)(const Source *source, Row row, Image picture);
};

const LoaderTask *loader_task(TaskKind kind);

/* For tasks whose annotation is one class, an int32_t, or nothing: their `classes_of`, and filling the row's
 * "label". With no `sample`, or no class, that is -1. */
int task_single_class(const Index *index, const IndexSample *sample, int32_t *classes);
void task_fill_label(const Index *index, const IndexSample *sample, Row row);

/* For the `list` of a task that takes loss.class_weights: fails unless they fit the classes in `path`. */
Status task_check_class_weights(const Catalog *catalog, const char *path);

#endif
