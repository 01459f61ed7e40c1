/* Asks whether the legend covers the masks, and leaves anything to tell apart. A subject is an image. */
#include "tasks/semantic/loader/review.h"

#include <stdlib.h>

#include "tasks/semantic/loader/truth.h"

/* A subject's mark, unless it is 1 more than the only class of its mask. */
enum { MARK_NO_CLASS = 0, MARK_SEVERAL_CLASSES = -1 };

static void advise_on_unknown(const Tally *tally, Text *text)
{
    char *remedy = truth_remedy((MaskLabel)tally->example);
    text_add(text, "%s", remedy);
    free(remedy);
}

static const Rule UNKNOWN = {
    .things = "masks",
    .symptom = "hold values that are no class's, and cannot be used",
    .advise = advise_on_unknown,
    .hopeless = 0.5,
};

static const Rule IGNORED = {
    .things = "masks",
    .symptom = "have nothing but ignored pixels",
    .remedy = "check data.ignore_label",
    .doubtful = 0.25,
    .hopeless = 1,
};

static const Rule ONE_CLASS = {
    .things = "masks",
    .symptom = "show one and the same class and no other",
    .remedy =
        "check data.masks and the classes' values, and set data.ignore_label = \"none\" if 255 is a class",
    .doubtful = 1,
    .hopeless = 1,
};

static const Rule IN_ALPHA = {
    .things = "masks",
    .symptom = "are drawn in their alpha, which is not read",
    .remedy = "save that channel as a grey PNG",
};

static bool takes(const Index *index, const IndexSample *sample, int64_t file)
{
    (void)index;
    return file == sample->first_file + FILE_IMAGE;
}

static int64_t note_classes(Review *review, ClassMap truth)
{
    bool is_shown[PIXEL_IGNORED + 1] = {false};
    for (size_t i = 0; i < (size_t)truth.width * (size_t)truth.height; i++)
        is_shown[truth.classes[i]] = true;
    int64_t mark = MARK_NO_CLASS;
    for (int k = 0; k < PIXEL_MOST_CLASSES; k++) {
        if (is_shown[k]) {
            review_note_class(review, k);
            mark = mark == MARK_NO_CLASS ? k + 1 : MARK_SEVERAL_CLASSES;
        }
    }
    return mark;
}

static Status examine(Review *review, Fetcher *fetcher, Subject *subject)
{
    ImageSize size;
    TRY(pictures_examine(review, fetcher, subject, subject->file, &size));
    if (review->source->index.dataset.unlabelled)
        return STATUS_OK;
    ClassMap truth;
    MaskLabel unknown = MASK_NO_LABEL;
    TRY(truth_decode(fetcher, subject->sample, size, &truth, &unknown));
    int64_t file = subject->sample->first_file + FILE_MASK;
    review_note_values(review, &UNKNOWN, file, unknown != MASK_NO_LABEL, unknown, unknown);
    if (unknown != MASK_NO_LABEL)
        return STATUS_OK;
    subject->mark = note_classes(review, truth);
    int64_t clear = decoder_gauge(fetcher->decoder).clear_pixels;
    review_note(review, &IGNORED, file, subject->mark == MARK_NO_CLASS);
    review_note(review, &IN_ALPHA, file,
                subject->mark != MARK_SEVERAL_CLASSES && clear > 0 &&
                    clear < (int64_t)truth.width * truth.height);
    return STATUS_OK;
}

static void conclude(Review *review)
{
    pictures_conclude(review);
    int64_t first = MARK_NO_CLASS;
    for (const Subject *subject = review->subjects; subject < review->subjects + review->count; subject++) {
        first = first == MARK_NO_CLASS ? subject->mark : first;
        if (subject->mark != MARK_NO_CLASS)
            review_note(review, &ONE_CLASS, subject->sample->first_file + FILE_MASK,
                        subject->mark == first && first != MARK_SEVERAL_CLASSES);
    }
}

const Reviewer class_mask_reviewer = {.takes = takes, .examine = examine, .conclude = conclude};
