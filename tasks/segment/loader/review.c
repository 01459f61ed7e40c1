/* The rules for masks: which label is the background, whether values are labels or noise, and how many labels
 * become one foreground. A subject is a mask, or for `launch predict` a frame. */
#include "tasks/segment/loader/review.h"

#include <stdlib.h>
#include <sys/param.h>

#include "tasks/segment/loader/masks.h"
#include "tasks/segment/loader/videos.h"

enum {
    FAINT = 32, /* distances from the background */
    BRIGHT = 128,
    FEWEST_SPECKS = 8,
    SPECK_PART = 10, /* of the faint pixels; a class with a small number has areas, and hardly any specks */
    SOFT_GREYS = 16,
};

#define BACKDROP_PART 0.75 /* of a mask's rim */

static void advise_background(const Tally *tally, Text *text)
{
    ShortText label = mask_label_text((MaskLabel)tally->example);
    text_add(text, "if %s is the background, set data.mask_background = %s, and otherwise set it to 0",
             label.text, label.text);
}

static void advise_objects(const Tally *tally, Text *text)
{
    text_add(text, "list those that are meant, as in data.mask_objects = [%s], or set it to \"" MASK_ALL "\"",
             mask_label_text((MaskLabel)tally->example).text);
}

static const Rule BACKDROP = {
    .things = "masks",
    .symptom = "lie on a value other than 0, which is taken for an object",
    .advise = advise_background,
    .doubtful = 0.5,
    .key = "data.mask_background",
};

static const Rule SPECKLED = {
    .things = "masks",
    .symptom =
        "are speckled with values near the background's (JPEG leaves such noise) that are taken for objects",
    .remedy = "set data.mask_threshold = 128, or 1 if those are labels",
    .doubtful = 0.1,
    .hopeless = 0.5,
};

static const Rule SOFT = {
    .things = "masks",
    .symptom = "have soft edges, or many greys, of which even the faintest is taken for an object",
    .remedy = "set data.mask_threshold = 128, or 1 if those are labels",
    .doubtful = 0.25,
};

static const Rule MERGED = {
    .things = "masks",
    .symptom = "bring further labels, and segment makes all classes and objects one foreground",
    .advise = advise_objects,
    .key = "data.mask_objects",
};

static const Rule VOIDED = {
    .things = "masks",
    .symptom = "mark nothing but index 255, which is ignored",
    .remedy = "if that is the object, set data.mask_objects = [255]",
    .doubtful = 0.5,
    .key = "data.mask_objects",
};

static const Rule IN_ALPHA = {
    .things = "masks",
    .symptom = "are drawn in their alpha, which is not read",
    .remedy = "save that channel as a grey PNG",
};

static const Rule FULL = {
    .things = "masks",
    .symptom = "have no background",
    .remedy = "check data.mask_background",
    .doubtful = 1,
    .hopeless = 1,
};

static const Rule EMPTY = {
    .things = "masks",
    .symptom = "have no object",
    .remedy = "check data.masks, data.mask_objects, data.mask_threshold and data.ignore_label",
    .doubtful = 1,
    .hopeless = 1,
};

static const Rule UNGUIDING = {
    .things = "guidance masks",
    .symptom = "are all object or all background",
    .remedy = "they are read by the same data.mask_background and data.mask_objects as the truth, so label "
              "them alike",
    .doubtful = 1,
};

/* ---- One mask ---- */

typedef struct {
    MaskLabel rim; /* the commonest along the edges, if any has the majority there */
    bool has_backdrop;
    int64_t values[UINT8_MAX + 1]; /* pixels, by MaskValue */
    /* The rest is of the objects' pixels. */
    MaskLabel labels[2]; /* the first two, other than a backdrop */
    int label_count;
    bool greys[UINT8_MAX + 1];
    int grey_count;
    int64_t faint;
    int64_t specks; /* faint, and less so than both neighbours */
    bool has_bright;
} Census;

/* The pixels of the top and bottom rows, and then those of the outer columns. */
static MaskLabel rim_label(Image labels, int at)
{
    bool is_far = at % 2;
    int along = at / 2;
    return mask_label_of(along < labels.width
                             ? image_at(labels, along, is_far ? labels.height - 1 : 0)
                             : image_at(labels, is_far ? labels.width - 1 : 0, along - labels.width));
}

/* By Boyer and Moore's majority vote. */
static void find_rim(const MaskFile *mask, Census *census)
{
    int length = 2 * (mask->labels.width + mask->labels.height);
    for (int at = 0, lead = 0; at < length; at++) {
        census->rim = lead == 0 ? rim_label(mask->labels, at) : census->rim;
        lead += rim_label(mask->labels, at) == census->rim ? 1 : -1;
    }
    int votes = 0;
    for (int at = 0; at < length; at++)
        votes += rim_label(mask->labels, at) == census->rim;
    census->has_backdrop =
        votes > BACKDROP_PART * length && mask_legend_value(&mask->legend, census->rim) == MASK_OBJECT;
}

/* Of a pixel that may lie beyond the row. */
static int distance_at(const MaskFile *mask, int x, int y)
{
    const uint8_t *pixel = image_at(mask->labels, MAX(0, MIN(x, mask->labels.width - 1)), y);
    return mask_label_distance(mask_label_of(pixel), mask->legend.background);
}

