/* The records of TensorBoard's event files: protocol buffers, each framed by its length and checksums. */
#ifndef LOGGER_RECORD_H
#define LOGGER_RECORD_H

#include <stdio.h>

#include "base/text.h"
#include "ipc/metrics.h"

/* Each appends one record to `file`. */
void record_version(Text *file, double time);
void record_start(Text *file, double time, int64_t step);
void record_row(Text *file, const MetricRow *row);
void record_settings(Text *file, double time, int64_t step, const char *toml);

typedef enum { RECORD_OTHER, RECORD_ROW, RECORD_SETTINGS } RecordKind;

typedef struct {
    RecordKind kind;
    int64_t step;
    uint64_t bytes; /* with the frame */
} RecordHead;

/* Identifies the record, written by the functions above, at `offset` of a file of `file_bytes`. False if no
 * whole one is there. */
bool record_peek(FILE *file, uint64_t offset, uint64_t file_bytes, RecordHead *head);

/* Whether that record, of RECORD_SETTINGS, shows exactly this text. */
bool record_shows_settings(FILE *file, uint64_t offset, const RecordHead *head, const char *toml);

#endif
