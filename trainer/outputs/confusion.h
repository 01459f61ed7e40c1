/* A confusion matrix that holds only the cells that are used, and so serves any number of classes. */
#ifndef TRAINER_OUTPUTS_CONFUSION_H
#define TRAINER_OUTPUTS_CONFUSION_H

#include <jansson.h>
#include <stdint.h>

typedef struct {
    int32_t truth;
    int32_t prediction;
    int64_t amount;
} ConfusionCell;

/* Set `classes` to begin. That number itself stands for no class, as for an object that was missed. */
typedef struct {
    int classes;
    ConfusionCell *cells; /* a place may be there several times */
    size_t count;
    size_t capacity;
} ConfusionMatrix;

void confusion_matrix_add(ConfusionMatrix *matrix, int truth, int prediction, int64_t amount);
void confusion_matrix_free(ConfusionMatrix *matrix);

/* NULL if it is empty. Otherwise:
 *
 *   counted    the name of what the amounts count
 *   totals     the sum of each true class's row
 *   shown      the numbers of the classes that are used, or if those are many, of the most confused
 *   cells      a row for each of those, with an amount for each of those
 *   commonest  [truth, prediction, amount] of the greatest cells off the diagonal */
json_t *confusion_matrix_to_json(ConfusionMatrix *matrix, const char *counted);

#endif
