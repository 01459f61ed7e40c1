/* The settings of a run: run.toml as a struct, with every default filled in.
 *
 * One table (schema.h) says what each key means, and drives parsing, defaults, --set, comparison and the
 * reference page. Settings hold no pointers, so they are copied by assignment; between processes and in
 * checkpoints they travel as TOML. */
#ifndef BASE_SETTINGS_H
#define BASE_SETTINGS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/setting_lists.h"
#include "base/tasks.h"

enum {
    SETTINGS_MAX_GROUPS = 15,
    SETTINGS_MAX_RANKS = 64, /* on a node */
    POLICY_MOST_MAGNITUDE = 30,
};

/* Each of these is in the order of its key's choices in schema.c. */
typedef enum { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA } DeviceKind;
typedef enum { PRECISION_AUTO, PRECISION_FP32, PRECISION_BF16, PRECISION_FP16, PRECISION_TF32 } Precision;
typedef enum { TRANSPORT_AUTO, TRANSPORT_SHM } Transport;
typedef enum { READER_AUTO, READER_PREAD } ReaderKind;
typedef enum { RESIZE_BILINEAR, RESIZE_BICUBIC } ResizeFilter;
typedef enum {
    BACKGROUND_AUTO,
    BACKGROUND_NONE,
    BACKGROUND_BLACK,
    BACKGROUND_GREY,
    BACKGROUND_WHITE
} Background;
typedef enum { MASK_FRAME_AUTO, MASK_FRAME_STORED } MaskFrame;
typedef enum { POLICY_NONE, POLICY_RAND, POLICY_TRIVIAL } Policy;
typedef enum { ERASE_WITH_MEAN, ERASE_WITH_NOISE } EraseFill;
typedef enum { OPTIMIZER_SGD, OPTIMIZER_ADAM, OPTIMIZER_ADAMW } OptimizerKind;
typedef enum { SCHEDULE_CONSTANT, SCHEDULE_COSINE, SCHEDULE_MULTISTEP, SCHEDULE_EXPONENTIAL } ScheduleKind;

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
    double outage_seconds; /* and a server that fails */
} RunSettings;

enum { CACHE_AUTO = -1 };

/* What data.ignore_label may be other than a label. */
#define IGNORE_AUTO "auto"
#define IGNORE_NONE "none"

/* The model.arch that is built on model.backbone. */
#define ARCH_PYRAMID "fpn"

typedef struct {
    char train[PATH_MAX];
    char val[PATH_MAX];                    /* empty: none */
    char images[PATH_MAX];                 /* empty: by the layout's convention */
    char label_field[SETTINGS_NAME_BYTES]; /* of a shard's JSON; empty: one of the usual names */
    double val_fraction;
    int64_t size[2]; /* height, width */
    double crop_fraction;
    ResizeFilter interpolation;
    double pixel_range[2]; /* the values of black and white; zeros: the format's own */
    Background background;
    char masks[SETTINGS_NAME_BYTES];        /* the name of their folder; empty: by convention */
    char ignore_label[SETTINGS_NAME_BYTES]; /* a label as in mask_label.h, or a word */
    MaskFrame mask_frame;
    int64_t mask_threshold; /* 0: as 1 */
    int64_t batch;
    int64_t accumulate;
    int64_t samples_per_epoch; /* 0: each sample once; otherwise drawn with replacement */
    bool balance;
    int64_t threads;    /* 0: from the cores */
    int64_t cache;      /* bytes, 0 for "off", or CACHE_AUTO */
    int64_t disk_cache; /* the same */
    double max_bad_fraction;
    Transport transport;
    ReaderKind reader;
    double mean[3]; /* of RGB in [0, 1] */
    double std[3];
    ClassList classes;         /* empty: those of the data */
    char class_file[PATH_MAX]; /* empty: the one near the data, if there is one */
} DataSettings;

