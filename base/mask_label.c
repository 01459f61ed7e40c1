/* The labels of masks, as the settings write them. */
#include "base/mask_label.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { COLOUR_DIGITS = 6 };

MaskLabel mask_label_parse(const char *text)
{
    const char *colour = text_after(text, "#");
    if (colour && strspn(colour, "0123456789abcdefABCDEF") == COLOUR_DIGITS && !colour[COLOUR_DIGITS])
        return (MaskLabel)strtol(colour, NULL, 16);
    char *end = NULL;
    long grey = strtol(text, &end, 10);
    return end > text && !*end && grey >= 0 && grey <= UINT8_MAX ? (MaskLabel)grey * MASK_GREY_STEP
                                                                 : MASK_NO_LABEL;
}

ShortText mask_label_text(MaskLabel label)
{
    ShortText written;
    if (mask_label_is_grey(label))
        snprintf(written.text, sizeof written.text, "%d", label / MASK_GREY_STEP);
    else
        snprintf(written.text, sizeof written.text, "\"#%06x\"", (unsigned)label);
    return written;
}

int mask_label_distance(MaskLabel a, MaskLabel b)
{
    int distance = 0;
    for (int channel = 0; channel < 3; channel++, a >>= CHAR_BIT, b >>= CHAR_BIT)
        distance = MAX(distance, abs((a & UINT8_MAX) - (b & UINT8_MAX)));
    return distance;
}
