/* predictions.csv: a row for each input, which starts with its path.
 *
 * Cells are quoted as RFC 4180 has it. Text that a spreadsheet would run as a formula gets a leading
 * apostrophe. The file appears only when it is complete. */
#ifndef TRAINER_OUTPUTS_TABLE_H
#define TRAINER_OUTPUTS_TABLE_H

#include "trainer/task.h"

/* Adds the cells after the path. `logits` are the sample's, or NULL for the header. */
typedef void TableColumns(Predictor *table, const Dataset *dataset, const float *logits);

/* With the next two, a task's predictor for a first output of [samples, classes]. */
Status table_open(const TaskContext *context, const char *folder, TableColumns *columns, Predictor **table);
Status table_predict(Predictor *table, const Inference *inference);
Status table_close(Predictor *table, bool abandon);

void table_add_text(Predictor *table, const char *text);
void table_add_score(Predictor *table, double score);

#endif
