/* Retries, substitutes, and the tensors that every task has. */
#include "loader/row.h"

#include <stdlib.h>

#include "base/clock.h"
#include "loader/task.h"

enum { RETRIES = 5 };

#define FIRST_PAUSE_SECONDS 0.1 /* each later one is twice as long */

void *row_part(Row row, const char *name, int part, int parts)
{
    const BatchTensor *tensor = batch_find(row.batch, name);
    if (!tensor)
        return NULL;
    int64_t count = shape_count(tensor->shape) / tensor->shape.dims[0] / parts;
    int64_t first = (row.number * parts + part) * count;
    return (char *)row.payload + tensor->offset + (size_t)first * dtype_bytes(tensor->type);
}

void *row_data(Row row, const char *name)
{
    return row_part(row, name, 0, 1);
}

Image row_image(Row row)
{
    const Shape *shape = &batch_find(row.batch, "image")->shape;
    const int64_t *sides = shape->dims + shape->rank - 3;
    return image_dense(row_data(row, "image"), (Extent){.width = (int)sides[1], .height = (int)sides[0]});
}

Status row_load(Fetcher *fetcher, const Draw *draw, Row row)
{
    const Source *source = fetcher->source;
    const IndexSample *sample = draw_sample(&source->index, draw);
    int retries = source->brief->mode == MODE_CHECK ? 0 : RETRIES;
    Status status = source->task->load(fetcher, draw, sample, row);
    for (int retry = 0; status == STATUS_FAILED && retry < retries; retry++) {
        fetcher->on_disk = true;
        clock_sleep(FIRST_PAUSE_SECONDS * (1 << retry));
        fetcher->on_disk = false;
        status = source->task->load(fetcher, draw, sample, row);
    }
    return status;
}

/* STATUS_OK if the run can go on without the sample. */
static Status note_failure(Fetcher *fetcher, const Draw *draw, Status status)
{
    char *path = index_path(&fetcher->source->index, fetcher->file);
    if (status == STATUS_DAMAGED)
        status = bad_samples_add(&fetcher->source->bad, draw->split, draw->sample, path, error_message());
    else
        error_set("%s: %s", path, error_message());
    free(path);
    return status;
}

static void describe_row(const Source *source, const Draw *draw, Row row, bool left_out)
{
    *(int64_t *)row_data(row, "sample") = left_out ? -1 : draw->sample;
    uint64_t *key = row_data(row, "key");
    if (key)
        *key = draw_key(source->settings, draw, RANDOM_NETWORK);
    char *path_out = row_data(row, "path");
    if (path_out) {
        char *path = index_path(&source->index, draw_sample(&source->index, draw)->first_file);
        snprintf(path_out, PATH_MAX, "%s", path);
        free(path);
    }
}

Status row_fill(Fetcher *fetcher, const Sampler *sampler, Draw draw, Row row, bool *bad)
{
    Status status = row_load(fetcher, &draw, row);
    *bad = status != STATUS_OK;
    /* This ends: either a draw is good, or so many are bad that the run stops. */
    for (int attempt = 0; status != STATUS_OK; attempt++) {
        TRY(note_failure(fetcher, &draw, status));
        if (draw.split == SPLIT_VAL) {
            fetcher->source->task->leave_out(fetcher->source, row);
            break;
        }
        draw.sample = sampler_substitute(sampler, &draw, attempt);
        status = row_load(fetcher, &draw, row);
    }
    describe_row(fetcher->source, &draw, row, status != STATUS_OK);
    return STATUS_OK;
}
