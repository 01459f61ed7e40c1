/* Runs a call that lies in host memory on a backend, and watches what else it touches.
 *
 * All operands and the scratch memory share one device block, with guard bytes around each. */
#ifndef TRAINER_SELFTEST_RIG_H
#define TRAINER_SELFTEST_RIG_H

#include "trainer/backend.h"

typedef struct {
    Backend *backend;
    const Call *call;
    Job job;
    Recording *recording;
    size_t offsets[CALL_MAX_OPERANDS];
    size_t scratch_offset;
    size_t bytes;
    unsigned char *device;
    unsigned char *before; /* the block as it was sent */
    unsigned char *after;  /* as it came back */
    unsigned char *first;  /* as it came back from the first run */
    int runs;
} Rig;

/* `home` is as in Trial and `method` as in Job; either may be NULL. The rig must be closed also after a
 * failure. */
Status rig_open(Rig *rig, Backend *backend, const Call *call, const int *home, const char *method);
void rig_close(Rig *rig);

/* Sends the operands and runs the call, or its recording if there is one. Fails if anything but outputs and
 * scratch has changed, or if the outputs differ from the first run's. */
Status rig_run(Rig *rig);
Status rig_record(Rig *rig);

/* Copies the outputs into the call's own operands. */
void rig_collect(const Rig *rig);

#endif
