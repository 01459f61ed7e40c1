/* The classes of a data set, and what stands for each in its masks, as a file or the settings state them. */
#ifndef TASKS_SEMANTIC_LOADER_CLASS_TABLE_H
#define TASKS_SEMANTIC_LOADER_CLASS_TABLE_H

#include "base/mask_label.h"
#include "loader/datasets/names.h"
#include "tasks/semantic/pixels.h"

/* All zero is empty. */
typedef struct {
    Names names;
    MaskLabel labels[PIXEL_MOST_CLASSES];
    enum {
        TABLE_OF_NAMES,
        TABLE_OF_VALUES,
        TABLE_OF_COLOURS
    } kind; /* the first: each label is the class's number */
} ClassTable;

/* A name or a label that is there already is an error, to whose message the caller adds the place. */
Status class_table_add(ClassTable *table, const char *name, MaskLabel label);

/* Adds a class whose label is its number. */
Status class_table_add_name(ClassTable *table, const char *name);

/* The class that has the label, or -1. */
int class_table_find(const ClassTable *table, MaskLabel label);

/* A CSV file with a heading, or a text file whose lines are all of one of these forms:
 *
 *   road        7 road        128 64 128 road        road:128,64,128::
 *
 * Free the table even if this fails. */
Status class_table_read(const char *path, ClassTable *table);
void class_table_free(ClassTable *table);

#endif
