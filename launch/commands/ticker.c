/* Chooses the columns that fit, and wraps the scores. */
#include "launch/commands/ticker.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/text.h"
#include "ipc/control.h"
#include "launch/commands/output.h"

enum { ROWS_BETWEEN_HEADERS = 20, NUMBER_WIDTH = 9 /* -1.234e-5 */, GAP = 1 };

/* The columns, as far as there is room. A name that ends in a slash stands for the rest of that group. */
static const char *const COLUMNS[] = {"train/loss", "train/lr",          "perf/samples_per_s",
                                      "train/",     "perf/data_wait_ms", "data/"};

/* Four digits of precision would write a speed or a count with an exponent. */
static ShortText number_text(const json_t *value)
{
    ShortText text = {"null"};
    double number = json_number_value(value);
    if (json_is_number(value))
        snprintf(text.text, sizeof text.text, number >= 1e4 && number < 1e12 ? "%.0f" : "%.4g", number);
    return text;
}

/* The step, and then the tags that hold `part`. */
static void print_tags(json_t *row, const char *part)
{
    Paragraph line = {.indent = ""};
    paragraph_add(&line, "step %" PRId64, control_integer(row, "step"));
    paragraph_add(&line, "epoch %" PRId64, control_integer(row, "epoch"));
    line.indent = "    ";
    const char *tag = NULL;
    json_t *value = NULL;
    json_object_foreach (row, tag, value)
        if (strstr(tag, part))
            paragraph_add(&line, "%s %s", tag, number_text(value).text);
    paragraph_end(&line);
}

typedef struct {
    Text header;
    Text cells;
    size_t room;
} Line;

static void add_column(Line *line, const char *name, const char *cell)
{
    char *heading = text_printable(name);
    size_t width = GAP + MAX(NUMBER_WIDTH, MAX(strlen(heading), strlen(cell)));
    if (width <= line->room) {
        text_add(&line->header, "%*s", (int)width, heading);
        text_add(&line->cells, "%*s", (int)width, cell);
    }
    line->room -= MIN(width, line->room);
    free(heading);
}

static bool is_named(const char *tag)
{
    for (size_t i = 0; i < COUNT_OF(COLUMNS); i++)
        if (strcmp(tag, COLUMNS[i]) == 0)
            return true;
    return false;
}

static void print_training(Ticker *ticker, json_t *row)
{
    Line line = {.room = output_columns()};
    add_column(&line, "step", text_count(control_integer(row, "step")).text);
    add_column(&line, "epoch", text_count(control_integer(row, "epoch")).text);
    const char *tag = NULL;
    json_t *value = NULL;
    for (size_t i = 0; i < COUNT_OF(COLUMNS); i++)
        json_object_foreach (row, tag, value)
            if (is_named(tag) ? strcmp(tag, COLUMNS[i]) == 0 : text_after(tag, COLUMNS[i]) != NULL)
                add_column(&line, strchr(tag, '/') + 1, number_text(value).text);

    char *header = text_take(&line.header);
    char *cells = text_take(&line.cells);
    if (!ticker->header || strcmp(ticker->header, header) != 0 ||
        ticker->rows_below >= ROWS_BETWEEN_HEADERS) {
        puts(header);
        ticker->rows_below = 0;
    }
    puts(cells);
    ticker->rows_below++;
    free(ticker->header);
    ticker->header = header;
    free(cells);
}

void ticker_print(Ticker *ticker, json_t *row)
{
    if (output_columns() == SIZE_MAX) {
        print_tags(row, "/");
        return;
    }
    if (json_object_get(row, "train/loss"))
        print_training(ticker, row);
    if (json_object_get(row, "val/samples"))
        print_tags(row, "val/");
}

void ticker_free(Ticker *ticker)
{
    free(ticker->header);
}
