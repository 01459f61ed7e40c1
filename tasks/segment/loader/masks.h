/* The mask of an image: which of its pixels are an object's. */
#ifndef TASKS_SEGMENT_LOADER_MASKS_H
#define TASKS_SEGMENT_LOADER_MASKS_H

#include "base/mask.h"
#include "loader/mask_file.h"

typedef struct {
    Extent extent;
    Rect object;      /* around all objects; empty if there is none */
    uint8_t values[]; /* MaskValue, row by row */
} Mask;

/* What the settings make of each label. */
typedef struct {
    MaskLabel background;
    MaskLabel ignored;
    MaskLabel objects[SETTINGS_MAX_LIST];
    int object_count; /* 0: all others */
    int threshold;
} MaskLegend;

MaskValue mask_legend_value(const MaskLegend *legend, MaskLabel label);

/* A mask's file, before its labels are given a meaning. */
typedef struct {
    Image labels; /* until the decoder's next use */
    bool indexed;
    MaskLegend legend;
} MaskFile;

/* As mask_open, but never from the cache. */
Status mask_decode(Fetcher *fetcher, int64_t file, ImageSize image, MaskFile *decoded);

/* The mask, lying as its image does when that is upright. It has the image's proportions, and is valid until
 * the next mask is asked for. This ends the use of the fetcher's open image, and fails as the fetcher
 * does. */
Status mask_open(Fetcher *fetcher, int64_t file, ImageSize image, const Mask **mask);

#endif
