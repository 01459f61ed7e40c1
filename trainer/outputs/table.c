/* Writes predictions.csv. */
#include "trainer/outputs/table.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "trainer/outputs/outputs.h"

struct Predictor {
    const Dataset *dataset;
    TableColumns *columns;
    Spreadsheet sheet;
};

static void add_row(Predictor *table, const char *path, const float *logits)
{
    spreadsheet_text(&table->sheet, path);
    table->columns(&table->sheet, table->dataset, logits);
    spreadsheet_end_row(&table->sheet);
}

Status table_open(const TaskContext *context, const char *folder, TableColumns *columns, Predictor **table)
{
    TRY(folder_make(folder));
    char *path = path_join(folder, "predictions.csv");
    Spreadsheet sheet;
    Status status = spreadsheet_begin(path, &sheet);
    free(path);
    TRY(status);
    *table = memory_new(1, sizeof **table);
    **table = (Predictor){context->dataset, columns, sheet};
    add_row(*table, "path", NULL);
    return STATUS_OK;
}

Status table_predict(Predictor *table, const Inference *inference)
{
    for (int64_t row = 0; row < inference->batch->samples; row++)
        if (task_has_sample(inference, row))
            add_row(table, task_path(inference, row),
                    inference->outputs[0].data + row * table->dataset->class_count);
    return table->sheet.status;
}

Status table_close(Predictor *table, bool abandon)
{
    Status status = spreadsheet_finish(&table->sheet, abandon ? STATUS_INTERRUPTED : STATUS_OK);
    free(table);
    return abandon ? STATUS_OK : status;
}
