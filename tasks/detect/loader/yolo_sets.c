/* Reads data.yaml through libyaml, and finds the places that it names, from wherever it was written for. */
#include "tasks/detect/loader/yolo_sets.h"

#include <stdlib.h>
#include <yaml.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "loader/datasets/lines.h"
#include "loader/datasets/spelling.h"

/* Ultralytics takes either word for the second. */
static const char *const SPLIT_KEYS[SPLIT_COUNT][2] = {{"train"}, {"val", "validation"}};

typedef struct {
    YoloSets *sets;
    yaml_document_t document;
} Reading;

bool yolo_sets_is_named(const char *path)
{
    const char *extension = path_extension(path);
    return (strcasecmp(extension, ".yaml") == 0 || strcasecmp(extension, ".yml") == 0) &&
           !folder_exists(path);
}

/* ---- Classes ---- */

void yolo_add_class(Names *classes, const char *name)
{
    char *own = name ? spelling_of(name, SPELLING_COMPOSED) : string_format("%d", classes->count);
    spelling_use_spaces(own);
    while (names_find(classes, own) >= 0) {
        char *longer = string_format("%s %d", own, classes->count);
        free(own);
        own = longer;
    }
    names_add(classes, own);
    free(own);
}

static Status take_class_line(void *context, char *line, int number)
{
    (void)number;
    Names *classes = context;
    if (classes->count == YOLO_MOST_CLASSES)
        return FAIL(STATUS_BAD_INPUT, "it names more than %d classes; is it the right file?",
                    YOLO_MOST_CLASSES);
    yolo_add_class(classes, line);
    return STATUS_OK;
}

Status yolo_read_classes(const char *path, Names *classes)
{
    return lines_read(path, take_class_line, classes);
}

/* ---- The document ---- */

static yaml_node_t *node_at(Reading *self, int index)
{
    return yaml_document_get_node(&self->document, index);
}

/* NULL for what is no scalar, or is null. */
static const char *text_of(const yaml_node_t *node)
{
    if (!node || node->type != YAML_SCALAR_NODE)
        return NULL;
    const char *text = (const char *)node->data.scalar.value;
    bool is_null = node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                   (strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);
    return text[0] && !is_null ? text : NULL;
}

static Status refuse(const Reading *self, const yaml_node_t *node, const char *reason)
{
    return FAIL(STATUS_BAD_INPUT, "%s:%zu: %s", self->sets->path, node->start_mark.line + 1, reason);
}

/* Of a key that is given twice the last counts, as it does in Python. NULL if there is none, or it is null.
 */
static yaml_node_t *value_of(Reading *self, const char *key)
{
    const yaml_node_t *root = yaml_document_get_root_node(&self->document);
    yaml_node_t *found = NULL;
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
         key && pair < root->data.mapping.pairs.top; pair++) {
        const char *name = text_of(node_at(self, pair->key));
        found = name && strcmp(name, key) == 0 ? node_at(self, pair->value) : found;
    }
    return found && (found->type != YAML_SCALAR_NODE || text_of(found)) ? found : NULL;
}

static Status take_place(Reading *self, const yaml_node_t *node, Names *places)
{
    if (!text_of(node))
        return refuse(self, node,
                      "write a folder of images or a list of them, or several of those in brackets");
    names_add(places, text_of(node));
    return STATUS_OK;
}

static Status take_places(Reading *self, Split split)
{
    const yaml_node_t *node = value_of(self, SPLIT_KEYS[split][0]);
    node = node ? node : value_of(self, SPLIT_KEYS[split][1]);
    if (!node || node->type != YAML_SEQUENCE_NODE)
        return node ? take_place(self, node, &self->sets->places[split]) : STATUS_OK;
    for (const int *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++)
        TRY(take_place(self, node_at(self, *item), &self->sets->places[split]));
    return STATUS_OK;
}

/* Here even "null" is a name. */
static Status take_name(Reading *self, const yaml_node_t *node)
{
    if (node->type != YAML_SCALAR_NODE || !node->data.scalar.value[0])
        return refuse(self, node, "a class needs a name; if it has a colon, put it in quotes");
    if (self->sets->classes.count == YOLO_MOST_CLASSES)
        return refuse(self, node, "there are too many classes");
    yolo_add_class(&self->sets->classes, (const char *)node->data.scalar.value);
    return STATUS_OK;
}

static bool is_class_number(const char *text, long *number)
{
    return text && spelling_whole_number(text, number) && *number >= 0 && *number < YOLO_MOST_CLASSES;
}

/* `names` has the node of each number's name, or 0. */
static Status sort_names(Reading *self, const yaml_node_t *map, int *names)
{
    long last = -1;
    for (const yaml_node_pair_t *pair = map->data.mapping.pairs.start; pair < map->data.mapping.pairs.top;
         pair++) {
        long number = 0;
        if (!is_class_number(text_of(node_at(self, pair->key)), &number) || names[number])
            return refuse(self, node_at(self, pair->key),
                          "give each name a number of its own, as in `0: person`");
        names[number] = pair->value;
        last = number > last ? number : last;
    }
    for (long number = 0; number <= last; number++) {
        if (names[number])
            TRY(take_name(self, node_at(self, names[number])));
        else
            yolo_add_class(&self->sets->classes, NULL);
    }
    return STATUS_OK;
}

