/* Quoting cells, and writing rows in bulk. */
#include "base/spreadsheet.h"

#include <stdlib.h>
#include <string.h>

enum { BULK_BYTES = 1 << 16 };

Status spreadsheet_begin(const char *path, Spreadsheet *sheet)
{
    *sheet = (Spreadsheet){0};
    return file_begin(path, &sheet->file);
}

/* Spreadsheets skip spaces before they look. */
static bool is_formula(const char *text)
{
    char first = text[strspn(text, " ")];
    return first && strchr("=+-@\t\r\n", first);
}

void spreadsheet_text(Spreadsheet *sheet, const char *text)
{
    /* Some locales split cells at semicolons or tabs, after which a formula could start. */
    const char *quote = strpbrk(text, ",\"\r\n;\t") ? "\"" : "";
    text_add(&sheet->rows, "%s%s", quote, is_formula(text) ? "'" : "");
    char *valid = text_valid(text);
    for (const char *next = valid; *next; next++) {
        if (*next == '"')
            text_add(&sheet->rows, "\"");
        text_add_bytes(&sheet->rows, next, 1);
    }
    free(valid);
    text_add(&sheet->rows, "%s,", quote);
}

void spreadsheet_number(Spreadsheet *sheet, double number)
{
    text_add(&sheet->rows, "%.7g,", number);
}

static Status flush(Spreadsheet *sheet)
{
    if (sheet->rows.length == 0)
        return sheet->status;
    if (sheet->status == STATUS_OK)
        sheet->status = file_append(&sheet->file, sheet->rows.data, sheet->rows.length);
    text_truncate(&sheet->rows, 0);
    return sheet->status;
}

void spreadsheet_end_row(Spreadsheet *sheet)
{
    sheet->rows.data[sheet->rows.length - 1] = '\n';
    if (sheet->rows.length >= BULK_BYTES)
        flush(sheet);
}

Status spreadsheet_finish(Spreadsheet *sheet, Status status)
{
    status = file_finish(&sheet->file, status == STATUS_OK ? flush(sheet) : status);
    text_free(&sheet->rows);
    return status;
}
