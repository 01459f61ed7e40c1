/* Loads the samples and has them reviewed, and reports in the samples' order. */
#include "loader/check.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/text.h"
#include "ipc/control.h"
#include "ipc/stage/life.h"
#include "ipc/stage/row.h"
#include "loader/indexing.h"
#include "loader/preview.h"
#include "loader/review/review.h"
#include "loader/sweep.h"
#include "loader/task.h"
#include "storage/policy.h"

enum { GLANCE_SAMPLES = 16 }; /* of each split */

typedef struct {
    int64_t file;
    char *reason;
} Fault;

/* The samples that are checked are numbered through the training data and on through the validation data. */
typedef struct {
    Source *source;
    int64_t counts[SPLIT_COUNT];
    int64_t total;
    Batch batches[SPLIT_COUNT];
    void **payloads; /* by thread */
    Fault **faults;  /* by sample; NULL for a good one */
    _Atomic int64_t unread;
} Check;

static Draw draw_of(const Check *check, int64_t number)
{
    Split split = number < check->counts[SPLIT_TRAIN] ? SPLIT_TRAIN : SPLIT_VAL;
    int64_t pick = split == SPLIT_TRAIN ? number : number - check->counts[SPLIT_TRAIN];
    int64_t sample = sweep_pick(pick, check->counts[split], check->source->index.sample_counts[split]);
    return (Draw){.split = split, .sample = sample, .place = number};
}

static void check_sample(void *context, Fetcher *fetcher, int thread, int64_t number)
{
    Check *check = context;
    if (!check->payloads[thread])
        check->payloads[thread] =
            memory_new(MAX(check->batches[SPLIT_TRAIN].bytes, check->batches[SPLIT_VAL].bytes), 1);
    Draw draw = draw_of(check, number);
    if (!check->source->brief->glance)
        fetcher_look_ahead(&check->source->index, draw.split, draw.sample);
    Status status = row_load(fetcher, &draw, (Row){&check->batches[draw.split], check->payloads[thread], 0});
    if (status != STATUS_OK) {
        check->unread += status != STATUS_DAMAGED;
        check->faults[number] = memory_new(1, sizeof(Fault));
        *check->faults[number] = (Fault){fetcher->file, string_copy(error_message())};
    }
    stage_set_step(number);
}

static Status check_samples(Check *check)
{
    Source *source = check->source;
    for (Split split = SPLIT_TRAIN; split < SPLIT_COUNT; split++) {
        check->counts[split] =
            MIN(source->index.sample_counts[split], source->brief->glance ? GLANCE_SAMPLES : INT64_MAX);
        check->total += check->counts[split];
        check->batches[split] = batch_layout(source->settings, &source->index.dataset, split, 1);
    }
    check->faults = memory_new((size_t)check->total, sizeof(Fault *));
    check->payloads = memory_new((size_t)source->brief->threads, sizeof(void *));
    Status status = sweep(source, check->total, check_sample, check);
    for (int thread = 0; thread < source->brief->threads; thread++)
        free(check->payloads[thread]);
    free(check->payloads);
    return status;
}

/* Frees the faults as it goes. */
static json_t *list_faults(Check *check, bool *too_many)
{
    const Source *source = check->source;
    json_t *list = json_array();
    int64_t counts[SPLIT_COUNT] = {0};
    for (int64_t i = 0; i < check->total; i++) {
        Fault *fault = check->faults[i];
        if (!fault)
            continue;
        Split split = draw_of(check, i).split;
        *too_many |= ++counts[split] >
                     bad_samples_allowed(source->settings->data.max_bad_fraction, check->counts[split]);
        char *path = index_path(&source->index, fault->file);
        char *shown = text_printable(path);
        json_array_append_new(list,
                              json_pack("{ss so}", "path", shown, "reason", control_string(fault->reason)));
        free(shown);
        free(path);
        free(fault->reason);
        free(fault);
    }
    return list;
}

static json_t *count_classes(const Source *source, const int64_t *reviewed)
{
    json_t *list = json_array();
    for (int k = 0; k < source->index.dataset.class_count; k++)
        json_array_append_new(list, json_integer(source->roster.counts[k] + reviewed[k]));
    return list;
}

/* A data.val_fraction leaves both sides a sample if it is above the least lot and not above the greatest. */
static json_t *span_lots(const Index *index)
{
    double least = 1;
    double greatest = 0;
    for (int64_t i = 0; i < index->sample_counts[SPLIT_TRAIN]; i++) {
        double lot = indexing_lot(index_name(index, index->samples[SPLIT_TRAIN][i].first_file));
        least = MIN(least, lot);
        greatest = MAX(greatest, lot);
    }
    return json_pack("{sf sf}", "least", least, "greatest", greatest);
}

/* A refusal is part of the result. Data that is refused is not searched for duplicates. */
static Status add_review(Source *source, json_t *result)
{
    bool glance = source->brief->glance;
    Harvest harvest = {memory_new((size_t)source->index.dataset.class_count + 1, sizeof(int64_t)), {0}};
    Status status = glance ? review_sample(source, NULL) : review_everything(source, &harvest);
    json_object_set_new(result, "refusal", control_string(status == STATUS_BAD_INPUT ? error_message() : ""));
    json_object_set_new(result, "class_counts", count_classes(source, harvest.class_counts));
    json_t *duplicates = NULL;
    if (status == STATUS_OK && !glance) {
        duplicates_find(&harvest.prints);
        status = duplicates_list(source, &harvest.prints, &duplicates);
    }
    if (duplicates)
        json_object_set_new(result, "duplicates", duplicates);
    free(harvest.prints.items);
    free(harvest.class_counts);
    if (status == STATUS_FAILED)
        return stage_final(status);
    return status == STATUS_BAD_INPUT ? STATUS_OK : status;
}

Status check_data(Source *source, json_t **result)
{
    const char *picture = source->brief->output;
    if (picture[0])
        TRY(preview_save(source, picture));

    Check check = {.source = source};
    Status status = check_samples(&check);
    bool too_many = false;
    json_t *bad = list_faults(&check, &too_many);
    free(check.faults);
    json_int_t decoded = check.total - (json_int_t)json_array_size(bad);
    json_t *found = json_pack("{sI so sb sI so}", "decoded", decoded, "bad", bad, "too_many_bad", too_many,
                              "unread", (json_int_t)check.unread, "picture", control_string(picture));
    if (status == STATUS_OK)
        status = add_review(source, found);
    /* An outage says nothing about the samples. */
    if (status != STATUS_INTERRUPTED && storage_fault() != STATUS_OK)
        status = stage_final(storage_fault());
    if (status != STATUS_OK) {
        json_decref(found);
        return status;
    }
    if (source->brief->glance)
        json_object_set_new(found, "lots", span_lots(&source->index));
    *result = found;
    return STATUS_OK;
}
