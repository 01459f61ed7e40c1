/* Reads a text file that has one entry on each line. */
#ifndef LOADER_DATASETS_LINES_H
#define LOADER_DATASETS_LINES_H

#include "base/error.h"

enum { LINES_MAX_BYTES = 1000 * 1000 * 1000 };

/* `line` is not empty, has no white space around it, and may be overwritten. The file and line are added to
 * the message of a STATUS_BAD_INPUT. */
typedef Status LineVisit(void *context, char *line, int number);

Status lines_read(const char *path, LineVisit *visit, void *context);

#endif
