/* Which data each mode indexes, and the split by data.val_fraction. */
#include "loader/indexing.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/random.h"
#include "ipc/stage/beat.h"
#include "ipc/stage/life.h"
#include "ipc/stage/row.h"
#include "loader/task.h"
#include "storage/mount.h"
#include "storage/pattern.h"
#include "storage/policy.h"

static const char *const split_keys[SPLIT_COUNT] = {"data.train", "data.val"};

static Status reach(const Settings *settings, const char *path, const char *key)
{
    const char *const named[] = {path, settings->data.images, settings->data.class_file};
    for (size_t i = 0; i < COUNT_OF(named); i++)
        TRY(named[i][0] ? mount_enter(named[i]) : STATUS_OK);
    if (file_exists(path) || folder_exists(path))
        return STATUS_OK;
    if (pattern_is_one(path) && loader_task(settings->run.task)->takes_shards)
        return STATUS_OK;
    char *explanation =
        pattern_is_one(path) ? string_copy(", and this task takes no shards") : mount_explain(path);
    error_set("%s does not exist%s; set %s to where the data is", path, explanation, key);
    free(explanation);
    return STATUS_BAD_INPUT;
}

static Status list_split(Catalog *catalog, Split split, const char *path)
{
    TRY(reach(catalog->settings, path, split_keys[split]));
    catalog->split = split;
    TRY(loader_task(catalog->settings->run.task)->list(catalog, path));
    if (catalog->samples[split].count == 0)
        return FAIL(STATUS_BAD_INPUT, "%s holds no samples; check %s", path, split_keys[split]);
    catalog_fix_classes(catalog);
    return STATUS_OK;
}

/* A sample's side depends on its name alone: not on the other samples, nor on the seed, so that runs with
 * different seeds are scored on the same data. */
double indexing_lot(const char *name)
{
    return random_unit(random_at(random_key(0, RANDOM_SPLIT), XXH3_64bits(name, strlen(name))));
}

static bool is_held_out(const Catalog *catalog, const IndexSample *sample)
{
    return indexing_lot(catalog_name(catalog, sample)) < catalog->settings->data.val_fraction;
}

static Status hold_out(Catalog *catalog)
{
    SampleList all = catalog->samples[SPLIT_TRAIN];
    catalog->samples[SPLIT_TRAIN] = (SampleList){0};
    for (size_t i = 0; i < all.count; i++) {
        Split split = is_held_out(catalog, &all.items[i]) ? SPLIT_VAL : SPLIT_TRAIN;
        sample_list_add(&catalog->samples[split], all.items[i]);
    }
    free(all.items);

    size_t held = catalog->samples[SPLIT_VAL].count;
    if (held == 0 || held == all.count)
        return FAIL(STATUS_BAD_INPUT, "data.val_fraction = %g leaves none of the %zu samples for %s; %s it",
                    catalog->settings->data.val_fraction, all.count, held == 0 ? "validation" : "training",
                    held == 0 ? "raise" : "lower");
    return STATUS_OK;
}

/* Empty if there is none. */
static Status find_validation(const Settings *settings, const char **path)
{
    const DataSettings *data = &settings->data;
    const LoaderTask *task = loader_task(settings->run.task);
    bool may_be_within = !data->val[0] && data->val_fraction <= 0 && task->holds_validation;
    TRY(may_be_within ? mount_enter(data->train) : STATUS_OK);
    *path = may_be_within && task->holds_validation(data->train) ? data->train : data->val;
    return STATUS_OK;
}

static Status list_training(Catalog *catalog)
{
    const DataSettings *data = &catalog->settings->data;
    TRY(list_split(catalog, SPLIT_TRAIN, data->train));
    const char *val = NULL;
    TRY(find_validation(catalog->settings, &val));
    if (val[0])
        return list_split(catalog, SPLIT_VAL, val);
    return data->val_fraction > 0 ? hold_out(catalog) : STATUS_OK;
}

static Status list_validation(Catalog *catalog)
{
    const char *val = NULL;
    TRY(find_validation(catalog->settings, &val));
    if (val[0])
        return list_split(catalog, SPLIT_VAL, val);
    if (catalog->settings->data.val_fraction <= 0)
        return FAIL(STATUS_BAD_INPUT, "this run has no validation data; name some with --data");
    TRY(list_training(catalog));
    catalog->samples[SPLIT_TRAIN].count = 0;
    return STATUS_OK;
}

static Status list_training_as_validation(Catalog *catalog)
{
    TRY(list_training(catalog));
    free(catalog->samples[SPLIT_VAL].items);
    catalog->samples[SPLIT_VAL] = catalog->samples[SPLIT_TRAIN];
    catalog->samples[SPLIT_TRAIN] = (SampleList){0};
    return STATUS_OK;
}

static Status list_for_mode(Catalog *catalog, const Brief *brief)
{
    if (!mode_infers(brief->mode))
        return list_training(catalog);

    for (int i = 0; i < brief->dataset.class_count; i++)
        names_add(&catalog->classes, brief->dataset.classes[i]);
    catalog->classes_fixed = true;
    if (brief->mode == MODE_EVAL)
        return brief->on_training ? list_training_as_validation(catalog) : list_validation(catalog);

    catalog->split = SPLIT_VAL;
    for (int i = 0; i < brief->input_count; i++) {
        TRY(mount_enter(brief->inputs[i]));
        TRY(loader_task(brief->settings.run.task)->list_input(catalog, brief->inputs[i]));
    }
    return STATUS_OK;
}

static void divide_samples(Catalog *catalog)
{
    const LoaderTask *task = loader_task(catalog->settings->run.task);
    for (Split split = SPLIT_TRAIN; task->divide && split < SPLIT_COUNT; split++) {
        SampleList wholes = catalog->samples[split];
        catalog->samples[split] = (SampleList){0};
        catalog->split = split;
        for (size_t i = 0; i < wholes.count; i++)
            task->divide(catalog, &wholes.items[i], (int64_t)i);
        free(wholes.items);
    }
}

static int64_t largest_sample(const Settings *settings, const Index *index)
{
    const LoaderTask *task = loader_task(settings->run.task);
    int64_t largest = 0;
    for (int64_t i = 0; task->measure && i < index->sample_counts[SPLIT_VAL]; i++) {
        fetcher_look_ahead(index, SPLIT_VAL, i);
        int64_t size = task->measure(settings, index, &index->samples[SPLIT_VAL][i]);
        largest = size > largest ? size : largest;
        stage_beat();
    }
    return largest;
}

/* A reader takes a file that could not be asked for as missing, so the storage has the last word. Its
 * failures have been tried again already. */
static Status overrule(Status status)
{
    return storage_fault() == STATUS_OK ? status : stage_final(storage_fault());
}

Status indexing_run(const Brief *brief)
{
    if (index_is_complete(brief->descriptors.index))
        return STATUS_OK;
    stage_set_wait(WAIT_DISK);
    Catalog catalog = {.settings = &brief->settings};
    mount_begin();
    Status status = overrule(list_for_mode(&catalog, brief));
    mount_end();
    if (status == STATUS_OK) {
        divide_samples(&catalog);
        Index draft = catalog_draft(&catalog);
        draft.dataset.unlabelled = mode_takes_inputs(brief->mode);
        draft.dataset.assessed = brief->assesses;
        draft.dataset.largest_sample = largest_sample(&brief->settings, &draft);
        status = overrule(STATUS_OK);
        if (status == STATUS_OK)
            status = index_write(brief->descriptors.index, &draft);
    }
    stage_set_wait(WAIT_NONE);
    catalog_free(&catalog);
    return status;
}
