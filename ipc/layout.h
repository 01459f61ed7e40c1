/* How a task lays out its batches: the one place where its loader and its trainer agree on their tensors. */
#ifndef IPC_LAYOUT_H
#define IPC_LAYOUT_H

#include "ipc/batch.h"

enum { BATCH_MAX_SIZES = SETTINGS_MAX_LIST };

/* A batch that is being laid out. */
typedef struct {
    const Settings *settings;
    const Dataset *dataset;
    bool training;
    int64_t samples;
    Batch *batch;
    BatchSize size;
} Layout;

typedef struct BatchTask {
    /* Adds the task's own tensors. */
    void (*lay_out)(const Layout *layout);
    bool validates_whole_samples; /* each at its own size, and so one a batch */
    /* Lists the sizes of which each augmented step draws one, and returns how many. The highest is the
     * largest. NULL, or none: augment.train_size. */
    int (*training_sizes)(const Settings *settings, BatchSize sizes[BATCH_MAX_SIZES]);
} BatchTask;

const BatchTask *batch_task(TaskKind kind);

/* Each adds a tensor. */
void layout_on_device(const Layout *layout, const char *name, DType type, Shape shape);
void layout_on_host(const Layout *layout, const char *name, DType type, Shape shape);

/* Adds, for N samples of H x W:
 *
 *   image  u8  [N, H, W, 3]
 *   shift  f32 [N, 3]         training with augment.lighting: added to RGB in [0, 1] */
void layout_images(const Layout *layout);

#endif
