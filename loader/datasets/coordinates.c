/* Parses coordinates, whichever decimal mark they have. */
#include "loader/datasets/coordinates.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NUMBER_BYTES = 64, MAX_COORDINATE = 100 * 1000 * 1000 };

bool coordinates_parse_number(const char **text, float *value)
{
    const char *start = *text + strspn(*text, " ");
    char copy[MAX_NUMBER_BYTES] = "";
    size_t length = strspn(start, "0123456789+-.,eE");
    if (length == 0 || length >= sizeof copy)
        return false;
    for (size_t i = 0; i < length; i++)
        copy[i] = (char)(start[i] == ',' ? '.' : start[i]);
    char *end = NULL;
    *value = strtof(copy, &end);
    *text = start + length;
    return !*end && fabsf(*value) <= MAX_COORDINATE;
}

int32_t coordinates_parse_side(const char *text)
{
    float side = 0;
    return text && coordinates_parse_number(&text, &side) && side > 0 ? (int32_t)lroundf(side) : 0;
}
