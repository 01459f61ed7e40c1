/* The settings of a run: run.toml as a struct, with every default filled in.
 *
 * One table (schema.c) says what each key means, and drives parsing, defaults, --set, comparison and the
 * reference page. Settings hold no pointers, so they are copied by assignment; between processes and in
 * checkpoints they travel as TOML. */
#ifndef BASE_SETTINGS_H
#define BASE_SETTINGS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    SETTINGS_NAME_BYTES = 96,
    SETTINGS_MAX_LIST = 16,
    SETTINGS_MAX_GROUPS = 15,
    SETTINGS_MAX_CLASSES = 256,
    SETTINGS_MAX_RANKS = 64,  /* on a node */
    SETTINGS_MAX_FRAMES = 64, /* of a clip */
};

/* Each of these is in the order of its key's choices in schema.c. */
typedef enum {
    TASK_CLASSIFY,
    TASK_MULTILABEL,
    TASK_DETECT,
    TASK_COMPRESS,
    TASK_SEGMENT,
    TASK_CONTRAST,
    TASK_COUNT
} TaskKind;
typedef enum { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA } DeviceKind;
typedef enum { PRECISION_AUTO, PRECISION_FP32, PRECISION_BF16, PRECISION_FP16, PRECISION_TF32 } Precision;
typedef enum { TRANSPORT_AUTO, TRANSPORT_SHM } Transport;
typedef enum { READER_AUTO, READER_PREAD } ReaderKind;
typedef enum { MASK_FRAME_AUTO, MASK_FRAME_STORED } MaskFrame;
typedef enum { BOX_FRAME_AUTO, BOX_FRAME_UPRIGHT, BOX_FRAME_STORED } BoxFrame;
typedef enum { BOX_UNIT_AUTO, BOX_UNIT_PIXELS, BOX_UNIT_FRACTIONS, BOX_UNIT_PERCENT } BoxUnit;
typedef enum { BOX_FORMAT_AUTO, BOX_FORMAT_XYWH, BOX_FORMAT_XYXY, BOX_FORMAT_CXCYWH } BoxFormat;
typedef enum { BOX_FLAGS_AUTO, BOX_FLAGS_HEED, BOX_FLAGS_IGNORE } BoxFlags;
typedef enum {
    BACKGROUND_AUTO,
    BACKGROUND_NONE,
    BACKGROUND_BLACK,
    BACKGROUND_GREY,
    BACKGROUND_WHITE
} Background;
typedef enum {
    CURVE_RELU,
    CURVE_LEAKY_RELU,
    CURVE_PRELU,
    CURVE_MISH,
    CURVE_CELU,
    CURVE_SIGMOID,
    CURVE_IDENTITY
} Curve;
typedef enum { POOLING_MAX, POOLING_AVERAGE, POOLING_CONV } PoolKind;
typedef enum { LOSS_CROSS_ENTROPY, LOSS_TWO_WAY, LOSS_BCE } LossKind;
typedef enum { NMS_HARD, NMS_SOFT, NMS_NONE } NmsKind;
typedef enum { OPTIMIZER_SGD, OPTIMIZER_ADAM, OPTIMIZER_ADAMW } OptimizerKind;
typedef enum { SCHEDULE_CONSTANT, SCHEDULE_COSINE, SCHEDULE_MULTISTEP, SCHEDULE_EXPONENTIAL } ScheduleKind;

typedef struct {
    int count;
    double items[SETTINGS_MAX_LIST];
} NumberList;

typedef struct {
    int count;
    char items[SETTINGS_MAX_LIST][SETTINGS_NAME_BYTES];
} NameList;

/* A longer NameList. */
typedef struct {
    int count;
    char items[SETTINGS_MAX_CLASSES][SETTINGS_NAME_BYTES];
} ClassList;

/* Where two keys are alternatives (epochs or steps), setting one clears the other to 0. */
typedef struct {
    TaskKind task;
    char dir[PATH_MAX];
    int64_t epochs;
    int64_t steps;
    int64_t seed;
    DeviceKind device;
    Precision precision;
    int64_t ranks;   /* on this node; 0: one per GPU, or 1 on the CPU */
    int64_t threads; /* 0: from the cores */
    bool deterministic;
    bool cuda_graphs;
    int64_t max_restarts;
    double stall_seconds;
    double grace_seconds;  /* how long a stop may take to become durable */
    double rejoin_seconds; /* how long a lost node is waited for */
} RunSettings;

