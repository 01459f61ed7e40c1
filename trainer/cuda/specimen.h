/* A call with made-up operands on the device, and a second set of outputs to compare two methods by. */
#ifndef TRAINER_CUDA_SPECIMEN_H
#define TRAINER_CUDA_SPECIMEN_H

#include "trainer/cuda/kernels.h"

typedef struct {
    Backend *backend;
    Call expected; /* these two share their inputs */
    Call actual;
    void *scratch;
    size_t scratch_bytes;
    void *memory;
    bool exact; /* the inputs fill every bit, so that any other order of a sum shows, and no difference passes
                 */
    Deviation *on_device; /* for each operand */
    Deviation deviations[CALL_MAX_OPERANDS];
} Specimen;

/* Fails if there is no room. It must be freed in any case. */
Status specimen_create(Backend *backend, const Call *call, size_t scratch_bytes, Specimen *specimen);
void specimen_free(Specimen *specimen);

/* These three only queue their work. The first draws the inputs, and readies the expected outputs; the second
 * readies the actual outputs and the scratch; the third measures how far the two sets differ. */
Status specimen_fill(Specimen *specimen);
Status specimen_reset(Specimen *specimen);
Status specimen_compare(Specimen *specimen);

/* Once the comparison is done: fails if they differ by more than rounding. */
Status specimen_judge(const Specimen *specimen);

#endif
