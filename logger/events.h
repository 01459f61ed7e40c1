/* A run's TensorBoard event files.
 *
 * TensorBoard has two readers. The Python one forgets the steps from a START event on, but the Rust one only
 * forgets a point when its tag is logged again at that step or before. So a rewind does two things: it opens
 * a new file with START, for readers that are watching, and cuts the void rows out of the older files, for
 * all that come later. A file that was cut, or that another process wrote, is never added to. */
#ifndef LOGGER_EVENTS_H
#define LOGGER_EVENTS_H

#include "ipc/metrics.h"
#include "logger/appender.h"

/* Set the first two fields and zero the rest. A rewind comes before the first row. */
typedef struct {
    const char *folder;
    const char *settings; /* TOML, shown once for each change */

    Appender file;
    int64_t newest_time; /* in the name of any event file */
    bool begun;          /* the current file's first records are written or pending */
    bool rewinding;      /* a rewind has begun its file, which another try must not do again */
    bool ever_shown;     /* some settings are in the files */
    bool shown;          /* these are the latest there */
} Events;

/* Voids the rows from `step` on. Nothing may be pending. May be repeated after a failure. */
Status events_rewind(Events *events, int64_t step);

void events_add(Events *events, const MetricRow *row);

/* Makes the added rows durable. May be repeated after a failure. */
Status events_commit(Events *events);

void events_close(Events *events);

#endif
