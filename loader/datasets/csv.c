/* Reads the labels out of a sheet. Each row's are gathered as tags, whichever way they are written. */
#include "loader/datasets/csv.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "ipc/stage/notice.h"
#include "loader/datasets/sheet.h"
#include "loader/datasets/spelling.h"
#include "loader/datasets/tags.h"

typedef struct {
    Catalog *catalog;
    Sheet sheet;
    bool single;              /* each row has one class */
    int (*flags)[FLAG_KINDS]; /* by column: how many cells are of each kind */

    int word_column;        /* -1: the labels are in 0/1 columns */
    const char *separators; /* between the tags of a cell */

    int32_t *classes;            /* by column, or -1 */
    bool *has_column;            /* by class */
    int flag_totals[FLAG_KINDS]; /* over the columns that are classes */

    Tags row; /* the labels of the current row */
    Text word;
} Labels;

/* ---- One column of words ---- */

/* Once a column has had an empty cell, pandas writes the class 3 as 3.0. Names such as 007 and 1,000 stay. */
static void plain_number(Text *word)
{
    long number = 0;
    bool formatted = strchr(word->data, '.') || strstr(word->data, "E+") ||
                     (strchr(word->data, ',') && !strstr(word->data, ",000"));
    if (formatted && spelling_whole_number(word->data, &number)) {
        text_truncate(word, 0);
        text_add(word, "%ld", number);
    }
}