/* `length` equal pixels of a row. */
static void count_run(const MaskFile *mask, int x, int y, int length, Census *census)
{
    MaskLabel label = mask_label_of(image_at(mask->labels, x, y));
    MaskValue value = mask_legend_value(&mask->legend, label);
    census->values[value] += length;
    if (value != MASK_OBJECT)
        return;
    bool is_known = (census->label_count > 0 && label == census->labels[0]) ||
                    (census->has_backdrop && label == census->rim);
    if (!is_known && census->label_count < 2)
        census->labels[census->label_count++] = label;
    if (label % MASK_GREY_STEP == 0) {
        census->grey_count += !census->greys[label / MASK_GREY_STEP];
        census->greys[label / MASK_GREY_STEP] = true;
    }
    int distance = distance_at(mask, x, y);
    census->has_bright |= distance >= BRIGHT;
    if (distance < FAINT) {
        census->faint += length;
        census->specks += distance > distance_at(mask, x - 1, y) && distance > distance_at(mask, x + 1, y);
    }
}

static void take_census(const MaskFile *mask, Census *census)
{
    find_rim(mask, census);
    Image labels = mask->labels;
    for (int y = 0; y < labels.height; y++) {
        for (int x = 0, end = 1; x < labels.width; x = end++) {
            while (end < labels.width &&
                   memcmp(image_at(labels, x, y), image_at(labels, end, y), IMAGE_CHANNELS) == 0)
                end++;
            count_run(mask, x, y, end - x, census);
        }
    }
}

/* The subject's mark is one of its objects' labels plus 1, and negative if it has several. */
static void note_mask(Review *review, Subject *subject, const MaskFile *mask, Gauge gauge)
{
    Census census = {0};
    take_census(mask, &census);
    int64_t file = subject->file;
    bool empty = census.values[MASK_OBJECT] == 0;
    bool full = !empty && census.values[MASK_BACKGROUND] == 0;
    review_note(review, &EMPTY, file, empty);
    review_note(review, &FULL, file, full);
    review_note_values(review, &BACKDROP, file, census.has_backdrop || full, census.rim, census.rim);
    review_note(review, &VOIDED, file,
                mask->indexed && empty && census.values[MASK_IGNORED] > 0 &&
                    mask->legend.ignored == MASK_WHITE);
    int64_t pixels = (int64_t)mask->labels.width * mask->labels.height;
    review_note(review, &IN_ALPHA, file,
                census.label_count == 0 && gauge.clear_pixels > 0 && gauge.clear_pixels < pixels);

    /* Noise and soft edges come of a mask in black and white; without white, small values are labels. */
    bool is_unsettled = review->source->settings->data.mask_threshold == 0;
    bool in_doubt = is_unsettled && !mask->indexed && census.has_bright;
    bool speckled = in_doubt && census.specks >= FEWEST_SPECKS && census.specks * SPECK_PART >= census.faint;
    bool soft = in_doubt && !speckled && census.grey_count > SOFT_GREYS;
    review_note(review, &SPECKLED, file, speckled);
    review_note(review, &SOFT, file, soft);
    if (census.label_count > 0 && !speckled && !soft && (is_unsettled || mask->indexed))
        subject->mark = census.label_count > 1 ? -(census.labels[1] + 1) : census.labels[0] + 1;
}

/* ---- All of them ---- */

static bool takes(const Index *index, const IndexSample *video, int64_t file)
{
    Track track = (Track)((file - video->first_file) % VIDEO_TRACKS);
    return track == (index->dataset.unlabelled ? TRACK_IMAGE : TRACK_TRUTH) && index_name(index, file)[0];
}

static void note_guidance(Review *review, int64_t file, const MaskFile *mask)
{
    Census census = {0};
    take_census(mask, &census);
    review_note(review, &UNGUIDING, file,
                census.values[MASK_OBJECT] == 0 || census.values[MASK_BACKGROUND] == 0);
}

static Status examine(Review *review, Fetcher *fetcher, Subject *subject)
{
    const Index *index = &review->source->index;
    int frame = (int)((subject->file - subject->sample->first_file) / VIDEO_TRACKS);
    int64_t truth = video_file(index, subject->sample, frame, TRACK_TRUTH);
    int64_t guidance = video_file(index, subject->sample, frame, TRACK_GUIDANCE);
    ImageSize size;
    MaskFile mask;
    TRY(pictures_examine(review, fetcher, subject, video_file(index, subject->sample, frame, TRACK_IMAGE),
                         &size));
    if (truth >= 0) {
        TRY(mask_decode(fetcher, truth, size, &mask));
        note_mask(review, subject, &mask, decoder_gauge(fetcher->decoder));
    }
    if (guidance >= 0) {
        TRY(mask_decode(fetcher, guidance, size, &mask));
        note_guidance(review, guidance, &mask);
    }
    return STATUS_OK;
}

static void conclude(Review *review)
{
    pictures_conclude(review);
    int64_t first = 0;
    for (const Subject *subject = review->subjects; subject < review->subjects + review->count; subject++) {
        first = first > 0 ? first : subject->mark;
        double label = (double)(llabs(subject->mark) - 1);
        if (subject->mark != 0)
            review_note_values(review, &MERGED, subject->file, subject->mark < 0 || subject->mark != first,
                               label, label);
    }
}

const Reviewer mask_reviewer = {.takes = takes, .examine = examine, .conclude = conclude};
