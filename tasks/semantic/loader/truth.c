/* Reads masks by the legend, and caches them. */
#include "tasks/semantic/loader/truth.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "tasks/semantic/loader/legend.h"

typedef struct {
    Extent extent;
    uint8_t classes[];
} Cached;

static MaskLabel classify_pixels(const Legend *legend, Image labels, uint8_t *classes)
{
    MaskLabel unknown = MASK_NO_LABEL;
    MaskLabel latest = MASK_NO_LABEL; /* labels come in runs */
    int class_number = 0;
    for (int y = 0; y < labels.height; y++) {
        for (int x = 0; x < labels.width; x++) {
            MaskLabel label = mask_label_of(image_at(labels, x, y));
            if (label != latest) {
                latest = label;
                class_number = legend_class(legend, label);
                unknown = class_number == LEGEND_NO_CLASS ? label : unknown;
            }
            *classes++ = class_number == LEGEND_NO_CLASS ? PIXEL_IGNORED : (uint8_t)class_number;
        }
    }
    return unknown;
}

Status truth_decode(Fetcher *fetcher, const IndexSample *sample, ImageSize image, ClassMap *truth,
                    MaskLabel *unknown)
{
    const Legend *legend = index_annotation(&fetcher->source->index, sample);
    Image labels;
    bool indexed = false;
    TRY(mask_file_read(fetcher, sample->first_file + FILE_MASK, image, &labels,
                       legend->takes_colours ? NULL : &indexed));
    TRY(scratch_reserve(&fetcher->derived, (size_t)labels.width * (size_t)labels.height));
    *unknown = classify_pixels(legend, labels, fetcher->derived.memory);
    *truth = (ClassMap){fetcher->derived.memory, labels.width, labels.height};
    return STATUS_OK;
}

char *truth_remedy(MaskLabel unknown)
{
    return string_format(
        "give %s a class in data.class_file, or set data.ignore_label to it, or data.mask_threshold if "
        "it is noise",
        mask_label_text(unknown).text);
}

Status truth_open(Fetcher *fetcher, const IndexSample *sample, ImageSize image, ClassMap *truth)
{
    Cache *cache = &fetcher->source->cache;
    int64_t file = sample->first_file + FILE_MASK;
    Cached *cached = cache_find(cache, file);
    if (cached) {
        *truth = (ClassMap){cached->classes, cached->extent.width, cached->extent.height};
        return STATUS_OK;
    }
    MaskLabel unknown = MASK_NO_LABEL;
    TRY(truth_decode(fetcher, sample, image, truth, &unknown));
    if (unknown != MASK_NO_LABEL) {
        char *remedy = truth_remedy(unknown);
        error_set("it holds a value that is no class's; %s", remedy);
        free(remedy);
        return STATUS_DAMAGED;
    }
    size_t pixels = (size_t)truth->width * (size_t)truth->height;
    cached = cache_reserve(cache, sizeof *cached + pixels);
    if (cached) {
        cached->extent = (Extent){truth->width, truth->height};
        memcpy(cached->classes, truth->classes, pixels);
        cache_publish(cache, file, cached);
    }
    return STATUS_OK;
}
