/* One pass of inference over the validation samples, each seen once, by one rank. */
#ifndef TRAINER_STAGE_EVALUATION_H
#define TRAINER_STAGE_EVALUATION_H

#include "trainer/stage/feed.h"

typedef struct {
    Rank *rank;
    Feed *feed;

    /* If set, this gets every batch, and no records are kept. */
    Predictor *predictor;
    /* If set, this gets every batch too. There must be only one rank. */
    Assessment *assessment;
    /* If set, this is called before each batch. One rank asking to stop makes all abandon the pass. */
    Status (*attend)(void *context, bool *stop);
    void *context;

    /* What the pass found, over all ranks. */
    Records records; /* complete on rank 0 only; every rank frees `data` */
    int64_t left_out;
    bool abandoned; /* the feed is then in mid-pass, and of no further use */
} Evaluation;

/* All ranks call it together, with no step queued. It changes no training state. */
Status evaluation_run(Evaluation *evaluation);

#endif
