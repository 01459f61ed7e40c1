/* Point clouds from .npy, PLY, KITTI's .bin and 16-bit depth PNG files.
 *
 * STATUS_DAMAGED means that the bytes are no cloud that we take; its message is a bare reason, to which the
 * caller adds the file's name. STATUS_FAILED is a lack of memory. */
#ifndef TASKS_CONTRAST_CLOUD_CLOUD_H
#define TASKS_CONTRAST_CLOUD_CLOUD_H

#include "base/settings.h"

enum { CLOUD_AXES = 3, CLOUD_MAX_COLUMNS = 16, CLOUD_MAX_POINTS = 50 * 1000 * 1000 };

typedef struct {
    float at[CLOUD_AXES];
    float colour[CLOUD_AXES]; /* RGB in [0, 1] */
} Point;

/* One block with no pointers. The origin is the mean of the points, so that map coordinates keep their
 * precision. */
typedef struct {
    int32_t count;   /* at least 1 */
    int32_t dropped; /* points that were not finite */
    bool coloured;
    Point points[];
} Cloud;

typedef struct {
    const char *name; /* for .bin files, which have no signature */
    const uint8_t *data;
    size_t bytes;
    const ContrastData *settings; /* for those, and for depth images */
} CloudFile;

/* Whether a name ends as those of clouds do, in any case. A depth image's name does not. */
bool cloud_is_name(const char *name);
bool cloud_is_depth_name(const char *name);

/* Whether the file is bare floats, and how many of those are taken for a point. */
bool cloud_is_scan(const CloudFile *file);
int cloud_scan_columns(const CloudFile *file);

/* The caller frees `*cloud`. */
Status cloud_decode(const CloudFile *file, Cloud **cloud);

/* Of the box around it. */
double cloud_longest_side(const Cloud *cloud);

static inline size_t cloud_bytes(int64_t points)
{
    return sizeof(Cloud) + (size_t)points * sizeof(Point);
}

#endif
