/* The keys that only detect has, by section. settings.c says what each means. */
#ifndef TASKS_DETECT_SETTINGS_H
#define TASKS_DETECT_SETTINGS_H

#include "base/setting_lists.h"

/* Each of these is in the order of its key's choices. */
typedef enum { IMAGE_STRETCHED, IMAGE_LETTERBOXED } ImageFit;
typedef enum { BOX_FRAME_AUTO, BOX_FRAME_UPRIGHT, BOX_FRAME_STORED } BoxFrame;
typedef enum { BOX_UNIT_AUTO, BOX_UNIT_PIXELS, BOX_UNIT_FRACTIONS, BOX_UNIT_PERCENT } BoxUnit;
typedef enum { BOX_FORMAT_AUTO, BOX_FORMAT_XYWH, BOX_FORMAT_XYXY, BOX_FORMAT_CXCYWH } BoxFormat;
typedef enum { BOX_FLAGS_AUTO, BOX_FLAGS_HEED, BOX_FLAGS_IGNORE } BoxFlags;
typedef enum {
    NONLINEARITY_RELU,
    NONLINEARITY_LEAKY_RELU,
    NONLINEARITY_PRELU,
    NONLINEARITY_MISH,
    NONLINEARITY_CELU,
    NONLINEARITY_SIGMOID,
    NONLINEARITY_IDENTITY
} Nonlinearity;
typedef enum { POOLING_MAX, POOLING_AVERAGE, POOLING_CONV } PoolKind;
typedef enum { NMS_HARD, NMS_SOFT, NMS_NONE } NmsKind;

/* From a detector's maps to boxes. */
typedef struct {
    int64_t peaks; /* of each stack; fpn: the boxes that NMS may leave */
    double min_score;
    NmsKind nms;
    bool nms_across_classes;
    double nms_iou;
    double nms_sigma;
    bool pictures;
    double picture_score;
} BoxSettings;

typedef struct {
    ImageFit fit;
    bool keep_unannotated;
    BoxFrame box_frame;
    BoxUnit box_unit;
    BoxFormat box_format;
    BoxFlags box_flags;
} DetectData;

typedef struct {
    double shift;         /* at most, as a fraction of each side */
    double crop;          /* the same, cut from each edge */
    NumberList sizes;     /* heights, of which each step draws one; empty: data.size */
    double least_visible; /* of a box's area */
    double mosaic;        /* a chance */
    double mosaic_until;  /* a part of the run */
} DetectAugment;

typedef struct {
    int64_t width_increase;
    int64_t depth;
    int64_t stacks;
    Nonlinearity activation;
    Nonlinearity neck_activation;
    PoolKind pool;
    bool spp;
    bool normalized_boxes;
    double heat_bias;
} DetectModel;

typedef struct {
    int64_t focal_alpha; /* the power of the error */
    int64_t focal_beta;  /* the power of the distance from a centre */
    double heat_weight;
    double offset_weight;
    double size_weight;
    double score_weight;
    double box_weight;
} DetectLoss;

typedef struct {
    DetectData data;
    DetectAugment augment;
    DetectModel model;
    DetectLoss loss;
    BoxSettings boxes;
} DetectSettings;

#endif
