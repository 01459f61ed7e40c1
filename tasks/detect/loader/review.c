/* The rules for boxes: their unit, their layout, their size and their flags. */
#include "tasks/detect/loader/review.h"

#include <math.h>
#include <sys/param.h>

#include "tasks/detect/loader/labelling.h"

/* A centre and a size in fractions, taken for a corner and a size, end below this. */
#define MOST_FRACTION 2
#define MOST_PERCENT 100.5
#define LEAST_PART_INSIDE 0.9

static const Rule FRACTIONS = {
    .things = "boxes",
    .symptom = "lie within a pixel or two of the corner, and seem to be fractions between 0 and 1",
    .remedy = "set data.box_unit = \"fractions\", and data.box_format if they are centres or corners",
    .doubtful = 0.1,
    .key = "data.box_unit",
    .hopeless = 1,
};

static const Rule PERCENT = {
    .things = "boxes of large images",
    .symptom = "lie within the first 100 pixels, and may be percentages",
    .remedy = "set data.box_unit to \"percent\", or to \"pixels\" if they are not",
    .doubtful = 1,
    .fewest = 8,
    .key = "data.box_unit",
};

static const Rule CLIPPED = {
    .things = "boxes",
    .symptom = "reach well beyond their image and are clipped",
    .remedy =
        "if a COCO file's bbox holds corners or a centre, set data.box_format to \"xyxy\" or "
        "\"cxcywh\"; if the images were resized, scale the boxes; if all is as meant, set it to \"xywh\"",
    .doubtful = 0.1,
    .fewest = 3,
    .key = "data.box_format",
};

static const Rule OUTSIDE = {
    .things = "boxes",
    .symptom = "lie wholly outside their image",
    .remedy = "check data.box_unit, and that they were drawn on these images",
    .doubtful = 1,
    .hopeless = 1,
};

static const Rule TINY = {
    .things = "boxes",
    .symptom = "are less than a pixel wide or high in the network's input",
    .remedy = "raise data.size, or cut the images into tiles",
    .doubtful = 0.25,
};

static const Rule CROWDS = {
    .things = "boxes",
    .symptom = "are marked iscrowd, and so are neither trained on nor scored",
    .remedy = "set data.box_flags to \"ignore\" if each is one object, or to \"heed\" if they are crowds",
    .doubtful = 0.5,
    .key = "data.box_flags",
    .hopeless = 1,
};

static const Rule DIFFICULT = {
    .things = "boxes",
    .symptom = "are marked difficult or ignore, and so are not scored",
    .remedy = "set data.box_flags to \"ignore\" to score them, or to \"heed\" to leave it so",
    .doubtful = 0.5,
    .key = "data.box_flags",
};

static const Rule BARE = {
    .things = "images",
    .symptom = "have no box",
    .remedy = "label more of them, or change data.val_fraction",
    .doubtful = 1,
    .hopeless = 1,
    .unsampled = true,
};

static void note_box(Review *review, int64_t file, const Scene *scene, Object object)
{
    const DataSettings *data = &review->source->settings->data;
    double farthest = 0;
    double inside = 1;
    double least_side = INFINITY;
    for (int axis = 0; axis < 2; axis++) {
        double low = object.box.low[axis];
        double high = object.box.high[axis];
        farthest = fmax(farthest, fmax(high, -low));
        inside *= fmax(0, fmin(high, scene->frame[axis]) - fmax(low, 0)) / (high - low);
        least_side = fmin(least_side, (high - low) * (double)data->size[1 - axis] / scene->frame[axis]);
    }
    bool in_fractions = farthest <= MOST_FRACTION;
    review_note(review, &FRACTIONS, file, in_fractions);
    if (!in_fractions && MIN(scene->frame[0], scene->frame[1]) >= 2 * MOST_PERCENT)
        review_note(review, &PERCENT, file, farthest <= MOST_PERCENT);
    review_note(review, &CLIPPED, file, inside < LEAST_PART_INSIDE);
    review_note(review, &OUTSIDE, file, inside == 0);
    review_note(review, &TINY, file, !in_fractions && least_side < 1);
    review_note(review, &CROWDS, file, object.kind == OBJECT_CROWD);
    review_note(review, &DIFFICULT, file, object.kind == OBJECT_DIFFICULT);
}

static Status examine(Review *review, Fetcher *fetcher, Subject *subject)
{
    const Source *source = review->source;
    ImageSize size;
    TRY(pictures_examine(review, fetcher, subject, subject->file, &size));
    if (source->index.dataset.unlabelled)
        return STATUS_OK;
    TRY(scratch_reserve(&fetcher->scratch, SCENE_MOST_BYTES));
    Scene *scene = fetcher->scratch.memory;
    labelling_read(&source->settings->tasks.detect.data, index_annotation(&source->index, subject->sample),
                   size, scene);
    for (int32_t i = 0; i < scene->count; i++)
        note_box(review, subject->file, scene, scene->objects[i]);
    return STATUS_OK;
}

static void conclude(Review *review)
{
    pictures_conclude(review);
    const Index *index = &review->source->index;
    for (int64_t i = 0; !index->dataset.unlabelled && i < index->sample_counts[review->split]; i++) {
        const IndexSample *sample = &index->samples[review->split][i];
        review_note(review, &BARE, sample->first_file,
                    ((const Scene *)index_annotation(index, sample))->count == 0);
    }
}

const Reviewer box_reviewer = {.examine = examine, .conclude = conclude};
