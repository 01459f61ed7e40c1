/* What a pixel of a mask says, from the loader to the loss and the scores. */
#ifndef BASE_MASK_H
#define BASE_MASK_H

#include <stdint.h>

typedef enum { MASK_BACKGROUND = 0, MASK_OBJECT = 1, MASK_IGNORED = 255 } MaskValue;

/* For pictures: an object turns red, and what is ignored blue. */
static inline void mask_tint(uint8_t rgb[3], MaskValue value)
{
    int lit = value == MASK_OBJECT ? 0 : 2;
    for (int channel = 0; value != MASK_BACKGROUND && channel < 3; channel++)
        rgb[channel] = (uint8_t)((rgb[channel] + (channel == lit ? UINT8_MAX : 0)) / 2);
}

#endif
