/* Writing CSV files that people open in a spreadsheet.
 *
 * Cells are quoted as RFC 4180 has it. Text that a spreadsheet would run as a formula gets a leading
 * apostrophe. The file appears only when it is complete. */
#ifndef BASE_SPREADSHEET_H
#define BASE_SPREADSHEET_H

#include "base/file.h"
#include "base/text.h"

typedef struct {
    FileWriter file;
    Text rows;     /* not yet written; each cell is followed by a comma */
    Status status; /* of the writes so far */
} Spreadsheet;

Status spreadsheet_begin(const char *path, Spreadsheet *sheet);

void spreadsheet_text(Spreadsheet *sheet, const char *text);
void spreadsheet_number(Spreadsheet *sheet, double number);

/* After at least one cell. */
void spreadsheet_end_row(Spreadsheet *sheet);

/* As file_finish. */
Status spreadsheet_finish(Spreadsheet *sheet, Status status);

#endif
