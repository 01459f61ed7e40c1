/* A rank in training: what loop.c works with. */
#ifndef TRAINER_STAGE_TRAINING_H
#define TRAINER_STAGE_TRAINING_H

#include "trainer/stage/feed.h"
#include "trainer/stage/journal.h"
#include "trainer/stage/saver.h"
#include "trainer/stage/schedule.h"

/* What the supervisor has asked of rank 0, and it has not yet done. */
typedef struct {
    bool halt;
    bool checkpoint; /* with the halt */
    char *settings;  /* for that checkpoint; may be NULL */
    json_t *tickets; /* of saves */
} Orders;

typedef struct {
    Rank *rank;
    bool leads; /* rank 0, which alone logs, saves and takes orders */
    Schedule schedule;
    const char *best_tag;
    Progress progress;
    int64_t queued_step;   /* at most `lag` ahead of progress.step between steps */
    int64_t lag;           /* how many steps the host may run ahead of the device */
    int64_t last_step;     /* where this process stops; the same on all ranks */
    int64_t snapshot_step; /* where a rollback would go */
    bool unsaved;          /* the state differs from the checkpoint that it came from */
    bool just_closed;      /* and no snapshot has been offered that step's duties yet */

    Feed feeds[SPLIT_COUNT];
    Journal journal;
    Saver saver;
    Orders orders;
    Timings timings;
    double last_retired; /* when, moved on by the time spent validating since */
} Training;

/* Restores the state and makes everything ready for the next step. Close it even if this fails. */
Status training_open(Training *training, Rank *rank);
void training_close(Training *training);

/* Reads the supervisor's messages into `orders`. An orphan is ordered to halt with a checkpoint. */
void training_take_orders(Training *training);

/* Adds a retired step to the timings. */
void training_count_time(Training *training, const StepReport *report);

/* Whether the run goes on from a step that is not closed, and whose row had a picture of its samples. No
 * snapshot holds that, so the feed is opened at this step and not the next. */
bool training_owes_samples(const Training *training);

/* Logs what is due at the step that has just been closed. If it is `judged`, it may become the best. */
Status training_log(Training *training, bool judged);

/* On all ranks, after a step that was judged: makes it the last if validate.patience has run out. */
Status training_weigh_patience(Training *training);

/* Whether a snapshot is wanted after `step`, for any reason but a best score. */
bool training_wants_snapshot(const Training *training, int64_t step);

/* Takes the snapshot that is due, if no step is queued and a slot is free, or publishes an earlier one. */
Status training_snapshot(Training *training);

/* With no step queued: takes the last snapshot, waiting for a slot if need be, and says why it ends. */
Status training_end(Training *training);

#endif
