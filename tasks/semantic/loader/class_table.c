/* Reads the tables that labelling tools and public data sets come with. */
#include "tasks/semantic/loader/class_table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "loader/datasets/lines.h"
#include "loader/datasets/spelling.h"
#include "loader/datasets/table.h"

int class_table_find(const ClassTable *table, MaskLabel label)
{
    for (int k = 0; k < table->names.count; k++)
        if (table->labels[k] == label)
            return k;
    return -1;
}

Status class_table_add(ClassTable *table, const char *name, MaskLabel label)
{
    int other = class_table_find(table, label);
    if (!name[0])
        return FAIL(STATUS_BAD_INPUT, "a class has no name; give it one");
    if (table->names.count == PIXEL_MOST_CLASSES)
        return FAIL(STATUS_BAD_INPUT, "there are more than %d classes; merge some", PIXEL_MOST_CLASSES);
    if (names_find(&table->names, name) >= 0)
        return FAIL(STATUS_BAD_INPUT, "the class \"%s\" is named twice; rename one", name);
    if (other >= 0)
        return FAIL(STATUS_BAD_INPUT, "\"%s\" and \"%s\" both have the label %s; give each its own",
                    table->names.items[other], name, mask_label_text(label).text);
    table->labels[names_add(&table->names, name)] = label;
    return STATUS_OK;
}

Status class_table_add_name(ClassTable *table, const char *name)
{
    return class_table_add(table, name, table->names.count * MASK_GREY_STEP);
}

void class_table_free(ClassTable *table)
{
    names_free(&table->names);
    *table = (ClassTable){0};
}

static Status label_of_levels(const long *levels, int count, MaskLabel *label)
{
    uint8_t rgb[RGB];
    for (int channel = 0; channel < RGB; channel++) {
        long level = levels[channel % count];
        if (level < 0 || level > UINT8_MAX)
            return FAIL(STATUS_BAD_INPUT, "%ld is no value of a mask; write one from 0 to 255", level);
        rgb[channel] = (uint8_t)level;
    }
    *label = mask_label_of(rgb);
    return STATUS_OK;
}

/* ---- Text ---- */

typedef struct {
    ClassTable *table;
    int level_count; /* on the first line */
    int latest_line;
} Listing;

/* Takes up to three numbers that stand apart from the front of `*text`. */
static int take_levels(char **text, long levels[RGB])
{
    int count = 0;
    for (char *end = NULL; count < RGB && isdigit((unsigned char)**text); count++) {
        levels[count] = strtol(*text, &end, 10);
        if (!*end || !strchr(" \t,:;", *end))
            break;
        *text = end + strspn(end, " \t,:;");
    }
    return count;
}

/* CVAT's has the colour after the name. Leaves the name in `*line`, and returns how many levels there are. */
static int split_line(char **line, long levels[RGB])
{
    for (char *colon = strchr(*line, ':'); colon; colon = strchr(colon + 1, ':')) {
        char *ended = string_format("%s:", colon + 1);
        char *rest = ended;
        bool is_colour = take_levels(&rest, levels) == RGB;
        free(ended);
        if (is_colour) {
            *colon = '\0';
            return RGB;
        }
    }
    return take_levels(line, levels);
}

static Status take_line(void *context, char *line, int number)
{
    Listing *listing = context;
    ClassTable *table = listing->table;
    bool follows_gap = table->names.count > 0 && number > listing->latest_line + 1;
    listing->latest_line = number;
    if (text_after(line, "# ") || strcmp(line, "__ignore__") == 0) /* CVAT's heading, and labelme's void */
        return STATUS_OK;
    long levels[RGB];
    char *name = line;
    int count = split_line(&name, levels);
    if (table->names.count == 0)
        listing->level_count = count;
    bool is_name = listing->level_count == 0 && count < RGB && !strstr(line, "::");
    if (is_name && follows_gap)
        return FAIL(STATUS_BAD_INPUT,
                    "an empty line comes before this, so the classes' numbers are in doubt; remove it");
    if (is_name)
        return class_table_add_name(table, line);
    if (count != listing->level_count || count % 2 == 0)
        return FAIL(STATUS_BAD_INPUT,
                    "write all lines alike, as \"road\", \"7 road\" or \"128 64 128 road\"");
    table->kind = count == RGB ? TABLE_OF_COLOURS : TABLE_OF_VALUES;
    MaskLabel label = 0;
    TRY(label_of_levels(levels, count, &label));
    return class_table_add(table, name, label);
}

