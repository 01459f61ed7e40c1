/* How a pixel becomes an input of the network. */
#ifndef TRAINER_CALLS_INPUT_H
#define TRAINER_CALLS_INPUT_H

#include "trainer/calls/common.h"

/* y (T) = (x / 255 + shift?[n, c] - mean[c]) / std[c], for x u8 [N, S, C] with C <= 3 and shift fp32. */
enum { NORMALIZE_X, NORMALIZE_SHIFT, NORMALIZE_Y };
typedef struct {
    float mean[3];
    float std[3];
} NormalizeParams;

/* clang-format off */
#define INPUT_PARAMS NormalizeParams normalize;

#define INPUT_CALLS(ROW, PORTABLE_ROW) \
    ROW(CALL_NORMALIZE_INPUT, normalize_input, IN("x"), IN("shift"), OUT("y"))
/* clang-format on */

PORTABLE float input_normalize(uint8_t pixel, float shift, float mean, float std)
{
    return ((float)pixel / 255 + shift - mean) / std;
}

#endif
