/* The rules for images: the range of their values, their alpha, and whether they differ where their labels
 * do. */
#include <math.h>
#include <sys/param.h>
#include <xxhash.h>

#include "loader/review/rules.h"

enum {
    LEAST_SIDE = 64,     /* that a JPEG is shrunk to */
    DIM_LEVELS = 16,     /* of 256 */
    NARROW_PART = 4,     /* 14 bits in 16 use no more than this fraction */
    OVERSHOOT_PART = 16, /* of the range, by which resampling may leave it */
    CLEAR_PART = 20,     /* of the pixels; rounded corners make fewer transparent */
};

/* The look of an image of one colour, whatever its size, is that colour under this bit. */
#define LOOK_FLAT (UINT64_C(1) << 63)

/* Values that start near 0 are likely to have a whole number of bits. */
static void advise_range(const Tally *tally, Text *text)
{
    bool from_zero = tally->low >= 0 && tally->low <= tally->high / NARROW_PART && tally->high > 0.5;
    text_add(text, "their values run from %g to %g, so set data.pixel_range = [%.10g, %.10g]", tally->low,
             tally->high, from_zero ? 0 : tally->low,
             from_zero ? exp2(ceil(log2(tally->high + 1))) - 1 : tally->high);
}

static void advise_background(const Tally *tally, Text *text)
{
    text_add(text, "set data.background = \"%s\"", tally->example > UINT8_MAX / 2.0 ? "black" : "white");
}

static const Rule NARROW = {
    .things = "images of over 8 bits",
    .symptom = "use so little of their range that few grey levels are left",
    .advise = advise_range,
    .doubtful = 0.5,
    .key = "data.pixel_range",
};

static const Rule CLIPPED = {
    .things = "images of over 8 bits",
    .symptom = "have values that are clipped to black or white",
    .advise = advise_range,
    .doubtful = 0.1,
    .key = "data.pixel_range",
};

static const Rule DIM = {
    .things = "images",
    .symptom = "are all but black",
    .advise = advise_range,
    .doubtful = 0.5,
    .key = "data.pixel_range",
};

static const Rule INK = {
    .things = "images",
    .symptom = "are drawn in their alpha, and are blank without a background for the transparent pixels",
    .advise = advise_background,
    .doubtful = 0.05,
    .key = "data.background",
};

static const Rule CLEAR = {
    .things = "images",
    .symptom = "have transparent parts, which show whatever colour is stored under their alpha",
    .remedy = "set data.background to \"white\", \"grey\" or \"black\", or to \"none\" to keep that",
    .doubtful = 0.5,
    .key = "data.background",
};

static const Rule BLANK = {
    .things = "images",
    .symptom = "decode to one and the same colour throughout",
    .remedy = "check data.pixel_range and data.background, or remove them",
    .doubtful = 0.25,
    .hopeless = 1,
    .fewest = 2,
};

static const Rule ALIKE = {
    .things = "images",
    .symptom = "decode exactly like one that has another label",
    .remedy = "keep each picture under one label",
    .doubtful = 0.1,
    .hopeless = 1,
};

static const Rule UNVARIED = {
    .things = "samples",
    .symptom = "have the same labels",
    .remedy = "add samples with others, or check the columns of the labels",
    .doubtful = 1,
    .hopeless = 1,
    .unsampled = true,
};

static double shrink_limit(const Settings *settings, Split split, Extent extent)
{
    (void)settings, (void)split;
    return (double)MIN(extent.width, extent.height) / LEAST_SIDE;
}

static uint64_t look_of(Image image)
{
    size_t row_bytes = (size_t)image.width * IMAGE_CHANNELS;
    uint64_t hash = 0;
    bool flat = memcmp(image.pixels, image.pixels + IMAGE_CHANNELS, row_bytes - IMAGE_CHANNELS) == 0;
    for (int y = 0; y < image.height; y++) {
        flat = flat && memcmp(image.pixels, image_at(image, 0, y), row_bytes) == 0;
        hash = XXH3_64bits_withSeed(image_at(image, 0, y), row_bytes, hash);
    }
    return flat ? LOOK_FLAT | XXH3_64bits(image.pixels, IMAGE_CHANNELS) : hash & ~LOOK_FLAT;
}

