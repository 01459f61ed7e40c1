/* The labels of masks, as the settings write them. */
#include "tasks/segment/labels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
    if (label % MASK_GREY_STEP == 0)
        snprintf(written.text, sizeof written.text, "%d", label / MASK_GREY_STEP);
    else
        snprintf(written.text, sizeof written.text, "\"#%06x\"", (unsigned)label);
    return written;
}
