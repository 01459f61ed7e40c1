/* The labels of masks, in their files and in the settings. */
#ifndef BASE_MASK_LABEL_H
#define BASE_MASK_LABEL_H

#include <stdint.h>

#include "base/text.h"

/* What a pixel of a mask's file holds, as 0xRRGGBB. A palette's index counts as a grey. */
typedef int32_t MaskLabel;

enum { MASK_NO_LABEL = -1, MASK_GREY_STEP = 0x010101, MASK_WHITE = UINT8_MAX * MASK_GREY_STEP };

/* "7" or "#3c1098"; otherwise MASK_NO_LABEL. */
MaskLabel mask_label_parse(const char *text);

/* As it is written in run.toml. */
ShortText mask_label_text(MaskLabel label);

/* The most that two labels differ by in a channel. */
int mask_label_distance(MaskLabel a, MaskLabel b);

static inline MaskLabel mask_label_of(const uint8_t rgb[3])
{
    return rgb[0] << 16 | rgb[1] << 8 | rgb[2];
}

static inline bool mask_label_is_grey(MaskLabel label)
{
    return label % MASK_GREY_STEP == 0;
}

#endif
