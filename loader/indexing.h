/* Builds the index: has the task list the data that the brief names, and splits it. */
#ifndef LOADER_INDEXING_H
#define LOADER_INDEXING_H

#include "ipc/brief.h"

/* Fills the brief's index segment, unless an earlier loader has. Wrong data is STATUS_BAD_INPUT. */
Status indexing_run(const Brief *brief);

/* From 0 to below 1. The sample whose first file has this name is held out by any larger data.val_fraction.
 */
double indexing_lot(const char *name);

#endif
