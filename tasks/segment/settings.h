/* The keys that only segment has, by section. settings.c says what each means. */
#ifndef TASKS_SEGMENT_SETTINGS_H
#define TASKS_SEGMENT_SETTINGS_H

#include "base/setting_lists.h"

enum { CLIP_MAX_FRAMES = 64 };

#define MASK_ALL "all" /* in data.mask_objects */

typedef struct {
    int64_t frames; /* of a clip */
    int64_t clip_overlap;
    char guidance[SETTINGS_NAME_BYTES];        /* a folder beside that of the frames; empty: none */
    char mask_background[SETTINGS_NAME_BYTES]; /* a label as in base/mask_label.h; empty: 0 */
    NameList mask_objects;                     /* labels; empty or MASK_ALL: all others */
} SegmentData;

typedef struct {
    int64_t frame_span;     /* from which a clip's frames are drawn */
    double motion;          /* how far a still moves from frame to frame; 1 is as published */
    double channel_shuffle; /* probability */
    double channel_gain;
} SegmentAugment;

typedef struct {
    int64_t decoder_width;
} SegmentModel;

typedef struct {
    double hardest; /* the part of each frame's pixels that counts */
} SegmentLoss;

typedef struct {
    SegmentData data;
    SegmentAugment augment;
    SegmentModel model;
    SegmentLoss loss;
} SegmentSettings;

#endif
