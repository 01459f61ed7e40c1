/* Takes the classes from the first that has them: the settings, a file near the data, Cityscapes' convention,
 * a checkpoint, or the masks themselves. A look at some masks settles what that leaves open. */
#include "tasks/semantic/loader/legend.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/path.h"
#include "ipc/stage/notice.h"
#include "loader/datasets/folders.h"
#include "tasks/semantic/loader/census.h"

enum {
    MASKS_TO_CONFIRM = 64,
    MASKS_TO_DISCOVER = 2000,
    MIDDLE_GREY = 128,
    MOST_UNUSED_INDICES = 20, /* beyond one for each that is used */
    VOC_VOID_COLOUR = 0xe0e0c0,
    CITYSCAPES_IDS = 34,
};

int legend_class(const Legend *legend, MaskLabel label)
{
    int class_number = LEGEND_NO_CLASS;
    int least = legend->threshold;
    for (int i = 0; i < legend->count && least > 0; i++) {
        int distance = mask_label_distance(label, legend->entries[i].label);
        if (distance < least) {
            least = distance;
            class_number = legend->entries[i].class_number;
        }
    }
    return class_number;
}

/* ---- Classes that are stated ---- */

static bool is_cityscapes(const Pairing *pairing, const char *kind)
{
    return strstr(pairing->items[0].mask, "_gt") && strstr(pairing->items[0].mask, kind);
}

/* The 19 that Cityscapes is scored on (Cordts et al., CVPR 2016). */
static Status state_cityscapes(bool by_id, ClassTable *table)
{
    static const struct {
        int id;
        const char *name;
    } classes[] = {{7, "road"},        {8, "sidewalk"},    {11, "building"},      {12, "wall"},
                   {13, "fence"},      {17, "pole"},       {19, "traffic light"}, {20, "traffic sign"},
                   {21, "vegetation"}, {22, "terrain"},    {23, "sky"},           {24, "person"},
                   {25, "rider"},      {26, "car"},        {27, "truck"},         {28, "bus"},
                   {31, "train"},      {32, "motorcycle"}, {33, "bicycle"}};
    table->kind = TABLE_OF_VALUES;
    for (int k = 0; k < (int)COUNT_OF(classes); k++)
        TRY(class_table_add(table, classes[k].name, (by_id ? classes[k].id : k) * MASK_GREY_STEP));
    return STATUS_OK;
}

/* Those that were discovered in masks are named by their labels. */
static Status state_fixed(const Names *classes, ClassTable *table)
{
    bool are_labels = true;
    bool has_colours = false;
    for (int k = 0; k < classes->count; k++) {
        are_labels &= mask_label_parse(classes->items[k]) != MASK_NO_LABEL;
        has_colours |= classes->items[k][0] == '#';
    }
    table->kind = !are_labels ? TABLE_OF_NAMES : has_colours ? TABLE_OF_COLOURS : TABLE_OF_VALUES;
    for (int k = 0; k < classes->count; k++)
        TRY(class_table_add(table, classes->items[k],
                            are_labels ? mask_label_parse(classes->items[k]) : k * MASK_GREY_STEP));
    return STATUS_OK;
}

static char *find_class_file(const DataSettings *data, const char *path)
{
    static const char *const names[] = {"labelmap.txt",         "label_colors.txt", "class_dict.csv",
                                        "label_class_dict.csv", "_classes.csv",     "classes.csv",
                                        "classes.txt",          "class_names.txt",  NULL};
    if (data->class_file[0])
        return string_copy(data->class_file);
    char *found = folders_find_near(path, names);
    return found ? found : folders_find_near(data->train, names);
}

/* Leaves the table empty if nothing states them. */
static Status find_stated(const Catalog *catalog, const char *path, const Pairing *pairing, ClassTable *table)
{
    const DataSettings *data = &catalog->settings->data;
    for (int k = 0; k < data->classes.count; k++)
        if (class_table_add_name(table, data->classes.items[k]) != STATUS_OK)
            return FAIL(STATUS_BAD_INPUT, "data.classes: %s", error_message());
    if (data->classes.count > 0)
        return STATUS_OK;
    char *file = find_class_file(data, path);
    if (file) {
        Status status = class_table_read(file, table);
        free(file);
        return status;
    }
    if (is_cityscapes(pairing, "_labelIds.") || is_cityscapes(pairing, "_labelTrainIds."))
        return state_cityscapes(is_cityscapes(pairing, "_labelIds."), table);
    return catalog->classes_fixed ? state_fixed(&catalog->classes, table) : STATUS_OK;
}

