/* Reading what a run has written line by line: its metrics and its launcher's log.
 *
 * Memory does not grow with the files. A missing file has no lines, and a line that is none of ours is passed
 * over. */
#ifndef LAUNCH_STUDY_PAST_H
#define LAUNCH_STUDY_PAST_H

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

enum { PAST_MOST_LINE_BYTES = 1 << 16 };

/* Steps rise from row to row. `*strangers`, unless it is NULL, gets the number of other lines, but for a last
 * one that may still be being written. */
typedef void PastRowVisit(void *context, int64_t step, json_t *row);
Status past_read_rows(const char *folder, PastRowVisit *visit, void *context, int64_t *strangers);

/* A line without its time and its end. */
typedef void PastLineVisit(void *context, const char *line);
Status past_read_log(const char *folder, PastLineVisit *visit, void *context);

#endif
