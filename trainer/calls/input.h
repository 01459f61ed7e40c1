/* How a pixel becomes an input of the network. */
#ifndef TRAINER_CALLS_INPUT_H
#define TRAINER_CALLS_INPUT_H

#include "trainer/calls/calls.h"

PORTABLE float input_normalize(uint8_t pixel, float shift, float mean, float std)
{
    return ((float)pixel / 255 + shift - mean) / std;
}

#endif
