/* predictions.csv: a row for each input, which starts with its path. */
#ifndef TRAINER_OUTPUTS_TABLE_H
#define TRAINER_OUTPUTS_TABLE_H

#include "base/spreadsheet.h"
#include "trainer/task.h"

/* Adds the cells after the path. `logits` are the sample's, or NULL for the header. */
typedef void TableColumns(Spreadsheet *sheet, const Dataset *dataset, const float *logits);

/* With the next two, a task's predictor for a first output of [samples, classes]. */
Status table_open(const TaskContext *context, const char *folder, TableColumns *columns, Predictor **table);
Status table_predict(Predictor *table, const Inference *inference);
Status table_close(Predictor *table, bool abandon);

#endif