static bool whitens_object(const Census *census, const Legend *legend)
{
    for (size_t i = 0; i < census->count; i++) {
        MaskLabel label = census->items[i].label;
        if (MIN(mask_label_distance(label, 0), mask_label_distance(label, MASK_WHITE)) >= legend->threshold)
            return false;
    }
    return census_has(census, MASK_WHITE) || legend->threshold > 1;
}

static bool has_other_greys(const Census *census, const ClassTable *table)
{
    bool has = false;
    for (size_t i = 0; i < census->count; i++) {
        MaskLabel label = census->items[i].label;
        if (!mask_label_is_grey(label))
            return false;
        has |= label != MASK_WHITE && class_table_find(table, label) < 0;
    }
    return has && !census->has_palettes;
}

/* One name is that of the object. Two names, and masks in black and white, make white the second. A table of
 * colours may come with masks of indices. */
static Status fit_to_masks(const Census *census, const Legend *legend, bool may_take_white, ClassTable *table)
{
    if (table->kind == TABLE_OF_NAMES && table->names.count == 1) {
        char *object = string_copy(table->names.items[0]);
        class_table_free(table);
        class_table_add_name(table, "background");
        Status status = class_table_add_name(table, object);
        free(object);
        TRY(status);
    }
    if (table->kind == TABLE_OF_COLOURS && legend->threshold == 1 && has_other_greys(census, table)) {
        table->kind = TABLE_OF_NAMES;
        for (int k = 0; k < table->names.count; k++)
            table->labels[k] = k * MASK_GREY_STEP;
    }
    bool counts_from_zero = table->labels[0] == 0 && table->labels[1] == MASK_GREY_STEP;
    if (table->names.count == 2 && counts_from_zero && may_take_white && whitens_object(census, legend))
        table->labels[1] = MASK_WHITE;
    return STATUS_OK;
}

/* ---- Classes that are discovered ---- */

static int by_label(const void *a, const void *b)
{
    return *(const MaskLabel *)a - *(const MaskLabel *)b;
}

/* The commonest labels that the threshold keeps apart, in their own order. It stops at one too many. */
static int choose_labels(const Census *census, int threshold, MaskLabel labels[PIXEL_MOST_CLASSES + 2])
{
    int count = 0;
    for (size_t i = 0; i < census->count && count < PIXEL_MOST_CLASSES + 2; i++) {
        bool is_apart = true;
        for (int k = 0; k < count; k++)
            is_apart &= mask_label_distance(census->items[i].label, labels[k]) >= threshold;
        if (is_apart)
            labels[count++] = census->items[i].label;
    }
    qsort(labels, (size_t)count, sizeof *labels, by_label);
    return count;
}

static Status add_discovered(ClassTable *table, MaskLabel label)
{
    char *name = mask_label_is_grey(label) ? string_format("%d", label / MASK_GREY_STEP)
                                           : string_format("#%06x", (unsigned)label);
    Status status = class_table_add(table, name, label);
    free(name);
    return status;
}

/* Small greys are indices: each stays its class's number, and 255 after them is void. */
static Status discover(const Census *census, const Legend *legend, bool may_take_white, ClassTable *table)
{
    MaskLabel labels[PIXEL_MOST_CLASSES + 2];
    int count = choose_labels(census, legend->threshold, labels);
    bool has_white = count > 0 && labels[count - 1] == MASK_WHITE;
    int others = count - has_white;
    bool are_grey = true;
    for (int k = 0; k < count; k++)
        are_grey &= mask_label_is_grey(labels[k]);
    int last_index = others > 0 ? labels[others - 1] / MASK_GREY_STEP : 0;
    bool are_indices =
        are_grey && last_index > 0 && (census->has_palettes || last_index < 2 * others + MOST_UNUSED_INDICES);
    table->kind = are_grey ? TABLE_OF_VALUES : TABLE_OF_COLOURS;
    for (int k = 0; k < (are_indices ? last_index + 1 : others); k++)
        TRY(add_discovered(table, are_indices ? k * MASK_GREY_STEP : labels[k]));
    return has_white && may_take_white && !are_indices ? add_discovered(table, MASK_WHITE) : STATUS_OK;
}

/* ---- The legend ---- */

