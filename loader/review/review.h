/* A look at the data as a whole, for files that read without a fault and do not mean what we take them to.
 *
 * It changes no sample. A doubt draws a notice, with a count, one file and the key that settles it. Training
 * data that leaves nothing to learn is STATUS_BAD_INPUT. Files that cannot be used are passed over: they are
 * bad samples. The outcome does not depend on the threads. */
#ifndef LOADER_REVIEW_REVIEW_H
#define LOADER_REVIEW_REVIEW_H

#include "loader/source.h"

/* Opens a few files of each split, and a bounded number more before it refuses. */
Status review_sample(Source *source);

Status review_everything(Source *source);

#endif
