/* The checkpoint format: training state as one safetensors file, with a version and a checksum.
 *
 * Tensors are named "model.<PyTorch name>", "optimizer.*" and "state.*", and stored in PyTorch's layout. */
#ifndef BASE_CHECKPOINT_H
#define BASE_CHECKPOINT_H

#include <jansson.h>

#include "base/dtype.h"
#include "base/error.h"

enum { CHECKPOINT_FORMAT_VERSION = 1, STATE_NAME_BYTES = 128 };

#define CHECKPOINT_MODEL_PREFIX "model."
#define CHECKPOINT_CONSTANT_PREFIX "constant." /* an imported network's, which its module does not have */

/* One named tensor in a block of training state. It holds no pointer, so it can cross processes. */
typedef struct {
    char name[STATE_NAME_BYTES];
    DType type;
    Shape shape;        /* as in the file */
    bool channels_last; /* in memory, axis 1 varies fastest: a K,C,R,S filter lies as K,R,S,C */
    uint64_t offset;    /* bytes from the start of the block */
} StateTensor;

/* Training state in host memory. */
typedef struct {
    const StateTensor *tensors;
    size_t tensor_count;
    void *block;
} StateView;

/* Metadata is a JSON object of strings, as safetensors demands. checkpoint_write adds "format",
 * "format_version" and "checksum" to these keys: */
#define CHECKPOINT_STEP "step"               /* decimal */
#define CHECKPOINT_EPOCH_STEPS "epoch_steps" /* decimal: steps in an epoch */
#define CHECKPOINT_SETTINGS "settings"       /* TOML */
#define CHECKPOINT_CLASSES "classes"         /* a JSON array of names */
#define CHECKPOINT_INDEX_HASH "index_hash"   /* of the data set's file index */
#define CHECKPOINT_CHOICES "choices"         /* a JSON object of strings: what "auto" came to mean */
#define CHECKPOINT_NETWORK "network"         /* of an imported network: as in its file */
#define CHECKPOINT_BEST_TAG "best_tag"       /* the metric that decides which checkpoint is best */
#define CHECKPOINT_BEST_MODE "best_mode"     /* "max" or "min" */
#define CHECKPOINT_SCORE "score"             /* that metric at this step; present when it is the best yet */

/* Writes the file durably; a kill leaves `path` as it was. `progress`, if given, is called every few
 * megabytes. */
Status checkpoint_write(const char *path, StateView state, const json_t *metadata, void (*progress)(void));

typedef struct Checkpoint Checkpoint;

/* Opens and verifies. STATUS_DAMAGED means that the bytes are wrong and STATUS_FAILED that they could not be
 * read; STATUS_BAD_INPUT is a missing file, a sound file that is no checkpoint, or a newer format. */
Status checkpoint_open(const char *path, Checkpoint **checkpoint);
void checkpoint_close(Checkpoint *checkpoint);

/* NULL if absent. Valid until the checkpoint is closed. */
const char *checkpoint_metadata(const Checkpoint *checkpoint, const char *key);
int64_t checkpoint_step(const Checkpoint *checkpoint);
const char *checkpoint_path(const Checkpoint *checkpoint);

/* Fills each tensor of `state` from the file, which may hold others too. One that is absent, or of another
 * type or shape, is STATUS_BAD_INPUT. */
Status checkpoint_read(const Checkpoint *checkpoint, StateView state);

#endif
