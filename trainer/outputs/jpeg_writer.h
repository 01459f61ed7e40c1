/* Writing baseline JPEG, with 4:2:0 colour and optimised Huffman tables. */
#ifndef TRAINER_OUTPUTS_JPEG_WRITER_H
#define TRAINER_OUTPUTS_JPEG_WRITER_H

#include "base/canvas.h"
#include "base/text.h"

/* Appends the bytes of the file to `encoded`. `quality` is from 1 to 100. */
Status jpeg_writer_encode(Canvas picture, int quality, Text *encoded);

#endif
