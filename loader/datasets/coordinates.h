/* Places and sizes in pixels, as annotation files write them. */
#ifndef LOADER_DATASETS_COORDINATES_H
#define LOADER_DATASETS_COORDINATES_H

#include <stdbool.h>
#include <stdint.h>

/* A finite number, with a decimal point or comma. Moves `*text` past it. */
bool coordinates_parse_number(const char **text, float *value);

/* A stated width or height; 0 if `text` is NULL or makes no sense. */
int32_t coordinates_parse_side(const char *text);

#endif
