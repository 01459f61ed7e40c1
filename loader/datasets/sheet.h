/* A table understood as a list of images: which row is the header, which column names the images, and which
 * columns may hold labels. */
#ifndef LOADER_DATASETS_SHEET_H
#define LOADER_DATASETS_SHEET_H

#include "loader/datasets/finder.h"
#include "loader/datasets/table.h"

typedef struct {
    const char *path;
    Table table;
    const char **header; /* all "" if there is none */
    int header_line;     /* or the first row's */
    int *columns;        /* those that may hold labels, from left to right */
    int column_count;
    int label_column; /* the one of them that is headed "label", "tags" or the like; or -1 */

    size_t first_row;
    size_t count;       /* of rows from there on */
    Mention *mentions;  /* for each of those */
    const char **cells; /* of the row that sheet_next went to */
    const Mention *mention;
} Sheet;

/* Reads the file and finds its images. Close the sheet even if this fails. */
Status sheet_open(Catalog *catalog, const char *path, Sheet *sheet);
void sheet_close(Sheet *sheet);

/* Goes through the rows whose image was found:
 *
 *     for (sheet_rewind(sheet); sheet_next(sheet);)
 */
void sheet_rewind(Sheet *sheet);
bool sheet_next(Sheet *sheet);

/* Puts the file and the current row's line before the latest error message. */
Status sheet_fail_here(const Sheet *sheet);

typedef enum { FLAG_OTHER, FLAG_BLANK, FLAG_NO, FLAG_YES, FLAG_MINUS_ONE, FLAG_KINDS } Flag;

/* A cell of a 0/1 column, however it is spelt. */
Flag sheet_flag(const char *cell);

#endif
