/* CSV through libcsv, which is fed a line at a time so that each row knows its line. */
#include "loader/datasets/table.h"

#include <csv.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/encoding.h"
#include "base/memory.h"

enum { TRIAL_ROWS = 100 }; /* that the separator is judged by */

typedef struct {
    Table *table;
    size_t row_capacity;
    TableRow row; /* being read */
    int row_cells;
    bool in_row;
} Parse;

static void on_cell(void *data, size_t bytes, void *context)
{
    Parse *parse = context;
    const char *text = data ? data : "";
    for (; bytes > 0 && isblank((unsigned char)text[0]); bytes--)
        text++;
    while (bytes > 0 && isblank((unsigned char)text[bytes - 1]))
        bytes--;
    text_add_bytes(&parse->table->cells, text, bytes);
    text_add_bytes(&parse->table->cells, "", 1);
    parse->row_cells++;
    if (bytes > 0)
        parse->row.width = parse->row_cells;
}

static void on_row_end(int terminator, void *context)
{
    (void)terminator;
    Parse *parse = context;
    Table *table = parse->table;
    if (parse->row.width > 0) {
        table->rows = memory_grow(table->rows, &parse->row_capacity, table->row_count + 1, sizeof(TableRow));
        table->rows[table->row_count++] = parse->row;
        table->width = MAX(table->width, parse->row.width);
    }
    parse->row = (TableRow){.offset = table->cells.length};
    parse->row_cells = 0;
    parse->in_row = false;
}

/* With its end, which may be LF, CR or both. */
static size_t line_bytes(const char *text)
{
    size_t bytes = strcspn(text, "\r\n");
    return bytes + (text[bytes] != '\0') + (text[bytes] == '\r' && text[bytes + 1] == '\n');
}

/* Returns the line of a quote that is never closed, or 0. */
static int parse_rows(const char *text, char separator, size_t most_rows, Table *table)
{
    struct csv_parser parser;
    csv_init(&parser, CSV_REPALL_NL);
    csv_set_delim(&parser, (unsigned char)separator);
    csv_set_blk_size(&parser, BUFSIZ);
    *table = (Table){0};
    Parse parse = {.table = table};
    for (int line = 1; *text && table->row_count < most_rows; line++) {
        if (!parse.in_row)
            parse.row.line = line;
        parse.in_row = true;
        size_t bytes = line_bytes(text);
        csv_parse(&parser, text, bytes, on_cell, on_row_end, &parse);
        text += bytes;
    }
    csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI); /* a quote within a cell has been let pass */
    int open_quote = csv_fini(&parser, on_cell, on_row_end, &parse) != 0 ? parse.row.line : 0;
    csv_free(&parser);
    return open_quote;
}

/* The separator is the one that splits the most rows. Of two that do, it is the one that comes first, since
 * the other is then likely to lie within a list of tags or a number. Spaces are the last resort. */
static char choose_separator(const char *text)
{
    char best = ' ';
    size_t best_rows = 0;
    size_t best_reach = 0;
    for (const char *separator = ",;\t|"; *separator; separator++) {
        Table trial;
        parse_rows(text, *separator, TRIAL_ROWS, &trial);
        size_t rows = 0;
        size_t reach = 0;
        for (size_t i = 0; i < trial.row_count; i++) {
            const char *first = trial.cells.data + trial.rows[i].offset;
            size_t end = i + 1 < trial.row_count ? trial.rows[i + 1].offset : trial.cells.length;
            rows += trial.rows[i].offset + strlen(first) + 1 < end;
            reach += strlen(first);
        }
        table_free(&trial);
        if (rows > best_rows || (rows > 0 && rows == best_rows && reach < best_reach)) {
            best = *separator;
            best_rows = rows;
            best_reach = reach;
        }
    }
    return best;
}

static void replace_no_break_spaces(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        bool no_break = in[0] == '\xc2' && in[1] == '\xa0';
        *out++ = no_break ? ' ' : *in;
        in += no_break;
    }
    *out = '\0';
}

static Status parse_text(const char *path, char *text, size_t bytes, Table *table)
{
    if (strlen(text) != bytes)
        return FAIL(STATUS_BAD_INPUT, "%s is not text; if it is a spreadsheet, save it as CSV", path);
    /* Excel's first line, "sep=;", and the end-of-file mark of DOS. */
    if (strncasecmp(text, "sep=", 4) == 0)
        memset(text, ' ', strcspn(text, "\r\n"));
    if (bytes > 0 && text[bytes - 1] == '\x1a')
        text[bytes - 1] = '\0';

    replace_no_break_spaces(text);

    int open_quote = parse_rows(text, choose_separator(text), SIZE_MAX, table);
    if (open_quote > 0)
        return FAIL(STATUS_BAD_INPUT, "%s:%d: a quote is never closed; close or remove it", path, open_quote);
    if (table->width > TABLE_MAX_COLUMNS)
        return FAIL(STATUS_BAD_INPUT, "%s is over the limit of %d columns; use one column of tags", path,
                    TABLE_MAX_COLUMNS);
    return STATUS_OK;
}

Status table_read(const char *path, Table *table)
{
    char *text = NULL;
    size_t bytes = 0;
    *table = (Table){0};
    TRY(encoding_read(path, TABLE_MAX_BYTES, &text, &bytes));
    Status status = parse_text(path, text, bytes, table);
    free(text);
    return status;
}

void table_free(Table *table)
{
    text_free(&table->cells);
    free(table->rows);
}

void table_unpack(const Table *table, size_t row, const char **cells)
{
    const char *cell = table->cells.data + table->rows[row].offset;
    int column = 0;
    for (; column < table->rows[row].width; column++, cell += strlen(cell) + 1)
        cells[column] = cell;
    for (; column < table->width; column++)
        cells[column] = "";
}