/* The brightest value, or the first that is not dim. */
static int peak_of(Image image)
{
    int peak = 0;
    for (int y = 0; y < image.height; y++)
        for (const uint8_t *at = image_at(image, 0, y);
             at < image_at(image, image.width, y) && peak < DIM_LEVELS; at++)
            peak = MAX(peak, *at);
    return peak;
}

static void note_range(Review *review, int64_t file, Gauge gauge, Image image)
{
    if (!gauge.deep) {
        int peak = peak_of(image);
        review_note_values(review, &DIM, file, peak > 0 && peak < DIM_LEVELS, 0, peak);
        return;
    }
    double margin = gauge.white / OVERSHOOT_PART;
    bool narrow = gauge.most > gauge.least && (gauge.most - gauge.least) * NARROW_PART <= gauge.white;
    bool clipped = !narrow && (gauge.least < (gauge.white > UINT8_MAX ? 0 : -margin) ||
                               gauge.most > gauge.white + margin);
    review_note_values(review, &NARROW, file, narrow, gauge.least, gauge.most);
    review_note_values(review, &CLIPPED, file, clipped, gauge.least, gauge.most);
}

Status pictures_examine(Review *review, Fetcher *fetcher, Subject *subject, int64_t file, ImageSize *size)
{
    Image image;
    TRY(fetcher_open_image(fetcher, file, review->split, shrink_limit, size));
    TRY(fetcher_read_image(fetcher, rect_whole(size->decoded), &image));
    subject->look = look_of(image);
    subject->picture = file;
    if (subject->likeness)
        TRY(likeness_take(image, size->full, fetcher->shrink, &fetcher->scratch, subject->likeness));
    Gauge gauge = decoder_gauge(fetcher->decoder);
    note_range(review, file, gauge, image);

    int64_t pixels = (int64_t)size->full.width * size->full.height;
    bool is_ink = subject->look & LOOK_FLAT && gauge.clear_pixels > 0 && gauge.clear_pixels < pixels;
    review_note_values(review, &INK, file, is_ink, image.pixels[1], image.pixels[1]);
    review_note(review, &CLEAR, file, !is_ink && gauge.clear_pixels * CLEAR_PART > pixels);
    return STATUS_OK;
}

/* Blank subjects lose their look, having been told of. */
void pictures_conclude(Review *review)
{
    uint64_t blank = 0;
    for (Subject *subject = review->subjects; subject < review->subjects + review->count; subject++) {
        if (!blank && subject->look & LOOK_FLAT)
            blank = subject->look;
        if (subject->look)
            review_note(review, &BLANK, subject->picture, subject->look == blank);
        if (subject->look == blank)
            subject->look = 0;
    }
}

static Status examine(Review *review, Fetcher *fetcher, Subject *subject)
{
    return pictures_examine(review, fetcher, subject, subject->file, &(ImageSize){0});
}

static void conclude_labels(Review *review)
{
    pictures_conclude(review);
    review_note_twins(review, &ALIKE, true);
    const Index *index = &review->source->index;
    const IndexSample *samples = index->samples[SPLIT_TRAIN];
    for (int64_t i = 0; review->split == SPLIT_TRAIN && i < index->sample_counts[SPLIT_TRAIN]; i++)
        review_note(review, &UNVARIED, samples[i].first_file,
                    review_same_annotation(index, samples, &samples[i]));
}

const Reviewer picture_reviewer = {.examine = examine, .conclude = pictures_conclude};
const Reviewer label_reviewer = {.examine = examine, .conclude = conclude_labels};
