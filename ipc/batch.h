/* A batch: a table of named tensors over one payload, and how a step's samples are dealt out. */
#ifndef IPC_BATCH_H
#define IPC_BATCH_H

#include "base/dtype.h"
#include "base/settings.h"
#include "ipc/dataset.h"

enum { BATCH_MAX_TENSORS = 80, BATCH_ALIGNMENT = 256 };

typedef enum { SPLIT_TRAIN, SPLIT_VAL, SPLIT_COUNT } Split;

typedef struct {
    char name[24];
    DType type;
    Shape shape;
    uint64_t offset; /* in the payload */
    bool host;       /* never goes to the device */
} BatchTensor;

/* It holds no pointer, so it lies in a ring slot as it is. The host can read every tensor of the payload;
 * those for the device come first, so that one copy moves them. */
typedef struct {
    int64_t samples;     /* rows of this batch; 0 only for a rank that has no validation sample */
    int64_t bad_samples; /* training: rows that hold a substitute; validation: rows left out */
    bool last;           /* validation: ends this rank's pass */
    bool on_device;      /* the loader has copied the device tensors to the trainer's slot (device.h) */
    uint64_t device_bytes;
    uint64_t bytes;
    int tensor_count;
    BatchTensor tensors[BATCH_MAX_TENSORS];
} Batch;

/* Lays out an empty batch: the tensors of tasks/NAME/batch.c, and for the N samples of every task:
 *
 *   key     i64 [N]         training: keys the network's draws; from RANDOM_NETWORK, epoch and position
 *   sample  i64 [N], host   the sample's number within its split; -1 if left out
 *   path    u8  [N, PATH_MAX], host   if the data set is `unlabelled` or `assessed`: the file, NUL-terminated
 */
Batch batch_layout(const Settings *settings, const Dataset *dataset, Split split, int64_t samples);

typedef struct {
    int64_t height;
    int64_t width;
} BatchSize;

/* Where a task trains at several sizes, batch_layout is for the largest images, and this is for those at a
 * ring's position. All ranks and micro-batches of a step have one size. */
Batch batch_layout_at(const Settings *settings, const Dataset *dataset, Split split, int64_t samples,
                      int64_t position);
BatchSize batch_largest_size(const Settings *settings, Split split);

/* What a classifier's image is resized to cover in validation, before data.size is cut from its centre. */
BatchSize batch_cover_size(const DataSettings *data);

/* Whether training samples are mixed in pairs, which makes their targets soft. */
static inline bool batch_mixes(const Settings *settings)
{
    return settings->augment.enabled && (settings->augment.mixup > 0 || settings->augment.cutmix > 0);
}

/* NULL if there is no such tensor. */
const BatchTensor *batch_find(const Batch *batch, const char *name);
void *batch_data(const Batch *batch, const void *payload, const char *name);

typedef struct {
    int64_t first;
    int64_t count;
} Span;

/* Part `index` of `parts` nearly equal parts, the larger ones first. */
Span span_part(Span whole, int64_t parts, int64_t index);

/* Steps in an epoch: max(1, floor(samples / batch)). */
int64_t batch_epoch_steps(const Settings *settings, const Dataset *dataset);

/* A training ring's position p is micro-batch p % accumulate of step p / accumulate (counted from 0). These
 * are the rank's places among that step's `data.batch` samples. */
Span batch_share(const Settings *settings, int64_t position, int rank, int ranks);

/* The rows of the largest training batch that any rank gets. */
int64_t batch_capacity(const Settings *settings, int ranks);

/* The same for either split: 1 where a task validates on whole samples. A validation pass gives each rank
 * span_part of the samples, in batches of this size; its ring's positions count batches and go on from pass
 * to pass. */
int64_t batch_rows(const Settings *settings, Split split, int ranks);

#endif
