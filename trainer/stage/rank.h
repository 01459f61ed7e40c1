/* One trainer process's equipment, in every mode: its device, its learner, and its place among the ranks. */
#ifndef TRAINER_STAGE_RANK_H
#define TRAINER_STAGE_RANK_H

#include "trainer/learner.h"
#include "trainer/stage/host.h"

struct Rank {
    const Brief *brief;
    const Settings *settings;
    const Task *task;
    TaskContext context;
    int local; /* this rank's number on its node */

    Host host;
    Backend *backend;
    Gate *gate; /* NULL on a CPU */
    int threads;
    DType precision;
    bool cuda_ipc; /* the loader is offered device slots */
    Learner *learner;
    bool out_of_patience; /* validate.patience has ended the run at the state that was restored */

    void *exchange; /* device memory for exchange_gather */
    size_t exchange_bytes;
};

/* Opens the device, and declares and plans the network, which gets no memory yet. Close it even if this
 * fails. */
Status rank_open(Rank *rank, const Brief *brief);
void rank_close(Rank *rank);

/* Describes this rank to the supervisor, waits for the start and connects to the other ranks. */
Status rank_start(Rank *rank);

#endif
