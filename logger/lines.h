/* metrics.jsonl: one JSON object a row, holding its scalars. */
#ifndef LOGGER_LINES_H
#define LOGGER_LINES_H

#include "ipc/metrics.h"
#include "logger/appender.h"

/* Appends the row's line. A row without scalars has none. */
void lines_format(const MetricRow *row, Text *text);

/* Opens the run's file if need be, and removes a torn last line and the lines from `step` on. */
Status lines_rewind(Appender *file, const char *folder, int64_t step);

/* As appender_commit, but a failure leaves no part of a line behind. */
Status lines_commit(Appender *file);

#endif
