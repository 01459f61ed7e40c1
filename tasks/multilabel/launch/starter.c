/* `launch init multilabel`: the data that it generates, and settings that fit the data. */
#include "base/memory.h"
#include "launch/init/shapes.h"
#include "launch/task.h"
#include "tasks/multilabel/task.h"

/* Each shape that is present takes a quarter of the picture. */
static Status add_table_rows(const char *folder, size_t split, Random *random, Text *table)
{
    enum { HALF = SHAPES_SIDE / 2 };
    for (int number = 0; number < SHAPE_SPLITS[split].images; number++) {
        uint64_t present = 1 + random_below(random, (1U << SHAPE_COUNT) - 2); /* neither none nor all */
        int turn = (int)random_below(random, SHAPE_COUNT);
        ShapePicture picture = {.side = SHAPES_SIDE};
        shapes_paint_noise(&picture, random);
        text_add(table, "images/%s-%03d.png", SHAPE_SPLITS[split].name, number);
        for (int shape = 0; shape < SHAPE_COUNT; shape++) {
            int quarter = (shape + turn) % SHAPE_COUNT;
            if (present >> shape & 1)
                shapes_paint(&picture, random, shape, quarter % 2 * HALF, quarter / 2 * HALF, HALF);
            text_add(table, ",%d", (int)(present >> shape & 1));
        }
        text_add(table, "\n");
        TRY(shapes_save(&picture,
                        string_format("%s/images/%s-%03d.png", folder, SHAPE_SPLITS[split].name, number)));
    }
    return STATUS_OK;
}

/* Several shapes in each picture, with CSV files of 0/1 columns. */
static Status shapes_in_tables(const char *folder)
{
    Random random = {0};
    Status status = STATUS_OK;
    for (size_t split = 0; split < SHAPE_SPLIT_COUNT && status == STATUS_OK; split++) {
        Text table = {0};
        text_add(&table, "image");
        for (int shape = 0; shape < SHAPE_COUNT; shape++)
            text_add(&table, ",%s", shapes_name(shape));
        text_add(&table, "\n");
        status = add_table_rows(folder, split, &random, &table);
        if (status == STATUS_OK)
            status = save_text(&table, string_format("%s/%s.csv", folder, SHAPE_SPLITS[split].name));
        text_free(&table);
    }
    return status;
}

/* Under the two-way loss, SGD at the classifier's rate jumps about. */
static void fit_tagger(const Survey *survey, Text *toml)
{
    fit_image_network(survey, "optimizer.kind = 'adamw'\noptimizer.lr = 0.005\n", toml);
}

const LaunchTask multilabel_launch = {
    .doubts_labels = true,
    .init = {.layouts = "a CSV with a 0/1 column for each label or one column of tags, or a COCO "
                        "instances JSON",
             .patterns = {"*train*.csv", "annotations/instances_train*.json", "*train*.json",
                          "annotations/*train*.json", "train/*.csv", "train/*.json", "*.csv",
                          "annotations/instances*.json", "*.json"},
             .generate = shapes_in_tables,
             .fit = fit_tagger,
             .tailor = classifier_tailor,
             .generated = "run.epochs = 5\n"},
};
