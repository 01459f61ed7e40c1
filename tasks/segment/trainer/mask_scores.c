/* Region similarity and contour accuracy. */
#include "tasks/segment/trainer/mask_scores.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/mask.h"
#include "base/memory.h"

#define TOLERANCE 0.008 /* of the diagonal */

double mask_region_score(const MaskPair *pair)
{
    int64_t both = 0;
    int64_t either = 0;
    for (int64_t i = 0; i < (int64_t)pair->height * pair->width; i++) {
        bool predicted = (pair->predicted[i] == MASK_OBJECT) & (pair->truth[i] != MASK_IGNORED);
        bool object = pair->truth[i] == MASK_OBJECT;
        both += predicted & object;
        either += predicted | object;
    }
    return either > 0 ? (double)both / (double)either : 1;
}

/* One line of a mask as 0 and 1, with its last pixel repeated. */
static void read_line(const MaskPair *pair, const uint8_t *mask, int y, uint8_t *line)
{
    size_t first = (size_t)y * (size_t)pair->width;
    for (int x = 0; x < pair->width; x++)
        line[x] = (mask[first + x] == MASK_OBJECT) & (pair->truth[first + x] != MASK_IGNORED);
    line[pair->width] = line[pair->width - 1];
}

/* 1 for each pixel that differs from the next to its right, below it or both. The caller frees them. */
static uint8_t *outline_of(const MaskPair *pair, const uint8_t *mask)
{
    size_t width = (size_t)pair->width;
    uint8_t *outline = memory_new((size_t)pair->height, width);
    uint8_t *lines = memory_new(2, width + 1);
    read_line(pair, mask, 0, lines);
    for (int y = 0; y < pair->height; y++) {
        const uint8_t *own = lines + (size_t)(y % 2) * (width + 1);
        uint8_t *below = lines + (size_t)(1 - y % 2) * (width + 1);
        read_line(pair, mask, MIN(y + 1, pair->height - 1), below);
        for (size_t x = 0; x < width; x++)
            outline[y * width + x] = (own[x] ^ own[x + 1]) | (own[x] ^ below[x]) | (own[x] ^ below[x + 1]);
    }
    free(lines);
    return outline;
}

static bool is_near(const MaskPair *pair, const uint8_t *outline, int x, int y, int radius)
{
    for (int line = MAX(0, y - radius); line <= MIN(pair->height - 1, y + radius); line++) {
        int reach = (int)sqrt(radius * radius - (line - y) * (line - y));
        int left = MAX(0, x - reach);
        int end = MIN(pair->width, x + reach + 1);
        if (memchr(outline + (size_t)line * (size_t)pair->width + left, 1, (size_t)(end - left)))
            return true;
    }
    return false;
}

/* The part of an outline that lies near the other; 1 if it is empty. */
static double part_matched(const MaskPair *pair, const uint8_t *outline, const uint8_t *other)
{
    int radius = (int)ceil(TOLERANCE * hypot(pair->height, pair->width));
    const uint8_t *end = outline + (size_t)pair->height * (size_t)pair->width;
    int64_t count = 0;
    int64_t matched = 0;
    for (const uint8_t *at = outline; (at = memchr(at, 1, (size_t)(end - at))); at++, count++)
        matched += is_near(pair, other, (int)((at - outline) % pair->width),
                           (int)((at - outline) / pair->width), radius);
    return count > 0 ? (double)matched / (double)count : 1;
}

double mask_boundary_score(const MaskPair *pair)
{
    uint8_t *predicted = outline_of(pair, pair->predicted);
    uint8_t *truth = outline_of(pair, pair->truth);
    double precision = part_matched(pair, predicted, truth);
    double recall = part_matched(pair, truth, predicted);
    free(predicted);
    free(truth);
    return precision + recall > 0 ? 2 * precision * recall / (precision + recall) : 0;
}
