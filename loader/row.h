/* One row of a batch, and filling it whatever state the sample's files are in. */
#ifndef LOADER_ROW_H
#define LOADER_ROW_H

#include "loader/fetcher.h"
#include "loader/sampler.h"

typedef struct {
    const Batch *batch;
    void *payload;
    int64_t number;
} Row;

/* The row's part of a tensor whose first axis counts samples; NULL if the batch has no such tensor. */
void *row_data(Row row, const char *name);

/* One of `parts` equal pieces of that. */
void *row_part(Row row, const char *name, int part, int parts);

/* The row's part of the tensor "image"; of a clip, its first frame. */
Image row_image(Row row);

/* Loads the sample as it is. A failure of the system is tried again for a few seconds. */
Status row_load(Fetcher *fetcher, const Draw *draw, Row row);

/* Loads the sample, or if it is bad (`*bad`) a substitute in training and a blank in validation. A failure
 * ends the run. */
Status row_fill(Fetcher *fetcher, const Sampler *sampler, Draw draw, Row row, bool *bad);

#endif
