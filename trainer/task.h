/* What a task gives the trainer: its network, and the host code that turns outputs into scores and files. */
#ifndef TRAINER_TASK_H
#define TRAINER_TASK_H

#include "base/canvas.h"
#include "base/error.h"
#include "ipc/batch.h"
#include "ipc/metrics.h"

enum { TASK_MAX_METERS = 8, TASK_MAX_OUTPUTS = 8 };

typedef struct Assessment Assessment;
typedef struct Learner Learner;
typedef struct Model Model;
typedef struct Network Network;
typedef struct OnnxGraph OnnxGraph;
typedef struct OnnxResult OnnxResult;
typedef struct Rank Rank;

/* The named entry points of a network, over one set of parameters. */
typedef int Entry;
enum { ENTRY_TRAIN, ENTRY_INFER, ENTRY_FIRST_OWN /* a task numbers any others from here */ };

typedef struct {
    const Settings *settings;
    const Dataset *dataset;
    int rank;
    int ranks;
    const json_t *network; /* the description of an imported network (base/network_file.h), or NULL */
} TaskContext;

/* A batch and what inference made of it, all in host memory. */
typedef struct {
    const Batch *batch;
    const void *payload;
    int output_count;
    struct {
        const char *name;
        Shape shape;
        const float *data;
    } outputs[TASK_MAX_OUTPUTS];
    const void *findings; /* what a task's custom inference made of the batch, in place of outputs */
} Inference;

/* For a task whose samples take more than one forward pass: `infer` stands in for ENTRY_INFER, and runs the
 * network as it needs to with learner_run. The state is opened for each pass of inference, while the weights
 * stand still, and is closed even if opening fails. */
typedef struct {
    Status (*open)(const TaskContext *context, Learner *learner, void **state);
    Status (*infer)(void *state, Inference *inference);
    void (*close)(void *state);
} CustomInference;

/* What a validation pass keeps of its samples, in sample order, as bytes that only the task understands. The
 * ranks' records are joined end to end, on rank 0. */
typedef struct {
    unsigned char *data;
    size_t bytes;
    size_t capacity;
} Records;

/* Zeroed room for one more record. */
void *records_append(Records *records, size_t bytes);

/* What a task says of single samples, in the terms of trainer/outputs/assessment.h. */
typedef struct {
    /* Gets each batch after `record`. It gives the verdicts, unless `conclude` does. */
    void (*assess)(const TaskContext *context, const Inference *inference, Assessment *assessment);
    /* For verdicts that depend on the other samples. May be NULL. */
    void (*conclude)(const TaskContext *context, const Records *records, Assessment *assessment);
    const char *counted;                /* what its confusion matrix counts, if it fills one */
    Colour (*class_colour)(int number); /* if its pictures show classes by colour */
} Assessor;

typedef struct Predictor Predictor;

typedef struct Task {
    const char *best_tag; /* the default of checkpoint.best */
    /* Another for these settings, or NULL. It may be NULL itself. */
    const char *(*choose_best_tag)(const Settings *settings);
    /* The step's meters, logged as train/NAME and epoch/NAME. The first is "loss"; NULL ends the list. */
    const char *meters[TASK_MAX_METERS];
    /* Whether these settings have one of those. NULL: they have all. */
    bool (*has_meter)(const Settings *settings, const char *name);

    /* Builds the forward pass of the network's entry point, for batches laid out like the network's. */
    Status (*build)(Network *network, const TaskContext *context);
    const Model *const *models;       /* its own choices of model.arch, which end with NULL; may be NULL */
    CustomInference custom_inference; /* may be left out */

    /* Appends the records of a batch's samples, other than those left out. */
    void (*record)(const TaskContext *context, const Inference *inference, Records *records);
    /* Adds val/loss, val/samples and the task's scores as scalars, scores by class as details tagged
     * "val_class/SCORE/CLASS", and pictures if log.images is set. */
    void (*score)(const TaskContext *context, const Records *records, MetricRow *row);
    /* Adds, under the same tags, what a model that ignores its input would score. */
    void (*score_trivial)(const TaskContext *context, const Records *records, MetricRow *row);

    /* `launch report`, and the CSV file of `launch eval`. */
    Assessor assessor;

    /* `launch predict`. Closing frees the predictor, and finishes or with `abandon` removes the files. */
    Status (*predictor_open)(const TaskContext *context, const char *folder, Predictor **predictor);
    Status (*predict)(Predictor *predictor, const Inference *inference);
    Status (*predictor_close)(Predictor *predictor, bool abandon);

    /* Adds pictures of a training batch. */
    void (*show)(const TaskContext *context, const Batch *batch, const void *payload, MetricRow *row);

    /* Ends an ONNX export: makes the model's outputs from the network's, which come in their order, and notes
     * how an image is fitted to the input. NULL: the task has no such export. */
    void (*finish_onnx)(const TaskContext *context, OnnxGraph *graph, const OnnxResult *results);

    /* For a codec: the whole of `launch encode` and of `launch decode`. Each ends with a `result` message. */
    Status (*encode)(Rank *rank);
    Status (*decode)(Rank *rank);
} Task;

const Task *task_find(TaskKind kind);

#endif
