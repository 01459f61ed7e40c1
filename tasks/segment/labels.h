/* The labels of masks, in their files and in the settings. */
#ifndef TASKS_SEGMENT_LABELS_H
#define TASKS_SEGMENT_LABELS_H

#include <stdint.h>

#include "base/text.h"

/* What a pixel of a mask's file holds, as 0xRRGGBB. A palette's index counts as a grey. */
typedef int32_t MaskLabel;

enum { MASK_NO_LABEL = -1, MASK_GREY_STEP = 0x010101 };

#define MASK_ALL "all" /* in data.mask_objects */

/* "7" or "#3c1098"; otherwise MASK_NO_LABEL. */
MaskLabel mask_label_parse(const char *text);

/* As it is written in run.toml. */
ShortText mask_label_text(MaskLabel label);

static inline MaskLabel mask_label_of(const uint8_t rgb[3])
{
    return rgb[0] << 16 | rgb[1] << 8 | rgb[2];
}

#endif
