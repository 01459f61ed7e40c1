/* Decodes masks, turns them to fit their images, and caches them. */
#include "tasks/segment/loader/masks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Up to the rounding of a resize. */
static bool same_proportions(Extent a, Extent b)
{
    int64_t difference = llabs((int64_t)a.width * b.height - (int64_t)a.height * b.width);
    return difference <= MAX(MAX(a.width, a.height), MAX(b.width, b.height));
}

/* A mask with no orientation of its own was drawn either on the upright image or on its pixels as stored.
 * Where the proportions do not tell which, the settings do. */
static bool lies_as_stored(const Settings *settings, const ImageInfo *mask, ImageSize image)
{
    if (!orientation_is_upright(mask->orientation) || orientation_is_upright(image.orientation))
        return false;
    bool fits_stored = same_proportions(orientation_extent(image.orientation, mask->extent), image.full);
    return fits_stored && (!same_proportions(mask->extent, image.full) ||
                           settings->tasks.segment.data.mask_frame == MASK_FRAME_STORED);
}

static MaskLegend legend_for(const SegmentData *data, bool indexed)
{
    int64_t ignored = data->ignore_label ? data->ignore_label : indexed ? UINT8_MAX : 0;
    MaskLegend legend = {.background = MAX(0, mask_label_parse(data->mask_background)),
                         .ignored = ignored ? (MaskLabel)ignored * MASK_GREY_STEP : MASK_NO_LABEL,
                         /* Neighbouring indices are not alike. */
                         .threshold = indexed ? 1 : (int)MAX(1, data->mask_threshold)};
    if (legend.ignored == legend.background)
        legend.ignored = MASK_NO_LABEL;
    for (int i = 0; i < data->mask_objects.count && strcmp(data->mask_objects.items[i], MASK_ALL) != 0; i++) {
        MaskLabel object = legend.objects[legend.object_count++] =
            mask_label_parse(data->mask_objects.items[i]);
        if (legend.ignored == object)
            legend.ignored = MASK_NO_LABEL;
    }
    return legend;
}

int mask_label_distance(MaskLabel a, MaskLabel b)
{
    int distance = 0;
    for (int channel = 0; channel < IMAGE_CHANNELS; channel++, a >>= CHAR_BIT, b >>= CHAR_BIT)
        distance = MAX(distance, abs((a & UINT8_MAX) - (b & UINT8_MAX)));
    return distance;
}

MaskValue mask_legend_value(const MaskLegend *legend, MaskLabel label)
{
    if (label == legend->ignored)
        return MASK_IGNORED;
    bool is_object =
        legend->object_count == 0 && mask_label_distance(label, legend->background) >= legend->threshold;
    for (int i = 0; i < legend->object_count; i++)
        is_object |= mask_label_distance(label, legend->objects[i]) < legend->threshold;
    return is_object ? MASK_OBJECT : MASK_BACKGROUND;
}

static void take_labels(Image labels, const MaskLegend *legend, Mask *mask)
{
    MaskLabel latest = MASK_NO_LABEL; /* labels come in runs */
    MaskValue value = MASK_BACKGROUND;
    int left = labels.width;
    int top = labels.height;
    int right = 0;
    int bottom = 0;
    for (int y = 0; y < labels.height; y++) {
        const uint8_t *pixel = image_at(labels, 0, y);
        uint8_t *values = mask->values + (size_t)y * (size_t)labels.width;
        for (int x = 0; x < labels.width; x++, pixel += IMAGE_CHANNELS) {
            if (mask_label_of(pixel) != latest) {
                latest = mask_label_of(pixel);
                value = mask_legend_value(legend, latest);
            }
            values[x] = value;
        }
        const uint8_t *first = memchr(values, MASK_OBJECT, (size_t)labels.width);
        if (!first)
            continue;
        left = MIN(left, (int)(first - values));
        right = MAX(right, (int)((uint8_t *)memrchr(values, MASK_OBJECT, (size_t)labels.width) - values) + 1);
        top = MIN(top, y);
        bottom = y + 1;
    }
    mask->extent = (Extent){labels.width, labels.height};
    mask->object = bottom > 0 ? (Rect){left, top, right - left, bottom - top} : (Rect){0};
}

Status mask_decode(Fetcher *fetcher, int64_t file, ImageSize image, MaskFile *decoded)
{
    ImageInfo info;
    const FileRead *read = NULL;
    TRY(fetcher_read_file(fetcher, file, &read));
    TRY(decoder_open_labels(fetcher->decoder, read->data, read->bytes, &info, &decoded->indexed));
    decoded->legend = legend_for(&fetcher->source->settings->tasks.segment.data, decoded->indexed);
    if (lies_as_stored(fetcher->source->settings, &info, image))
        decoder_turn(fetcher->decoder, image.orientation, &info);
    if (!same_proportions(info.extent, image.full))
        return FAIL(STATUS_DAMAGED, "the mask is %d x %d and its frame %d x %d", info.extent.width,
                    info.extent.height, image.full.width, image.full.height);
    return decoder_read(fetcher->decoder, 1, rect_whole(info.extent), &decoded->labels);
}

Status mask_open(Fetcher *fetcher, int64_t file, ImageSize image, const Mask **mask)
{
    Cache *cache = &fetcher->source->cache;
    if ((*mask = cache_find(cache, file)))
        return STATUS_OK;
    MaskFile decoded;
    TRY(mask_decode(fetcher, file, image, &decoded));

    size_t bytes = sizeof(Mask) + (size_t)decoded.labels.width * (size_t)decoded.labels.height;
    Mask *entry = cache_reserve(cache, bytes);
    if (!entry)
        TRY(scratch_reserve(&fetcher->derived, bytes));
    Mask *made = entry ? entry : fetcher->derived.memory;
    take_labels(decoded.labels, &decoded.legend, made);
    if (entry)
        cache_publish(cache, file, entry);
    *mask = made;
    return STATUS_OK;
}
