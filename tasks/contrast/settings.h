/* The keys that only contrast has, by section. settings.c says what each means. */
#ifndef TASKS_CONTRAST_SETTINGS_H
#define TASKS_CONTRAST_SETTINGS_H

#include "base/setting_lists.h"

enum { CAMERA_FX, CAMERA_FY, CAMERA_CX, CAMERA_CY, CAMERA_COUNT };
enum { POINT_LEVELS = 4, VOXEL_MAX_LEVELS = 6 };

/* PointNet++, by level. */
typedef struct {
    int64_t centres[POINT_LEVELS];
    double radii[POINT_LEVELS];
    int64_t neighbours[POINT_LEVELS];
    double width;
} PointSettings;

/* The sparse U-Net. The lists hold whole numbers. */
typedef struct {
    double size;
    NumberList widths; /* one for each level */
    NumberList blocks; /* one for each but the first */
    int64_t up_width;
    int64_t up_blocks;
    NumberList limits; /* none, or one for each level */
} VoxelSettings;

typedef struct {
    int64_t points;        /* in a view of a cloud */
    int64_t point_columns; /* of a .bin file; 0: by its name */
    double unit;
    double intrinsics[CAMERA_COUNT]; /* zeros: there are no depth images */
    double depth_scale;
} ContrastData;

typedef struct {
    double cuboid; /* the least part of each side that a crop keeps */
    int64_t cuboid_points;
    double hole;
    NumberList thinning;
    double rotation_axes[3]; /* chances */
} ContrastAugment;

typedef struct {
    int64_t embedding;
    double key_momentum;
} ContrastModel;

typedef struct {
    double temperature;
    int64_t queue;
} ContrastLoss;

typedef struct {
    ContrastData data;
    ContrastAugment augment;
    ContrastModel model;
    PointSettings points;
    VoxelSettings voxels;
    ContrastLoss loss;
} ContrastSettings;

#endif
