/* A comparison on standard output. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/setting_json.h"
#include "ipc/control.h"
#include "launch/commands/output.h"
#include "launch/study/comparison.h"

enum { COLUMN_RUN, COLUMN_BEST, COLUMN_AT, COLUMN_STATE, FIXED_COLUMNS, GAP = 2 };

/* Of printable cells. The first row is the header. */
typedef struct {
    char **cells;
    size_t rows;
    size_t columns;
    size_t *widths;
} Table;

static const char *key_at(const Comparison *comparison, size_t index)
{
    return json_string_value(json_array_get(comparison->keys, index));
}

/* Takes `text` over. */
static void put(Table *table, size_t row, size_t column, char *text)
{
    char *cell = table->cells[row * table->columns + column] = text_printable(text);
    table->widths[column] = MAX(table->widths[column], text_width(cell));
    free(text);
}

static char *best_cell(const Best *best, bool with_tag)
{
    if (!best->step)
        return string_copy("-");
    return string_format("%s%s%s", text_score(best->score).text, with_tag ? " " : "",
                         with_tag ? best->tag : "");
}

static void put_run(Table *table, size_t row, const Comparison *comparison)
{
    const Summary *run = comparison->ranked[row - 1];
    put(table, row, COLUMN_RUN, string_copy(run->name));
    put(table, row, COLUMN_BEST, best_cell(&run->best, !comparison_tag(comparison)));
    put(table, row, COLUMN_AT, string_copy(run->best.step ? text_count(run->best.step).text : "-"));
    put(table, row, COLUMN_STATE,
        summary_is(run, "finished") ? string_copy(run->state)
                                    : string_format("%s at %s", run->state, text_count(run->step).text));
    for (size_t column = FIXED_COLUMNS; column < table->columns; column++) {
        const json_t *value = json_object_get(run->settings, key_at(comparison, column - FIXED_COLUMNS));
        put(table, row, column, value ? setting_json_text(value) : string_copy("-"));
    }
}

static Table table_of(const Comparison *comparison)
{
    Table table = {.rows = comparison->count + 1,
                   .columns = FIXED_COLUMNS + json_array_size(comparison->keys)};
    table.cells = memory_new(table.rows * table.columns, sizeof(char *));
    table.widths = memory_new(table.columns, sizeof(size_t));
    const char *tag = comparison_tag(comparison);
    const char *headings[FIXED_COLUMNS] = {"run", tag ? tag : "best", "at step", "state"};
    for (size_t column = 0; column < table.columns; column++)
        put(&table, 0, column,
            string_copy(column < FIXED_COLUMNS ? headings[column]
                                               : key_at(comparison, column - FIXED_COLUMNS)));
    for (size_t row = 1; row < table.rows; row++)
        put_run(&table, row, comparison);
    return table;
}

/* The columns from `shown` on go below the row, each with its key. */
static void print_row(const Table *table, size_t row, size_t shown)
{
    char *const *cells = table->cells + row * table->columns;
    for (size_t column = 0; column + 1 < shown; column++)
        printf("%s%*s", cells[column], (int)(table->widths[column] - text_width(cells[column])) + GAP, "");
    puts(cells[shown - 1]);
    Paragraph rest = {.indent = "    "};
    for (size_t column = shown; column < table->columns && row > 0; column++)
        paragraph_add(&rest, "%s=%s", table->cells[column], cells[column]);
    paragraph_end(&rest);
}

static void print_table(const Comparison *comparison)
{
    Table table = table_of(comparison);
    size_t width = 0;
    for (size_t column = 0; column < table.columns; column++)
        width += table.widths[column] + (column ? GAP : 0);
    for (size_t row = 0; row < table.rows; row++)
        print_row(&table, row, width <= output_columns() ? table.columns : FIXED_COLUMNS);
    for (size_t i = 0; i < table.rows * table.columns; i++)
        free(table.cells[i]);
    free(table.cells);
    free(table.widths);
}

static json_t *run_to_json(const Comparison *comparison, const Summary *run)
{
    json_t *settings = json_object();
    for (size_t i = 0; i < json_array_size(comparison->keys); i++) {
        json_t *value = json_object_get(run->settings, key_at(comparison, i));
        json_object_set(settings, key_at(comparison, i), value ? value : json_null());
    }
    json_t *row = json_pack("{so}", "run", control_string(run->name));
    best_add_to_json(&run->best, row);
    json_object_update_new(row, json_pack("{so sI so}", "state", control_string(run->state), "step",
                                          (json_int_t)run->step, "settings", settings));
    return row;
}

void comparison_print(const Comparison *comparison, bool as_json)
{
    if (!as_json) {
        print_table(comparison);
        return;
    }
    json_t *rows = json_array();
    for (size_t i = 0; i < comparison->count; i++)
        json_array_append_new(rows, run_to_json(comparison, &comparison->runs[i]));
    output_json(rows);
    json_decref(rows);
}