enum { CACHE_AUTO = -1 };
enum { CAMERA_FX, CAMERA_FY, CAMERA_CX, CAMERA_CY, CAMERA_COUNT };

typedef struct {
    char train[PATH_MAX];
    char val[PATH_MAX];    /* empty: none */
    char images[PATH_MAX]; /* empty: by the layout's convention */
    double val_fraction;
    int64_t size[2]; /* height, width */
    double crop_fraction;
    double pixel_range[2]; /* the values of black and white; zeros: the format's own */
    Background background;
    int64_t frames; /* of a clip */
    int64_t clip_overlap;
    char masks[SETTINGS_NAME_BYTES];    /* a folder beside that of the frames; empty: by convention */
    char guidance[SETTINGS_NAME_BYTES]; /* the same; empty: none */
    int64_t ignore_label;               /* 0: index 255 of a palette */
    MaskFrame mask_frame;
    char mask_background[SETTINGS_NAME_BYTES]; /* a label as in base/mask.h; empty: 0 */
    NameList mask_objects;                     /* labels; empty or MASK_ALL: all others */
    int64_t mask_threshold;                    /* 0: as 1 */
    int64_t batch;
    int64_t accumulate;
    int64_t samples_per_epoch; /* 0: each sample once; otherwise drawn with replacement */
    int64_t threads;           /* 0: from the cores */
    int64_t cache;             /* bytes, 0 for "off", or CACHE_AUTO */
    double max_bad_fraction;
    Transport transport;
    ReaderKind reader;
    double mean[3]; /* of RGB in [0, 1] */
    double std[3];
    int64_t points;        /* in a view of a cloud */
    int64_t point_columns; /* of a .bin file; 0: by its name */
    double unit;
    double intrinsics[CAMERA_COUNT]; /* zeros: there are no depth images */
    double depth_scale;
    ClassList classes; /* each a name, or several to merge parted by bars; empty: those of the data */
    bool keep_unannotated;
    BoxFrame box_frame;
    BoxUnit box_unit;
    BoxFormat box_format;
    BoxFlags box_flags;
} DataSettings;

typedef struct {
    bool enabled;
    double crop_area[2];   /* least and most, as fractions of the image */
    double crop_aspect[2]; /* least and most, width over height */
    double flip;           /* probability, left to right */
    double flip_vertical;
    int64_t frame_span;     /* from which a clip's frames are drawn */
    double motion;          /* how far a still moves from frame to frame; 1 is as published */
    double channel_shuffle; /* probability */
    double channel_gain;
    double brightness; /* factors are drawn from 1 - this to 1 + this */
    double contrast;
    double saturation;
    double lighting;  /* standard deviation of PCA lighting noise */
    double scale[2];  /* least and most */
    double shift;     /* at most, as a fraction of each side */
    double crop;      /* the same, cut from each edge */
    NumberList sizes; /* heights, of which each step draws one; empty: data.size */
    double cuboid;    /* the least part of each side that a crop keeps */
    int64_t cuboid_points;
    double hole;
    NumberList thinning;
    double rotation_axes[3]; /* chances */
} AugmentSettings;

typedef struct {
    char arch[SETTINGS_NAME_BYTES];
    char weights[PATH_MAX]; /* empty: initialise afresh */
    bool sync_bn;
    bool frozen_bn;  /* norm layers use their stored statistics in training too */
    NameList freeze; /* fnmatch patterns of parameters that are not trained */
    int64_t width;   /* channels; the schema says of which layers in each architecture */
    int64_t blocks;  /* in each stage of resnet_small and csn_small */
    int64_t stem_width;
    int64_t decoder_width;
    double dropout;          /* negative: the architecture's own */
    double stochastic_depth; /* negative: the architecture's own */
    int64_t latents;         /* hyperprior: channels of y */
    double gdn_beta;
    int64_t embedding;
    double key_momentum;
    int64_t width_increase;
    int64_t depth;
    int64_t stacks;
    Curve activation;
    Curve neck_activation;
    PoolKind pool;
    bool spp;
    bool normalized_boxes;
    double heat_bias;
} ModelSettings;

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
    LossKind kind;
    double label_smoothing;
    double hardest;              /* the part of each frame's pixels that counts */
    double positive_temperature; /* two-way loss */
    double negative_temperature;
    double lambda;      /* compress: the weight of distortion against rate */
    double temperature; /* contrast */
    int64_t queue;
    int64_t focal_alpha; /* the power of the error */
    int64_t focal_beta;  /* the power of the distance from a centre */
    double heat_weight;
    double offset_weight;
    double size_weight;
} LossSettings;