static Status take_names(Reading *self, const yaml_node_t *node)
{
    if (node->type == YAML_SCALAR_NODE)
        return refuse(self, node, "write the names as a list, as in `names: [cat, dog]`");
    if (node->type == YAML_SEQUENCE_NODE) {
        for (const int *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++)
            TRY(take_name(self, node_at(self, *item)));
        return STATUS_OK;
    }
    int *names = memory_new(YOLO_MOST_CLASSES, sizeof *names);
    Status status = sort_names(self, node, names);
    free(names);
    return status;
}

static Status take_classes(Reading *self)
{
    Names *classes = &self->sets->classes;
    const yaml_node_t *names = value_of(self, "names");
    const yaml_node_t *stated = value_of(self, "nc");
    if (names)
        TRY(take_names(self, names));
    long count = classes->count;
    if (stated && (!is_class_number(text_of(stated), &count) || (names && count != classes->count)))
        return refuse(self, stated, "nc is not the number of names; mend one of the two");
    while (classes->count < count)
        yolo_add_class(classes, NULL);
    return STATUS_OK;
}

static Status take_document(Reading *self)
{
    const yaml_node_t *root = yaml_document_get_root_node(&self->document);
    if (!root || root->type != YAML_MAPPING_NODE)
        return FAIL(STATUS_BAD_INPUT, "%s has no keys; it needs lines such as `train: images/train`",
                    self->sets->path);
    const char *base = text_of(value_of(self, "path"));
    self->sets->base = base ? string_copy(base) : NULL;
    self->sets->has_keypoints = value_of(self, "kpt_shape") != NULL;
    self->sets->is_roboflows = value_of(self, "roboflow") != NULL;
    for (Split split = SPLIT_TRAIN; split < SPLIT_COUNT; split++)
        TRY(take_places(self, split));
    return take_classes(self);
}

/* ---- The file ---- */

static Status fail_to_parse(const char *path, const yaml_parser_t *parser)
{
    return FAIL(STATUS_BAD_INPUT,
                "%s:%zu: it is not valid YAML (%s); indent with spaces, and write paths with /", path,
                parser->problem_mark.line + 1, parser->problem ? parser->problem : "no memory");
}

/* libyaml's time grows as the square of the depth. */
static Status check_nesting(const char *path, yaml_parser_t *parser)
{
    for (int depth = 0; depth <= YOLO_MAX_NESTING;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return fail_to_parse(path, parser);
        yaml_event_type_t type = event.type;
        yaml_event_delete(&event);
        if (type == YAML_STREAM_END_EVENT)
            return STATUS_OK;
        depth += (type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT) -
                 (type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT);
    }
    return FAIL(STATUS_BAD_INPUT, "%s is nested more than %d deep", path, YOLO_MAX_NESTING);
}

static Status load(yaml_parser_t *parser, YoloSets *sets)
{
    Reading reading = {.sets = sets};
    if (!yaml_parser_load(parser, &reading.document))
        return fail_to_parse(sets->path, parser);
    Status status = take_document(&reading);
    yaml_document_delete(&reading.document);
    return status;
}

Status yolo_sets_read(const char *path, YoloSets *sets)
{
    *sets = (YoloSets){.path = path};
    char *text = NULL;
    size_t bytes = 0;
    Status status = encoding_read(path, YOLO_MAX_YAML_BYTES, &text, &bytes);
    for (int pass = 0; pass < 2 && status == STATUS_OK; pass++) {
        yaml_parser_t parser;
        yaml_parser_initialize(&parser);
        yaml_parser_set_input_string(&parser, (const unsigned char *)text, bytes);
        status = pass == 0 ? check_nesting(path, &parser) : load(&parser, sets);
        yaml_parser_delete(&parser);
    }
    free(text);
    return status;
}

void yolo_sets_free(YoloSets *sets)
{
    free(sets->base);
    for (Split split = SPLIT_TRAIN; split < SPLIT_COUNT; split++)
        names_free(&sets->places[split]);
    names_free(&sets->classes);
}

/* ---- Places ---- */

/* Unless one has been found already. */
static void try_place(const char *folder, const char *base, const char *place, char **found)
{
    char *joined = path_join(base, place);
    spelling_use_slashes(joined);
    char *path = path_absolute(joined, folder);
    if (!*found && (folder_exists(path) || file_exists(path)))
        *found = string_copy(path);
    free(path);
    free(joined);
}

/* The file's own folder is the best witness of where its data is now. Roboflow writes "../" before what lies
 * beside it, and a file from another machine has that one's folders in front. */
Status yolo_sets_locate(const YoloSets *sets, Split split, const char *place, char **found)
{
    char *folder = path_folder(sets->path);
    char *above = path_folder(folder);
    char *written = string_copy(place);
    spelling_use_slashes(written);
    *found = NULL;
    if (sets->is_roboflows && text_after(written, "../"))
        try_place(folder, ".", text_after(written, "../"), found);
    if (sets->base)
        try_place(folder, sets->base, written, found);
    try_place(folder, ".", written, found);
    if (sets->base)
        try_place(above, sets->base, written, found);
    spelling_trim_end(written, "/");
    /* What is left must still tell the splits apart. */
    for (const char *rest = strchr(written, '/'); rest && strcasecmp(rest, "/images") != 0;
         rest = strchr(rest + 1, '/'))
        try_place(folder, ".", rest + 1 + strspn(rest + 1, "/"), found);
    free(written);
    free(above);
    free(folder);
    if (*found)
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT,
                "%s: there is no \"%.200s\" for `%s`; write where it is from the file's folder. Nothing is "
                "downloaded",
                sets->path, place, SPLIT_KEYS[split][0]);
}