static void add_entry(Legend *legend, MaskLabel label, int class_number)
{
    legend->entries[legend->count].label = label;
    legend->entries[legend->count++].class_number = class_number;
}

/* Of two entries with one label, the first counts. */
static Status write_entries(Catalog *catalog, const ClassTable *table, const Pairing *pairing, Legend *legend)
{
    const char *ignored = catalog->settings->data.ignore_label;
    legend->takes_colours = table->kind == TABLE_OF_COLOURS;
    if (mask_label_parse(ignored) != MASK_NO_LABEL)
        add_entry(legend, mask_label_parse(ignored), PIXEL_IGNORED);
    for (int k = 0; k < table->names.count; k++) {
        int32_t number = 0;
        TRY(catalog_class(catalog, table->names.items[k], &number));
        add_entry(legend, table->labels[k], number);
    }
    for (int id = 0; is_cityscapes(pairing, "_labelIds.") && id < CITYSCAPES_IDS; id++)
        add_entry(legend, id * MASK_GREY_STEP, PIXEL_IGNORED);
    if (strcasecmp(ignored, IGNORE_NONE) != 0)
        add_entry(legend, MASK_WHITE, PIXEL_IGNORED);
    if (strcasecmp(ignored, IGNORE_AUTO) == 0 && legend->takes_colours)
        add_entry(legend, VOC_VOID_COLOUR, PIXEL_IGNORED);
    return STATUS_OK;
}

static Status settle_threshold(const DataSettings *data, const char *path, const Census *census,
                               Legend *legend)
{
    legend->threshold = (int32_t)MAX(1, data->mask_threshold);
    if (data->mask_threshold > 0 || !census_is_noisy(census))
        return STATUS_OK;
    if (!census_is_black_and_white(census))
        return FAIL(
            STATUS_BAD_INPUT,
            "the masks of %s hold %s values, most of them in specks and seams as JPEG or smooth resizing "
            "leaves "
            "them; save them as PNG, or set data.mask_threshold, such as to 64, to take each for the nearest "
            "class",
            path, text_count((int64_t)census->count).text);
    legend->threshold = MIDDLE_GREY;
    return STATUS_OK;
}

static Status settle(Catalog *catalog, const char *path, const Census *census, ClassTable *table,
                     Legend *legend)
{
    const DataSettings *data = &catalog->settings->data;
    bool may_take_white = mask_label_parse(data->ignore_label) != MASK_WHITE;
    TRY(settle_threshold(data, path, census, legend));
    if (table->names.count > 0)
        return fit_to_masks(census, legend, may_take_white, table);
    if (discover(census, legend, may_take_white, table) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "in the masks of %s %s", path, error_message());
    if (strcasecmp(data->ignore_label, IGNORE_NONE) == 0 && census_has(census, MASK_WHITE) &&
        class_table_find(table, MASK_WHITE) < 0)
        TRY(add_discovered(table, MASK_WHITE));
    if (table->names.count < 2)
        return FAIL(STATUS_BAD_INPUT,
                    "the masks of %s %s; check data.masks and data.ignore_label, and that they are not drawn "
                    "in their alpha",
                    path, census->count == 0 ? "cannot be read" : "show fewer than two classes");
    stage_notice("%s: took %d classes from the masks' values, %s to %s; to name them, set data.classes or "
                 "data.class_file",
                 path_brief(path), table->names.count, table->names.items[0],
                 table->names.items[table->names.count - 1]);
    return STATUS_OK;
}

Status legend_settle(Catalog *catalog, const char *path, const Pairing *pairing, Legend *legend)
{
    *legend = (Legend){0};
    ClassTable table = {0};
    Census census = {0};
    Status status = find_stated(catalog, path, pairing, &table);
    if (status == STATUS_OK) {
        census = census_take(pairing, table.names.count > 2 ? MASKS_TO_CONFIRM : MASKS_TO_DISCOVER);
        status = settle(catalog, path, &census, &table, legend);
    }
    if (status == STATUS_OK && write_entries(catalog, &table, pairing, legend) != STATUS_OK)
        status = FAIL(STATUS_BAD_INPUT, "%s: %s", path, error_message());
    if (status == STATUS_OK && census.repainted && !legend->takes_colours)
        stage_notice(
            "%s: the masks are read by their indices, but %s gives one another colour than others do; if the "
            "colours are what counts, list them in data.class_file",
            path_brief(path), census.repainted);
    census_free(&census);
    class_table_free(&table);
    return status;
}
