/* What a pixel of a mask says, from the loader to the loss and the scores. */
#ifndef BASE_MASK_H
#define BASE_MASK_H

#include <stdint.h>

#include "base/text.h"

typedef enum { MASK_BACKGROUND = 0, MASK_OBJECT = 1, MASK_IGNORED = 255 } MaskValue;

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

/* For pictures: an object turns red, and what is ignored blue. */
static inline void mask_tint(uint8_t rgb[3], MaskValue value)
{
    int lit = value == MASK_OBJECT ? 0 : 2;
    for (int channel = 0; value != MASK_BACKGROUND && channel < 3; channel++)
        rgb[channel] = (uint8_t)((rgb[channel] + (channel == lit ? UINT8_MAX : 0)) / 2);
}

#endif
