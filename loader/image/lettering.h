/* Captions on pictures, in capitals of 3 x 5 dots. */
#ifndef LOADER_IMAGE_LETTERING_H
#define LOADER_IMAGE_LETTERING_H

#include "loader/image/image.h"

/* The room that a letter takes, in pixels. */
enum { LETTER_WIDTH = 8, LETTER_HEIGHT = 13 };

/* Writes in white from the top left, as many letters as fit. A character that has no glyph becomes a box. */
void lettering_write(Image image, const char *text);

#endif
