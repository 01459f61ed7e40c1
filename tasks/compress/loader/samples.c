/* compress: images with no annotation. Training takes crops at full resolution, validation all of each. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "loader/augment.h"
#include "loader/datasets/folders.h"
#include "loader/task.h"
#include "tasks/compress/codec_limits.h"
#include "tasks/compress/task.h"

/* In pixels. A file that cannot be used needs no room, and is reported when it is loaded. */
static int64_t measure(const Settings *settings, const Index *index, const IndexSample *sample)
{
    (void)settings;
    Extent extent = fetcher_measure_image(index, sample->first_file);
    return codec_takes(extent.height, extent.width) ? (int64_t)extent.height * extent.width : 0;
}

static Status load_whole(Fetcher *fetcher, Extent extent, Row row)
{
    const Index *index = &fetcher->source->index;
    if (!codec_takes(extent.height, extent.width))
        return FAIL(STATUS_DAMAGED,
                    "its %d x %d pixels are over the codec's limit of %d a side and %s in all", extent.width,
                    extent.height, CODEC_MAX_SIDE, text_count(CODEC_MAX_PIXELS).text);
    if ((int64_t)extent.height * extent.width > index->dataset.largest_sample)
        return FAIL(STATUS_DAMAGED, "the file has changed since the run was launched");
    Image whole;
    TRY(fetcher_read_image(fetcher, rect_whole(extent), &whole));
    image_copy(whole, image_dense(row_data(row, "pixels"), extent));
    memcpy(row_data(row, "extent"), (int32_t[]){extent.height, extent.width}, 2 * sizeof(int32_t));
    snprintf(row_data(row, "name"), PATH_MAX, "%s", index_name(index, fetcher->file));
    return STATUS_OK;
}

/* Where pixel `at` of a side of `count` comes from, in a source that is mirrored beyond its `length`. */
static int mirrored(int at, int count, bool flip, int length)
{
    at = (flip ? count - 1 - at : at) % (2 * length);
    return at < length ? at : 2 * length - 1 - at;
}

static Status load_crop(Fetcher *fetcher, const Draw *draw, Extent extent, Image out)
{
    const AugmentSettings *augment = &fetcher->source->settings->augment;
    Rect crop = rect_central(extent, (Extent){MIN(out.width, extent.width), MIN(out.height, extent.height)});
    uint64_t key = draw_key(fetcher->source->settings, draw, RANDOM_AUGMENT);
    bool flip_x = false;
    bool flip_y = false;
    if (augment->enabled) {
        Random random = {.key = key};
        crop.x = (int)random_below(&random, (uint64_t)(extent.width - crop.width) + 1);
        crop.y = (int)random_below(&random, (uint64_t)(extent.height - crop.height) + 1);
        flip_x = random_uniform(&random, 0, 1) < augment->flip;
        flip_y = random_uniform(&random, 0, 1) < augment->flip_vertical;
    }
    Image pixels;
    TRY(fetcher_read_image(fetcher, crop, &pixels));
    for (int y = 0; y < out.height; y++) {
        int from = mirrored(y, out.height, flip_y, crop.height);
        int straight = flip_x ? 0 : crop.width;
        memcpy(image_at(out, 0, y), image_at(pixels, 0, from), (size_t)straight * IMAGE_CHANNELS);
        for (int x = straight; x < out.width; x++)
            memcpy(image_at(out, x, y), image_at(pixels, mirrored(x, out.width, flip_x, crop.width), from),
                   IMAGE_CHANNELS);
    }
    if (augment->enabled)
        augment_jitter_colour(augment, out, key);
    return STATUS_OK;
}

static Status load(Fetcher *fetcher, const Draw *draw, const IndexSample *sample, Row row)
{
    ImageSize size;
    TRY(fetcher_open_image(fetcher, sample->first_file, draw->split, NULL, &size));
    return draw->split == SPLIT_VAL ? load_whole(fetcher, size.full, row)
                                    : load_crop(fetcher, draw, size.full, row_image(row));
}

static void leave_out(const Source *source, Row row)
{
    (void)source;
    memset(row_data(row, "extent"), 0, 2 * sizeof(int32_t));
}

const LoaderTask compress_loader = {
    .list = folders_list_images,
    .list_input = folders_list_images,
    .takes_shards = true,
    .measure = measure,
    .load = load,
    .leave_out = leave_out,
    .reviewer = &picture_reviewer,
};
