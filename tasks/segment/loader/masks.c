/* Tells objects from background in masks, and caches them. */
#include "tasks/segment/loader/masks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static MaskLegend legend_for(const Settings *settings, bool indexed)
{
    const SegmentData *data = &settings->tasks.segment.data;
    MaskLabel given = mask_label_parse(settings->data.ignore_label);
    bool ignores_white = indexed && strcasecmp(settings->data.ignore_label, IGNORE_NONE) != 0;
    MaskLegend legend = {.background = MAX(0, mask_label_parse(data->mask_background)),
                         .ignored = given > 0       ? given
                                    : ignores_white ? MASK_WHITE
                                                    : MASK_NO_LABEL,
                         /* Neighbouring indices are not alike. */
                         .threshold = indexed ? 1 : (int)MAX(1, settings->data.mask_threshold)};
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
    TRY(mask_file_read(fetcher, file, image, &decoded->labels, &decoded->indexed));
    decoded->legend = legend_for(fetcher->source->settings, decoded->indexed);
    return STATUS_OK;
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
