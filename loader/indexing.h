/* Builds the index: has the task list the data that the brief names, and splits it. */
#ifndef LOADER_INDEXING_H
#define LOADER_INDEXING_H

#include "ipc/brief.h"

/* Fills the brief's index segment, unless an earlier loader has. Wrong data is STATUS_BAD_INPUT. */
Status indexing_run(const Brief *brief);

#endif
