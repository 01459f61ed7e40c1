/* Sums the cells, and picks the part of the matrix that is worth showing. */
#include "trainer/outputs/confusion.h"

#include <stdlib.h>

#include "base/memory.h"

enum { MOST_SHOWN = 24, MOST_LISTED = 12 };

void confusion_matrix_add(ConfusionMatrix *matrix, int truth, int prediction, int64_t amount)
{
    matrix->cells = memory_grow(matrix->cells, &matrix->capacity, matrix->count + 1, sizeof *matrix->cells);
    matrix->cells[matrix->count++] = (ConfusionCell){truth, prediction, amount};
}

void confusion_matrix_free(ConfusionMatrix *matrix)
{
    free(matrix->cells);
}

static int by_place(const void *left, const void *right)
{
    const ConfusionCell *a = left;
    const ConfusionCell *b = right;
    return a->truth != b->truth ? a->truth - b->truth : a->prediction - b->prediction;
}

static int mistakes_first(const void *left, const void *right)
{
    const ConfusionCell *a = left;
    const ConfusionCell *b = right;
    if ((a->truth == a->prediction) != (b->truth == b->prediction))
        return a->truth == a->prediction ? 1 : -1;
    return a->amount != b->amount ? (a->amount < b->amount ? 1 : -1) : by_place(a, b);
}

/* Leaves each place once, with the greatest mistakes first. */
static void sum_cells(ConfusionMatrix *matrix)
{
    qsort(matrix->cells, matrix->count, sizeof *matrix->cells, by_place);
    ConfusionCell *last = matrix->cells;
    for (const ConfusionCell *cell = last + 1; cell < matrix->cells + matrix->count; cell++) {
        if (by_place(cell, last) == 0)
            last->amount += cell->amount;
        else
            *++last = *cell;
    }
    matrix->count = (size_t)(last + 1 - matrix->cells);
    qsort(matrix->cells, matrix->count, sizeof *matrix->cells, mistakes_first);
}

/* Gives each class that is shown its place, counted from 1, and returns them in order. */
static json_t *choose_shown(const ConfusionMatrix *matrix, int *places)
{
    int chosen = 0;
    for (const ConfusionCell *cell = matrix->cells; cell < matrix->cells + matrix->count; cell++) {
        int added = !places[cell->truth] + (!places[cell->prediction] && cell->prediction != cell->truth);
        if (chosen + added <= MOST_SHOWN) {
            places[cell->truth] = places[cell->prediction] = 1;
            chosen += added;
        }
    }
    json_t *shown = json_array();
    for (int k = 0; k <= matrix->classes; k++) {
        if (places[k]) {
            json_array_append_new(shown, json_integer(k));
            places[k] = (int)json_array_size(shown);
        }
    }
    return shown;
}

static json_t *amounts_to_json(const int64_t *amounts, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer(amounts[i]));
    return list;
}

json_t *confusion_matrix_to_json(ConfusionMatrix *matrix, const char *counted)
{
    if (matrix->count == 0)
        return NULL;
    sum_cells(matrix);
    size_t classes = (size_t)matrix->classes + 1;
    int *places = memory_new(classes, sizeof *places);
    int64_t *totals = memory_new(classes, sizeof *totals);
    json_t *shown = choose_shown(matrix, places);
    json_t *commonest = json_array();
    int64_t amounts[MOST_SHOWN + 1][MOST_SHOWN + 1] = {0};
    for (const ConfusionCell *cell = matrix->cells; cell < matrix->cells + matrix->count; cell++) {
        totals[cell->truth] += cell->amount;
        amounts[places[cell->truth]][places[cell->prediction]] = cell->amount;
        if (cell->truth != cell->prediction && json_array_size(commonest) < MOST_LISTED)
            json_array_append_new(
                commonest, json_pack("[iiI]", cell->truth, cell->prediction, (json_int_t)cell->amount));
    }
    json_t *cells = json_array();
    for (size_t place = 1; place <= json_array_size(shown); place++)
        json_array_append_new(cells, amounts_to_json(&amounts[place][1], json_array_size(shown)));
    json_t *whole =
        json_pack("{ss so so so so}", "counted", counted, "totals", amounts_to_json(totals, classes), "shown",
                  shown, "cells", cells, "commonest", commonest);
    free(totals);
    free(places);
    return whole;
}
