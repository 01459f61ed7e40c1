/* Chooses the subjects, keeps the tallies, and turns those into notices or a refusal. */
#include "loader/review/review.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/schema.h"
#include "ipc/stage/notice.h"
#include "ipc/stage/row.h"
#include "loader/sweep.h"
#include "loader/task.h"

enum { FEW_SUBJECTS = 32, SUBJECTS_TO_REFUSE = 4096 };

/* ---- Tallies ---- */

/* The number of tallies if the rule has none. */
static int find_tally(const Review *review, const Rule *rule)
{
    int at = 0;
    while (at < review->tally_count && review->tallies[at].rule != rule)
        at++;
    return at;
}

void review_note_values(Review *review, const Rule *rule, int64_t file, bool holds, double low, double high)
{
    pthread_mutex_lock(&review->lock);
    int at = find_tally(review, rule);
    assert(at < REVIEW_MAX_RULES);
    Tally *tally = &review->tallies[at];
    if (at == review->tally_count)
        review->tallies[review->tally_count++] =
            (Tally){rule, .file = INT64_MAX, .low = INFINITY, .high = -INFINITY};
    tally->asked++;
    if (holds) {
        tally->held++;
        tally->example = file < tally->file ? high : tally->example;
        tally->file = MIN(tally->file, file);
        tally->low = MIN(tally->low, low);
        tally->high = MAX(tally->high, high);
    }
    pthread_mutex_unlock(&review->lock);
}

void review_note(Review *review, const Rule *rule, int64_t file, bool holds)
{
    review_note_values(review, rule, file, holds, 0, 0);
}

void review_note_class(Review *review, int class_number)
{
    pthread_mutex_lock(&review->lock);
    if (review->class_counts)
        review->class_counts[class_number]++;
    pthread_mutex_unlock(&review->lock);
}

bool review_same_annotation(const Index *index, const IndexSample *a, const IndexSample *b)
{
    return a->annotation_bytes == b->annotation_bytes &&
           memcmp(index_annotation(index, a), index_annotation(index, b), a->annotation_bytes) == 0;
}

static int by_look(const void *left, const void *right)
{
    const Subject *a = left;
    const Subject *b = right;
    return (a->look > b->look) - (a->look < b->look);
}

void review_note_twins(Review *review, const Rule *rule, bool across_labels)
{
    size_t count = (size_t)review->count;
    Subject *sorted = memcpy(memory_new(count, sizeof *sorted), review->subjects, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, by_look);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        bool holds = false;
        for (; end < count && sorted[end].look == sorted[first].look; end++)
            holds |= !across_labels || !review_same_annotation(&review->source->index, sorted[first].sample,
                                                               sorted[end].sample);
        for (size_t i = first; i < end && sorted[i].look; i++)
            review_note(review, rule, sorted[i].file, holds);
    }
    free(sorted);
}

/* ---- Examining ---- */

/* Counts the split's subjects. If the review has room for some, it gets those that are spread over `total`.
 */
static int64_t list_subjects(Review *review, int64_t total)
{
    const Index *index = &review->source->index;
    const Reviewer *reviewer = review->source->task->reviewer;
    int64_t seen = 0;
    int64_t taken = 0;
    for (int64_t i = 0; i < index->sample_counts[review->split]; i++) {
        const IndexSample *sample = &index->samples[review->split][i];
        int64_t end =
            sample->first_file + (index_continues(index, review->split, i) ? 0 : sample->file_count);
        for (int64_t file = sample->first_file; file < end; file++) {
            if (reviewer->takes && !reviewer->takes(index, sample, file))
                continue;
            if (taken < review->count && seen == sweep_pick(taken, review->count, total))
                review->subjects[taken++] = (Subject){sample, .file = file, .picture = file};
            seen++;
        }
    }
    return seen;
}

static void examine(void *context, Fetcher *fetcher, int thread, int64_t number)
{
    (void)thread;
    Review *review = context;
    Toning toning = fetcher_toning(fetcher->source->settings);
    toning.gauging = true;
    decoder_set_toning(fetcher->decoder, toning);
    fetcher->quiet = true;
    review->source->task->reviewer->examine(review, fetcher, &review->subjects[number]);
}

/* Causes come before what they lead to, and otherwise in an order that no thread has a say in. */
static int by_gravity(const void *left, const void *right)
{
    const Rule *a = ((const Tally *)left)->rule;
    const Rule *b = ((const Tally *)right)->rule;
    return a->hopeless != b->hopeless ? (a->hopeless < b->hopeless ? -1 : 1) : strcmp(a->symptom, b->symptom);
}

/* `prints` may be NULL. */
static Status examine_all(Review *review, Prints *prints)
{
    Print *added = NULL;
    TRY(prints ? prints_extend(prints, (size_t)review->count, &added) : STATUS_OK);
    for (int64_t i = 0; added && i < review->count; i++)
        review->subjects[i].likeness = &added[i].likeness;
    TRY(sweep(review->source, review->count, examine, review));
    review->source->task->reviewer->conclude(review);
    for (int64_t i = 0; added && i < review->count; i++) {
        const Subject *subject = &review->subjects[i];
        added[i] =
            (Print){subject->sample, review->split, subject->picture, subject->look, added[i].likeness, 0};
    }
    return STATUS_OK;
}

