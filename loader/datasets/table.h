/* A table of text cells, read from a CSV file as any editor or spreadsheet saves it. */
#ifndef LOADER_DATASETS_TABLE_H
#define LOADER_DATASETS_TABLE_H

#include "base/text.h"

enum { TABLE_MAX_BYTES = 2000 * 1000 * 1000, TABLE_MAX_COLUMNS = 100 * 1000 };

typedef struct {
    size_t offset; /* of its first cell; each cell ends with a NUL and the next follows */
    int width;     /* up to its last cell that is not empty */
    int line;      /* where it starts in the file, from 1 */
} TableRow;

/* Cells have no spaces around them, and rows with nothing in them are left out. */
typedef struct {
    Text cells;
    TableRow *rows;
    size_t row_count;
    int width; /* of the widest row */
} Table;

/* Finds the encoding and the separator by itself. Free the table even if this fails. */
Status table_read(const char *path, Table *table);
void table_free(Table *table);

/* Fills `cells`, which has room for the table's width; those that the row lacks are "". */
void table_unpack(const Table *table, size_t row, const char **cells);

#endif
