/* The geometry that a clip's frames and masks share. */
#include "tasks/segment/loader/framing.h"

#include <sys/param.h>

#include "loader/image/resize.h"
#include "tasks/segment/clip.h"

enum { MOST_SCALED_SIDE = 8192 };

static double short_side(const Settings *settings)
{
    return (double)MIN(settings->data.size[0], settings->data.size[1]);
}

static double shrink_limit(const Settings *settings, Split split, Extent extent)
{
    (void)split;
    return MIN(extent.width, extent.height) / short_side(settings);
}

Status framing_open(Fetcher *fetcher, int64_t file, ImageSize *size)
{
    return fetcher_open_image(fetcher, file, SPLIT_TRAIN, shrink_limit, size);
}

Status framing_whole(const Settings *settings, Extent full, Framing *framing)
{
    double scale = short_side(settings) / MIN(full.width, full.height);
    if (scale * MAX(full.width, full.height) > MOST_SCALED_SIDE)
        return FAIL(STATUS_DAMAGED, "at data.size, a frame of %d x %d is over the limit of %d pixels a side",
                    full.width, full.height, MOST_SCALED_SIDE);
    Extent scaled = {(int)lround(full.width * scale), (int)lround(full.height * scale)};
    *framing = (Framing){.full = full, .scaled = scaled, .crop = rect_whole(scaled)};
    return STATUS_OK;
}

/* Where a crop of `length` starts on a side of `side`, for an object between those two fractions of it. */
static int place_crop(int length, int side, double from, double to, Random *random)
{
    int by_start = MIN((int)floor(from * side), side - length);
    int by_end = MAX((int)ceil(to * side) - length, 0);
    return MIN(by_start, by_end) + (int)random_below(random, (uint64_t)abs(by_start - by_end) + 1);
}

void framing_crop(const Settings *settings, const Mask *mask, Random *random, Framing *framing)
{
    Extent size = {(int)settings->data.size[1], (int)settings->data.size[0]};
    Extent scaled = {MAX(framing->scaled.width, size.width), MAX(framing->scaled.height, size.height)};
    framing->scaled = scaled;
    framing->crop = rect_central(scaled, size);
    if (!random)
        return;
    Rect object = mask->object.width > 0 ? mask->object : rect_whole(mask->extent);
    double width = mask->extent.width;
    double height = mask->extent.height;
    framing->crop.x =
        place_crop(size.width, scaled.width, object.x / width, (object.x + object.width) / width, random);
    framing->crop.y = place_crop(size.height, scaled.height, object.y / height,
                                 (object.y + object.height) / height, random);
    framing->flip_x = random_uniform(random, 0, 1) < settings->augment.flip;
    framing->flip_y = random_uniform(random, 0, 1) < settings->augment.flip_vertical;
}

Status framing_draw_image(Fetcher *fetcher, const Framing *framing, int64_t file, Image out, ImageSize *size)
{
    TRY(framing_open(fetcher, file, size));
    if (size->full.width != framing->full.width || size->full.height != framing->full.height)
        return FAIL(STATUS_DAMAGED, "the frame is %d x %d, and another of its video %d x %d",
                    size->full.width, size->full.height, framing->full.width, framing->full.height);
    Rect crop = framing->crop;
    ResizePlan plan = {resize_axis_part(size->decoded.width, framing->scaled.width, crop.x, crop.width),
                       resize_axis_part(size->decoded.height, framing->scaled.height, crop.y, crop.height)};
    plan.x.flip = framing->flip_x;
    plan.y.flip = framing->flip_y;
    Image pixels;
    TRY(fetcher_read_image(fetcher, resize_rect(&plan), &pixels));
    return resize_image(&plan, pixels, out, &fetcher->scratch);
}

void framing_draw_mask(const Framing *framing, const Mask *mask, Image out)
{
    enum { STRIP = 1024 }; /* of columns, whose sources are worked out once for all lines */
    Rect crop = framing->crop;
    for (int left = 0; left < out.width; left += STRIP) {
        int count = MIN(STRIP, out.width - left);
        int columns[STRIP];
        for (int i = 0; i < count; i++)
            columns[i] = clip_nearest(crop.x + (framing->flip_x ? out.width - 1 - left - i : left + i),
                                      framing->scaled.width, mask->extent.width);
        for (int y = 0; y < out.height; y++) {
            int line = clip_nearest(crop.y + (framing->flip_y ? out.height - 1 - y : y),
                                    framing->scaled.height, mask->extent.height);
            const uint8_t *from = mask->values + (size_t)line * (size_t)mask->extent.width;
            uint8_t *to = out.pixels + (size_t)y * out.stride + left;
            for (int i = 0; i < count; i++)
                to[i] = from[columns[i]];
        }
    }
}
