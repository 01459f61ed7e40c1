/* Writes embeddings.npy and files.txt. They appear only when they are complete. */
#include "tasks/contrast/trainer/embeddings.h"

#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/npy.h"
#include "base/path.h"
#include "ipc/stage/notice.h"
#include "trainer/outputs/outputs.h"

#define ROUNDING 1e-6F /* in an element of a vector of length 1 */

struct Predictor {
    FileWriter array;
    FileWriter names;
    int64_t rows;
    int64_t columns;
    float *first; /* row */
    bool varies;
};

bool embeddings_are_alike(const float *a, const float *b, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (fabsf(a[i] - b[i]) > ROUNDING)
            return false;
    return true;
}

void embeddings_report_collapse(int64_t clouds)
{
    stage_notice(
        "all %s clouds have the same embedding, which tells none from another; if the clouds differ, check "
        "data.unit, or train again with a lower optimizer.lr",
        text_count(clouds).text);
}

static Status begin(const char *folder, const char *name, FileWriter *writer)
{
    char *path = path_join(folder, name);
    Status status = file_begin(path, writer);
    free(path);
    return status;
}

Status embeddings_open(const TaskContext *context, const char *folder, Predictor **predictor)
{
    (void)context;
    Predictor opened = {0};
    TRY(folder_make(folder));
    TRY(begin(folder, "embeddings.npy", &opened.array));
    Status status = file_append(&opened.array, (char[NPY_HEADER_BYTES]){0}, NPY_HEADER_BYTES);
    if (status == STATUS_OK)
        status = begin(folder, "files.txt", &opened.names);
    if (status != STATUS_OK)
        return file_finish(&opened.array, status);
    *predictor = memory_new(1, sizeof opened);
    **predictor = opened;
    return STATUS_OK;
}

/* A name with a line break in it must still take one line. */
static Status append_name(Predictor *predictor, const char *path)
{
    char *line = strpbrk(path, "\r\n") ? text_printable(path) : text_valid(path);
    size_t length = strlen(line);
    line[length] = '\n';
    Status status = file_append(&predictor->names, line, length + 1);
    free(line);
    return status;
}

Status embeddings_predict(Predictor *predictor, const Inference *inference)
{
    const char *paths = batch_data(inference->batch, inference->payload, "path");
    int64_t columns = predictor->columns = inference->outputs[OUTPUT_FEATURES].shape.dims[1];
    for (int64_t row = 0; row < inference->batch->samples; row++) {
        if (!task_has_sample(inference, row))
            continue;
        const float *features = inference->outputs[OUTPUT_FEATURES].data + row * columns;
        size_t bytes = (size_t)columns * sizeof(float);
        if (!predictor->first)
            predictor->first = memcpy(memory_new(bytes, 1), features, bytes);
        predictor->varies |= !embeddings_are_alike(predictor->first, features, columns);
        TRY(file_append(&predictor->array, features, bytes));
        TRY(append_name(predictor, paths + row * PATH_MAX));
        predictor->rows++;
    }
    return STATUS_OK;
}

Status embeddings_close(Predictor *predictor, bool abandon)
{
    FileWriter *array = &predictor->array;
    char header[NPY_HEADER_BYTES];
    npy_header(predictor->rows, predictor->columns, header);
    Status status = abandon ? STATUS_INTERRUPTED
                            : file_write_at(array->descriptor, header, sizeof header, 0, array->path);
    status = file_finish(&predictor->names, file_finish(array, status));
    if (status == STATUS_OK && predictor->rows > 1 && !predictor->varies)
        embeddings_report_collapse(predictor->rows);
    free(predictor->first);
    free(predictor);
    return abandon ? STATUS_OK : status;
}
