/* A look at the data as a whole, for files that read without a fault and do not mean what we take them to.
 *
 * It changes no sample. A doubt draws a notice, with a count, one file and the key that settles it. Training
 * data that leaves nothing to learn is STATUS_BAD_INPUT. Files that cannot be used are passed over: they are
 * bad samples. The outcome does not depend on the threads. */
#ifndef LOADER_REVIEW_REVIEW_H
#define LOADER_REVIEW_REVIEW_H

#include "base/text.h"
#include "loader/review/duplicates.h"

/* Opens a few files of each split, and a bounded number more before it refuses. The first doubt about the
 * training data is added to `doubt`, unless that is NULL. */
Status review_sample(Source *source, Text *doubt);

/* What a review of everything gathers besides. */
typedef struct {
    int64_t *class_counts; /* gains the training samples in whose files a class has been found */
    Prints prints;
} Harvest;

Status review_everything(Source *source, Harvest *harvest);

#endif
