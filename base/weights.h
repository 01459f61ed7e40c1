/* A model's weights without the rest of the training state, in files that other programs write and read. */
#ifndef BASE_WEIGHTS_H
#define BASE_WEIGHTS_H

#include "base/checkpoint.h"

enum { ADAPTABLE_MOST_HEADS = 8 };

/* The parts of a model that pretrained weights need not fit. A name may be empty. */
typedef struct {
    char heads[ADAPTABLE_MOST_HEADS]
              [STATE_NAME_BYTES]; /* layers whose size follows the classes, such as "fc" */
    int head_count;
    char addition[STATE_NAME_BYTES];  /* the module that is built on a backbone, and that its weights lack */
    char positions[STATE_NAME_BYTES]; /* a table as in positions.h, for a grid of these sides */
    int64_t grid_height;
    int64_t grid_width;
    int64_t patch;         /* the pixels along the side of a cell of that grid */
    const json_t *aliases; /* an object whose keys are second names of shared tensors; may be NULL */
} Adaptable;

/* Whether the name is that of a head, or of something within one; and the same for the addition. */
bool adaptable_in_head(const Adaptable *adaptable, const char *name);
bool adaptable_in_addition(const Adaptable *adaptable, const char *name);

/* Fills the "model.*" tensors of `state` from a safetensors file of torchvision, timm, transformers, `launch
 * export` or a checkpoint, in any float type. If the head's tensors are absent or of another size, they are
 * left as they are and `*head_kept` is set. So is an addition of which the file has nothing. Positions for
 * another grid are resized. Any other mismatch is an error, whose message lists the tensors. */
Status weights_read(const char *path, StateView state, const Adaptable *adaptable, bool *head_kept);

/* Writes the checkpoint's model alone, under PyTorch's names. */
Status weights_export(const Checkpoint *checkpoint, const char *path);

#endif
