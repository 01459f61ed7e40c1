/* Writes predictions.csv. */
#include "trainer/outputs/table.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "trainer/outputs/outputs.h"

struct Predictor {
    const Dataset *dataset;
    TableColumns *columns;
    FileWriter file;
    Text rows; /* not yet written; each cell is followed by a comma */
};

/* Spreadsheets skip spaces before they look. */
static bool is_formula(const char *text)
{
    char first = text[strspn(text, " ")];
    return first && strchr("=+-@\t\r\n", first);
}

void table_add_text(Predictor *table, const char *text)
{
    /* Some locales split cells at semicolons or tabs, after which a formula could start. */
    const char *quote = strpbrk(text, ",\"\r\n;\t") ? "\"" : "";
    text_add(&table->rows, "%s%s", quote, is_formula(text) ? "'" : "");
    char *valid = text_valid(text);
    for (const char *next = valid; *next; next++) {
        if (*next == '"')
            text_add(&table->rows, "\"");
        text_add_bytes(&table->rows, next, 1);
    }
    free(valid);
    text_add(&table->rows, "%s,", quote);
}

void table_add_score(Predictor *table, double score)
{
    text_add(&table->rows, "%.7g,", score);
}

static void add_row(Predictor *table, const char *path, const float *logits)
{
    table_add_text(table, path);
    table->columns(table, table->dataset, logits);
    table->rows.data[table->rows.length - 1] = '\n';
}

static Status flush(Predictor *table)
{
    if (table->rows.length == 0)
        return STATUS_OK;
    TRY(file_append(&table->file, table->rows.data, table->rows.length));
    text_truncate(&table->rows, 0);
    return STATUS_OK;
}

Status table_open(const TaskContext *context, const char *folder, TableColumns *columns, Predictor **table)
{
    TRY(folder_make(folder));
    char *path = path_join(folder, "predictions.csv");
    FileWriter file;
    Status status = file_begin(path, &file);
    free(path);
    TRY(status);
    *table = memory_new(1, sizeof **table);
    **table = (Predictor){.dataset = context->dataset, .columns = columns, .file = file};
    add_row(*table, "path", NULL);
    return STATUS_OK;
}

Status table_predict(Predictor *table, const Inference *inference)
{
    const char *paths = batch_data(inference->batch, inference->payload, "path");
    for (int64_t row = 0; row < inference->batch->samples; row++)
        if (task_has_sample(inference, row))
            add_row(table, paths + row * PATH_MAX,
                    inference->outputs[0].data + row * table->dataset->class_count);
    return flush(table);
}

Status table_close(Predictor *table, bool abandon)
{
    Status status = file_finish(&table->file, abandon ? STATUS_INTERRUPTED : flush(table));
    text_free(&table->rows);
    free(table);
    return abandon ? STATUS_OK : status;
}