/* What programs write where a value is missing. */
static bool is_missing(const char *word)
{
    static const char *const marks[] = {"nan",  "NaN",     "n/a",   "N/A",    "<NA>",
                                        "#N/A", "#DIV/0!", "#REF!", "#VALUE!"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (strcmp(word, marks[i]) == 0)
            return true;
    return false;
}

static Status add_word(Labels *labels, const char *word, size_t length)
{
    const char *wrapping = labels->single ? "" : " \r\n[]'\"";
    for (; length > 0 && strchr(wrapping, word[0]); length--)
        word++;
    while (length > 0 && strchr(wrapping, word[length - 1]))
        length--;
    if (length == 0)
        return STATUS_OK;
    text_truncate(&labels->word, 0);
    text_add_bytes(&labels->word, word, length);
    if (strpbrk(labels->word.data, "\r\n"))
        return FAIL(STATUS_BAD_INPUT, "the label runs over several lines; look for a stray quote");
    if (is_missing(labels->word.data))
        return STATUS_OK;
    plain_number(&labels->word);
    int32_t number = 0;
    TRY(catalog_class(labels->catalog, labels->word.data, &number));
    tags_add(&labels->row, 0, number);
    return STATUS_OK;
}

static Status read_words(Labels *labels)
{
    const char *cell = labels->sheet.cells[labels->word_column];
    if (labels->catalog->classes_fixed && names_find(&labels->catalog->classes, cell) >= 0)
        return add_word(labels, cell, strlen(cell));
    while (*cell) {
        size_t length = strcspn(cell, labels->separators);
        TRY(add_word(labels, cell, length));
        cell += length + (cell[length] != '\0');
    }
    return STATUS_OK;
}

/* Spaces part tags only in a column that has no other separator, so that a tag may be several words. */
static const char *choose_tag_separators(Sheet *sheet, int column)
{
    static const char punctuation[] = ",;|";
    for (sheet_rewind(sheet); sheet_next(sheet);)
        if (strpbrk(sheet->cells[column], punctuation))
            return punctuation;
    return " \t";
}

static bool is_made_of_classes(const Names *classes, const char *name)
{
    char *words = string_copy(name);
    char *rest = words;
    bool all = strchr(name, ' ') != NULL;
    while (all && rest)
        all = names_find(classes, strsep(&rest, " ")) >= 0;
    free(words);
    return all;
}

/* One comma in a column of tags that spaces part turns every other cell into a single tag. */
static void warn_of_unsplit_tags(const Labels *labels)
{
    const Names *classes = &labels->catalog->classes;
    for (int i = 0; !labels->single && i < classes->count; i++) {
        if (is_made_of_classes(classes, classes->items[i])) {
            stage_notice("%s: \"%s\" is taken as one tag; if it is several, part all tags in the same way",
                         path_brief(labels->sheet.path), classes->items[i]);
            return;
        }
    }
}

/* New classes are numbered by their names, not by the order of the rows. */
static Status prepare_words(Labels *labels)
{
    Sheet *sheet = &labels->sheet;
    labels->separators = labels->single ? "" : choose_tag_separators(sheet, labels->word_column);
    if (labels->catalog->classes_fixed)
        return STATUS_OK;
    for (sheet_rewind(sheet); sheet_next(sheet); labels->row.count = 0)
        TRY(read_words(labels));
    names_sort(&labels->catalog->classes);
    warn_of_unsplit_tags(labels);
    return STATUS_OK;
}

/* ---- A column for each class ---- */

static Status read_flag(Labels *labels, int column)
{
    const char *cell = labels->sheet.cells[column];
    const char *heading = labels->sheet.header[column];
    /* A file that never says 0 says it by leaving the cell empty, or by -1. */
    bool says_no = labels->flag_totals[FLAG_NO] > 0;
    Flag flag = sheet_flag(cell);
    if (flag == FLAG_OTHER || (flag == FLAG_BLANK && says_no))
        return FAIL(STATUS_BAD_INPUT, "column \"%s\" holds \"%s\"; write 1, 0, or -1 if it is not known",
                    heading, cell);
    if (flag == FLAG_YES)
        tags_add(&labels->row, 0, labels->classes[column]);
    if (flag == FLAG_MINUS_ONE && !labels->single && (says_no || labels->flag_totals[FLAG_BLANK] > 0))
        tags_add(&labels->row, 0, ~labels->classes[column]);
    return STATUS_OK;
}

static Status read_flags(Labels *labels)
{
    for (int column = 0; column < labels->sheet.table.width; column++)
        if (labels->classes[column] >= 0)
            TRY(read_flag(labels, column));
    for (int32_t number = 0; !labels->single && number < labels->catalog->classes.count; number++)
        if (!labels->has_column[number])
            tags_add(&labels->row, 0, ~number);
    return STATUS_OK;
}

static Status add_flag_column(Labels *labels, int column)
{
    const char *heading = labels->sheet.header[column];
    const int *flags = labels->flags[column];
    if (!heading[0])
        return FAIL(STATUS_BAD_INPUT, "the columns of labels have no header; add one that names them");
    if (flags[FLAG_OTHER] > 0 && flags[FLAG_NO] + flags[FLAG_YES] == 0) {
        stage_notice("%s: column \"%s\" holds no 0 or 1, and is not taken as a class",
                     path_brief(labels->sheet.path), heading);
        return STATUS_OK;
    }
    int32_t *number = &labels->classes[column];
    TRY(catalog_class(labels->catalog, heading, number));
    if (labels->has_column[*number])
        return FAIL(STATUS_BAD_INPUT, "two columns are headed \"%s\"; rename or remove one", heading);
    labels->has_column[*number] = true;
    for (int kind = 0; kind < FLAG_KINDS; kind++)
        labels->flag_totals[kind] += flags[kind];
    return STATUS_OK;
}

static Status prepare_flags(Labels *labels)
{
    Sheet *sheet = &labels->sheet;
    size_t width = (size_t)sheet->table.width;
    labels->has_column = memory_new(width + (size_t)labels->catalog->classes.count, sizeof(bool));
    labels->classes = memset(memory_new(width, sizeof(int32_t)), -1, width * sizeof(int32_t));
    sheet_rewind(sheet);
    for (int i = 0; i < sheet->column_count; i++)
        TRY(add_flag_column(labels, sheet->columns[i]));
    if (labels->flag_totals[FLAG_YES] + labels->flag_totals[FLAG_NO] == 0)
        return FAIL(STATUS_BAD_INPUT, "it is not clear which column holds the labels; head it \"label\"");
    return STATUS_OK;
}

/* ---- Either ---- */

static Status prepare(Labels *labels)
{
    Sheet *sheet = &labels->sheet;
    labels->flags = memory_new((size_t)sheet->table.width, sizeof *labels->flags);
    for (sheet_rewind(sheet); sheet_next(sheet);)
        for (int i = 0; i < sheet->column_count; i++)
            labels->flags[sheet->columns[i]][sheet_flag(sheet->cells[sheet->columns[i]])]++;

    /* Among 0/1 columns, one that is headed "tag" is a class like the others. */
    int column = sheet->column_count == 1 ? sheet->columns[0] : sheet->label_column;
    bool words = column >= 0 && (labels->single || labels->flags[column][FLAG_OTHER] > 0 ||
                                 (sheet->column_count == 1 && column == sheet->label_column));
    labels->word_column = words ? column : -1;
    return words ? prepare_words(labels) : prepare_flags(labels);
}

static Status read_row(Labels *labels)
{
    labels->row.count = 0;
    return labels->word_column >= 0 ? read_words(labels) : read_flags(labels);
}

static Status add_classified(Labels *labels, const char *remedy)
{
    Sheet *sheet = &labels->sheet;
    for (sheet_rewind(sheet); sheet_next(sheet);) {
        TRY(read_row(labels));
        if (labels->row.count == 0)
            return FAIL(STATUS_BAD_INPUT, "\"%s\" has no label; give it one or remove the row",
                        sheet->mention->name);
        if (labels->row.count > 1)
            return FAIL(STATUS_BAD_INPUT, "\"%s\" has several labels; give it one, or %s",
                        sheet->mention->name, remedy);
        catalog_add(labels->catalog, sheet->mention->found, &labels->row.items[0].value, sizeof(int32_t));
    }
    return STATUS_OK;
}

static Status add_tagged(Labels *labels)
{
    Sheet *sheet = &labels->sheet;
    Names images = {0};
    Tags tags = {0};
    Status status = STATUS_OK;
    for (sheet_rewind(sheet); status == STATUS_OK && sheet_next(sheet);) {
        int32_t image = names_add(&images, sheet->mention->found);
        status = read_row(labels);
        for (size_t i = 0; i < labels->row.count; i++)
            tags_add(&tags, image, labels->row.items[i].value);
    }
    if (status == STATUS_OK)
        tags_to_samples(&tags, images.items, images.count, labels->catalog);
    free(tags.items);
    names_free(&images);
    return status;
}

static Status list(Catalog *catalog, const char *path, bool single, const char *remedy)
{
    Labels labels = {.catalog = catalog, .single = single};
    Status status = sheet_open(catalog, path, &labels.sheet);
    if (status == STATUS_OK && (prepare(&labels) != STATUS_OK || (single ? add_classified(&labels, remedy)
                                                                         : add_tagged(&labels)) != STATUS_OK))
        status = sheet_fail_here(&labels.sheet);
    sheet_close(&labels.sheet);
    free(labels.flags);
    free(labels.classes);
    free(labels.has_column);
    free(labels.row.items);
    text_free(&labels.word);
    return status;
}

Status csv_list_classes(Catalog *catalog, const char *path, const char *remedy)
{
    return list(catalog, path, true, remedy);
}

Status csv_list_tags(Catalog *catalog, const char *path)
{
    return list(catalog, path, false, NULL);
}
