/* Rank 0's metrics: gathering a step's row and handing it to the logger. */
#ifndef TRAINER_STAGE_JOURNAL_H
#define TRAINER_STAGE_JOURNAL_H

#include "trainer/stage/progress.h"
#include "trainer/stage/rank.h"

/* Where the time went since the last logged step, in seconds. Validation is left out. */
typedef struct {
    int64_t steps;
    double total;
    double forward;
    double backward;
    double data_wait;
    double snapshot; /* the stall of the latest one */
} Timings;

typedef struct {
    const Rank *rank;
    MetricRing ring;
    MetricRow row;   /* what the next journal_publish will send */
    bool has_waited; /* for the logger, and said so */
} Journal;

/* Tells the logger that all rows from `first_step` on will be written anew. Close it even if this fails. */
Status journal_open(Journal *journal, const Rank *rank, int64_t first_step);
void journal_close(Journal *journal);

/* Adds the means of the task's meters and of the gradient norm as GROUP/NAME. */
void journal_add_means(MetricRow *row, const Rank *rank, const char *group, const Sums *sums);

/* Adds the train/, data/ and perf/ scalars. */
void journal_add_training(Journal *journal, const Progress *progress, double rate, const Timings *timings);

/* Adds a histogram of each of the model's tensors. No step may be queued. */
Status journal_add_histograms(Journal *journal);

/* The scalars or the details of a row as an object, with null for what is not finite. */
json_t *journal_to_json(const MetricRow *row, MetricKind kind);

/* Whether the logger leaves room for more steps. If not, it first waits a moment. */
bool journal_await_room(Journal *journal);

/* Sends the row, waiting only if the ring is full, and starts a new one. */
Status journal_publish(Journal *journal, int64_t step, int64_t epoch);

#endif