/* Leaves only the tallies. `harvest` may be NULL. */
static Status review_split(Review *review, Source *source, Split split, int64_t most, Harvest *harvest)
{
    *review = (Review){.source = source, .split = split, .lock = PTHREAD_MUTEX_INITIALIZER};
    review->class_counts = harvest && split == SPLIT_TRAIN ? harvest->class_counts : NULL;
    int64_t total = list_subjects(review, 0);
    review->count = MIN(total, most);
    review->sampled = total > most;
    review->subjects = memory_new((size_t)review->count, sizeof(Subject));
    list_subjects(review, total);
    Status status = examine_all(review, harvest ? &harvest->prints : NULL);
    free(review->subjects);
    review->subjects = NULL;
    qsort(review->tallies, (size_t)review->tally_count, sizeof(Tally), by_gravity);
    return status;
}

/* ---- Judging ---- */

static bool reaches(const Tally *tally, double share)
{
    return tally->held >= MAX(1, tally->rule->fewest) && (double)tally->held >= share * (double)tally->asked;
}

static bool is_hopeless(const Tally *tally)
{
    return tally->rule->hopeless > 0 && reaches(tally, tally->rule->hopeless);
}

/* The keys that rules name are all zero until they are set. */
static bool is_set(const Settings *settings, const char *key)
{
    const SettingRow *row = schema_find(SCHEMA, key);
    for (size_t i = 0; i < row->bytes; i++)
        if (((const char *)settings)[row->offset + i])
            return true;
    return false;
}

static bool is_worth_telling(const Review *review, const Tally *tally)
{
    const Rule *rule = tally->rule;
    bool is_settled = rule->key && is_set(review->source->settings, rule->key);
    return is_hopeless(tally) || (!is_settled && reaches(tally, rule->doubtful));
}

static bool has_told(const Review *review, const Rule *rule)
{
    int at = find_tally(review, rule);
    return at < review->tally_count && is_worth_telling(review, &review->tallies[at]);
}

static bool refuses(const Review *review)
{
    for (int i = 0; i < review->tally_count; i++)
        if (is_hopeless(&review->tallies[i]))
            return true;
    return false;
}

static void describe(const Review *review, const Tally *tally, Text *text)
{
    const Index *index = &review->source->index;
    const Rule *rule = tally->rule;
    const char *part = review->split == SPLIT_TRAIN ? "training"
                       : index->dataset.unlabelled  ? "input"
                                                    : "validation";
    char *path = index_path(index, tally->file);
    char *shown = text_printable(path_brief(path));
    text_add(text, "%s of %s %s%s %s %s, as in %s; ", text_count(tally->held).text,
             text_count(tally->asked).text, review->sampled && !rule->unsampled ? "sampled " : "", part,
             rule->things, rule->symptom, shown);
    if (rule->advise)
        rule->advise(tally, text);
    else
        text_add(text, "%s", rule->remedy);
    free(shown);
    free(path);
}

/* It gives the doubts too, as the cause is likely among them. */
static Status refuse(const Review *training)
{
    Text reasons = {0};
    for (const Tally *tally = training->tallies; tally < training->tallies + training->tally_count; tally++) {
        if (is_worth_telling(training, tally)) {
            text_add(&reasons, "\n  ");
            describe(training, tally, &reasons);
        }
    }
    error_set("as the training data is read, nothing can be learned from it:%s", reasons.data);
    text_free(&reasons);
    return STATUS_BAD_INPUT;
}

/* What has been said of the `earlier` split is not repeated. */
static void tell_doubts(const Review *review, const Review *earlier)
{
    for (const Tally *tally = review->tallies; tally < review->tallies + review->tally_count; tally++) {
        if (!is_worth_telling(review, tally) || (earlier && has_told(earlier, tally->rule)))
            continue;
        Text notice = {0};
        describe(review, tally, &notice);
        stage_notice("%s", notice.data);
        text_free(&notice);
    }
}

static void describe_first_doubt(const Review *review, Text *text)
{
    for (int i = 0; i < review->tally_count && text->length == 0; i++)
        if (is_worth_telling(review, &review->tallies[i]))
            describe(review, &review->tallies[i], text);
}

static Status review_data(Source *source, int64_t most, Text *doubt, Harvest *harvest)
{
    Review training;
    Review validation;
    TRY(review_split(&training, source, SPLIT_TRAIN, most, harvest));
    if (refuses(&training) && training.sampled)
        TRY(review_split(&training, source, SPLIT_TRAIN, SUBJECTS_TO_REFUSE, NULL));
    if (refuses(&training))
        return refuse(&training);
    tell_doubts(&training, NULL);
    if (doubt)
        describe_first_doubt(&training, doubt);
    TRY(review_split(&validation, source, SPLIT_VAL, most, harvest));
    tell_doubts(&validation, &training);
    return STATUS_OK;
}

Status review_sample(Source *source, Text *doubt)
{
    stage_set_wait(WAIT_DISK);
    Status status = review_data(source, FEW_SUBJECTS, doubt, NULL);
    stage_set_wait(WAIT_NONE);
    return status;
}

Status review_everything(Source *source, Harvest *harvest)
{
    return review_data(source, INT64_MAX, NULL, harvest);
}