typedef struct {
    bool enabled;
    int64_t train_size[2]; /* the first and the last height; 0: that of data.size */
    double grow_epochs;
    double crop_area[2];   /* least and most, as fractions of the image */
    double crop_aspect[2]; /* least and most, width over height */
    double flip;           /* probability, left to right */
    double flip_vertical;
    double brightness; /* factors are drawn from 1 - this to 1 + this */
    double contrast;
    double saturation;
    double hue;  /* the most, in turns */
    double grey; /* this, `blur` and `erase` are chances */
    double blur;
    double blur_sigma[2]; /* least and most, in pixels */
    double rotation;      /* the most, in degrees */
    Policy policy;
    int64_t policy_count;
    int64_t policy_magnitude;
    double policy_chance;
    double erase;
    EraseFill erase_fill;
    double mixup; /* this and `cutmix` are alphas; 0: off */
    double cutmix;
    double mix_chance;
    double lighting; /* standard deviation of PCA lighting noise */
    double scale[2]; /* least and most */
} AugmentSettings;

typedef struct {
    char arch[SETTINGS_NAME_BYTES]; /* one of these two is empty */
    char network[PATH_MAX];
    char backbone[PATH_MAX]; /* of ARCH_PYRAMID: an architecture, or the absolute path of a network file */
    char weights[PATH_MAX];  /* empty: initialise afresh */
    bool sync_bn;
    bool frozen_bn;  /* norm layers use their stored statistics in training too */
    NameList freeze; /* fnmatch patterns of parameters that are not trained */
    int64_t width;   /* channels; the schema says of which layers in each architecture */
    int64_t blocks;  /* in each stage */
    int64_t stem_width;
    double dropout;          /* negative: the architecture's own */
    double stochastic_depth; /* negative: the architecture's own */
    double ema;              /* the decay of the averaged weights; 0: there are none */
    bool recompute;
} ModelSettings;

typedef struct {
    int kind;                 /* among the losses of all tasks; ask settings_loss_is */
    WeightList class_weights; /* none, one for each class, or the word "balanced" */
} LossSettings;

/* One [[optimizer.group]]. */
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
    bool decay_norm_bias;
    double layer_decay;
    double head_epochs;
    double clip_norm; /* 0: no clipping */
    bool merge_groups;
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
    int64_t patience; /* 0: endless */
} ValidateSettings;

typedef struct {
    int64_t every_steps;
    int64_t every_epochs;
    double every_minutes;
    int64_t keep;
    int64_t keep_every_epochs;      /* 0: none are spared */
    char best[SETTINGS_NAME_BYTES]; /* a metric's tag; empty: the task's choice */
    char mirror[PATH_MAX];          /* empty: none */
    double lease_seconds;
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
    LossSettings loss;
    OptimizerSettings optimizer;
    ScheduleSettings schedule;
    ValidateSettings validate;
    CheckpointSettings checkpoint;
    LogSettings log;
    TaskSettings tasks;
} Settings;

/* Where settings come from: a file, then "key=value" overrides in order. */
typedef struct {
    const char *path;
    const char *const *overrides;
    int override_count;
    const char *from; /* a checkpoint that may stand in for a network file; may be NULL */
} SettingsSource;

/* Reads and validates. Paths come out absolute: those in the file are relative to the file, those in
 * overrides to the current folder. Whether they exist is not checked, but a network file is read for the
 * defaults that it gives. */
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
    bool shapes_batches; /* the loader must go on with the new value too */
    char before[160];    /* as TOML, cut short if need be */
    char after[160];
} SettingChange;

/* Lists the keys that differ and returns how many. The caller frees `*changes`. */
size_t settings_compare(const Settings *before, const Settings *after, SettingChange **changes);

/* Copies one key's value. */
void settings_take(Settings *settings, const Settings *from, const char *key);

const char *settings_task_name(TaskKind task);
/* model.arch, or the name of the network file. */
const char *settings_model_name(const Settings *settings);
bool settings_has_pyramid(const Settings *settings);
/* The file that model.network or model.backbone names, or ""; and which of the two keys that is. */
const char *settings_network_file(const Settings *settings);
const char *settings_network_key(const Settings *settings);
bool settings_loss_is(const Settings *settings, const char *name);

#endif