/* From a detector's maps to boxes. */
typedef struct {
    int64_t peaks; /* of each stack */
    double min_score;
    NmsKind nms;
    bool nms_across_classes;
    double nms_iou;
    double nms_sigma;
    bool pictures;
    double picture_score;
} BoxSettings;

/* One [[optimizer.group]]. A parameter belongs to the first group with a pattern that matches its name. */
typedef struct {
    NameList match;      /* fnmatch patterns */
    double lr;           /* negative: the optimizer's */
    double weight_decay; /* negative: the optimizer's */
} GroupSettings;

typedef struct {
    OptimizerKind kind;
    double lr;
    double momentum;
    bool nesterov;
    double betas[2];
    double eps;
    double weight_decay;
    double clip_norm; /* 0: no clipping */
    int group_count;
    GroupSettings groups[SETTINGS_MAX_GROUPS];
} OptimizerSettings;

typedef struct {
    ScheduleKind kind;
    double warmup_epochs;
    int64_t warmup_steps;
    double min_lr;         /* cosine: where it ends */
    NumberList milestones; /* multistep: epochs */
    double gamma;          /* multistep: factor at each milestone; exponential: factor per epoch */
} ScheduleSettings;

typedef struct {
    int64_t every_epochs;
    int64_t every_steps;
} ValidateSettings;

typedef struct {
    int64_t every_steps;
    int64_t every_epochs;
    double every_minutes;
    int64_t keep;
    int64_t keep_every_epochs;      /* 0: none are spared */
    char best[SETTINGS_NAME_BYTES]; /* a metric's tag; empty: the task's choice */
} CheckpointSettings;

typedef struct {
    int64_t every_steps;
    bool images;
    int64_t histograms_every_steps; /* 0: never */
} LogSettings;

typedef struct {
    RunSettings run;
    DataSettings data;
    AugmentSettings augment;
    ModelSettings model;
    PointSettings points;
    VoxelSettings voxels;
    LossSettings loss;
    BoxSettings boxes;
    OptimizerSettings optimizer;
    ScheduleSettings schedule;
    ValidateSettings validate;
    CheckpointSettings checkpoint;
    LogSettings log;
} Settings;

/* Where settings come from: a file, then "key=value" overrides in order. */
typedef struct {
    const char *path;
    const char *const *overrides;
    int override_count;
} SettingsSource;

/* Reads and validates. Paths come out absolute: those in the file are relative to the file, those in
 * overrides to the current folder. Whether they exist is not checked. */
Status settings_load(const SettingsSource *source, Settings *settings);

/* Whether one of the "key=value" words gives this key. */
bool settings_overridden(const char *const *overrides, int count, const char *key);

/* Where `key` got its value, to start a message with: "run.toml:14", "--set data.train", or just the file
 * for a default. The caller frees it. */
char *settings_locate(const SettingsSource *source, const char *key);

/* Every key that applies to the task, as TOML that parses back to equal settings. The caller frees it. */
char *settings_format(const Settings *settings);

/* Parses what settings_format wrote, in this release or an earlier one. `origin` names it in messages. */
Status settings_parse(const char *text, const char *origin, Settings *settings);

/* Applies "key=value" overrides to complete settings, and validates the result. */
Status settings_override(Settings *settings, const char *const *overrides, int count);

/* The process that takes an edit of a key when it is restarted. */
typedef enum { OWNER_LAUNCH, OWNER_LOADER, OWNER_TRAINER, OWNER_LOGGER, OWNER_CHECKPOINTER } SettingOwner;

typedef enum {
    EFFECT_NONE,    /* the weights come out the same: threads, cache, how often to log */
    EFFECT_RESULTS, /* changes the weights from some step on: the learning rate */
    EFFECT_FIXED,   /* cannot change within a run: the architecture */
} SettingEffect;

typedef struct {
    const char *key;
    SettingOwner owner;
    SettingEffect effect;
    char before[160]; /* as TOML, cut short if need be */
    char after[160];
} SettingChange;

/* Lists the keys that differ and returns how many. The caller frees `*changes`. */
size_t settings_compare(const Settings *before, const Settings *after, SettingChange **changes);

/* Copies one key's value. */
void settings_take(Settings *settings, const Settings *from, const char *key);

const char *settings_task_name(TaskKind task);

/* What the sides of a detector's input are multiples of: its stem halves them twice. */
static inline int64_t settings_hourglass_grain(const Settings *settings)
{
    return INT64_C(4) << settings->model.depth;
}

#endif