/* ---- CSV ---- */

enum { COLUMN_RED, COLUMN_GREEN, COLUMN_BLUE, COLUMN_COLOUR, COLUMN_VALUE, COLUMN_NAME, COLUMNS };
enum { MOST_HEADINGS = 8 };

static const char *const HEADINGS[COLUMNS][MOST_HEADINGS] = {
    [COLUMN_RED] = {"r", "red"},
    [COLUMN_GREEN] = {"g", "green"},
    [COLUMN_BLUE] = {"b", "blue"},
    [COLUMN_COLOUR] = {"color", "colour", "hex"},
    [COLUMN_VALUE] = {"pixel value", "pixel_value", "value", "id", "index", "idx", "class_id"},
    [COLUMN_NAME] = {"name", "class", "class_name", "class_names", "class name", "label"},
};

/* NULL if there is no such column. */
static const char *cell_under(int column, const char *const *headings, const char *const *cells, int width)
{
    for (const char *const *heading = HEADINGS[column]; *heading; heading++)
        for (int at = 0; at < width; at++)
            if (strcasecmp(headings[at], *heading) == 0)
                return cells[at];
    return NULL;
}

static Status label_of_cells(const char *const *cells, int count, MaskLabel *label)
{
    long levels[RGB];
    for (int i = 0; i < count; i++)
        if (!spelling_whole_number(cells[i], &levels[i]))
            return FAIL(STATUS_BAD_INPUT, "\"%s\" is no value of a mask; write one from 0 to 255", cells[i]);
    return label_of_levels(levels, count, label);
}

static Status take_row(ClassTable *table, const char *const cells[COLUMNS])
{
    MaskLabel label = table->names.count * MASK_GREY_STEP;
    if (!cells[COLUMN_NAME])
        return FAIL(STATUS_BAD_INPUT,
                    "no column is headed \"name\"; start the file with \"name,r,g,b\" or \"name,value\"");
    if (cells[COLUMN_RED] && cells[COLUMN_GREEN] && cells[COLUMN_BLUE]) {
        table->kind = TABLE_OF_COLOURS;
        TRY(label_of_cells(&cells[COLUMN_RED], RGB, &label));
    } else if (cells[COLUMN_VALUE]) {
        table->kind = TABLE_OF_VALUES;
        TRY(label_of_cells(&cells[COLUMN_VALUE], 1, &label));
    } else if (cells[COLUMN_COLOUR]) {
        table->kind = TABLE_OF_COLOURS;
        label = mask_label_parse(cells[COLUMN_COLOUR]);
        if (label == MASK_NO_LABEL)
            return FAIL(STATUS_BAD_INPUT, "\"%s\" is no colour; write it as #3c1098", cells[COLUMN_COLOUR]);
    }
    return class_table_add(table, cells[COLUMN_NAME], label);
}

static Status read_csv(const char *path, ClassTable *table)
{
    Table sheet;
    Status status = table_read(path, &sheet);
    const char **headings = memory_new(2 * (size_t)sheet.width + 1, sizeof *headings);
    const char **cells = headings + sheet.width;
    for (size_t row = 1; status == STATUS_OK && row < sheet.row_count; row++) {
        table_unpack(&sheet, 0, headings);
        table_unpack(&sheet, row, cells);
        const char *known[COLUMNS];
        for (int column = 0; column < COLUMNS; column++)
            known[column] = cell_under(column, headings, cells, sheet.width);
        if (take_row(table, known) != STATUS_OK)
            status = FAIL(STATUS_BAD_INPUT, "%s:%d: %s", path, sheet.rows[row].line, error_message());
    }
    free(headings);
    table_free(&sheet);
    return status;
}

Status class_table_read(const char *path, ClassTable *table)
{
    *table = (ClassTable){0};
    TRY(strcasecmp(path_extension(path), ".csv") == 0
            ? read_csv(path, table)
            : lines_read(path, take_line, &(Listing){.table = table}));
    return table->names.count > 0 ? STATUS_OK
                                  : FAIL(STATUS_BAD_INPUT, "%s names no class; write one on each line", path);
}
