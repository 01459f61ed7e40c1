/* The brief, to and from its control message. */
#include "ipc/brief.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "ipc/control.h"

typedef enum { FIELD_BOOL, FIELD_INT, FIELD_INT64, FIELD_STRING } FieldType;

typedef struct {
    const char *key;
    FieldType type;
    size_t offset;
    size_t bytes;
} Field;

/* clang-format off */
#define FIELD(member, type) {#member, type, offsetof(Brief, member), sizeof(((Brief *)0)->member)}
/* clang-format on */

static const Field fields[] = {
    FIELD(mode, FIELD_INT),
    FIELD(descriptors.board, FIELD_INT),
    FIELD(descriptors.index, FIELD_INT),
    FIELD(descriptors.cache, FIELD_INT),
    FIELD(descriptors.metrics, FIELD_INT),
    FIELD(descriptors.snapshots, FIELD_INT),
    FIELD(runtime_dir, FIELD_STRING),
    FIELD(folder, FIELD_STRING),
    FIELD(log, FIELD_STRING),
    FIELD(lease, FIELD_STRING),
    FIELD(ranks, FIELD_INT),
    FIELD(first_rank, FIELD_INT),
    FIELD(local_ranks, FIELD_INT),
    FIELD(address, FIELD_STRING),
    FIELD(device, FIELD_INT),
    FIELD(threads, FIELD_INT),
    FIELD(doubt, FIELD_STRING),
    FIELD(checkpoint, FIELD_STRING),
    FIELD(forget_best, FIELD_BOOL),
    FIELD(weights, FIELD_STRING),
    FIELD(stop_at, FIELD_INT64),
    FIELD(glance, FIELD_BOOL),
    FIELD(listed, FIELD_STRING),
    FIELD(on_training, FIELD_BOOL),
    FIELD(assesses, FIELD_BOOL),
    FIELD(sheet, FIELD_STRING),
    FIELD(output, FIELD_STRING),
};

static json_t *field_to_json(const Field *field, const void *value)
{
    switch (field->type) {
    case FIELD_BOOL:
        return json_boolean(*(const bool *)value);
    case FIELD_INT:
        return json_integer(*(const int *)value);
    case FIELD_INT64:
        return json_integer(*(const int64_t *)value);
    default:
        return control_bytes(value, strlen(value));
    }
}

static void field_from_json(const Field *field, const json_t *json, void *value)
{
    if (field->type == FIELD_BOOL) {
        *(bool *)value = json_is_true(json);
    } else if (field->type == FIELD_INT) {
        *(int *)value = (int)json_integer_value(json);
    } else if (field->type == FIELD_INT64) {
        *(int64_t *)value = json_integer_value(json);
    } else {
        char *path = control_read_bytes(json, NULL);
        snprintf(value, field->bytes, "%s", path);
        free(path);
    }
}

void brief_init(Brief *brief)
{
    *brief = (Brief){0};
    memset(&brief->descriptors, 0xff, sizeof brief->descriptors); /* nothing but ints, so each is -1 */
}

json_t *brief_to_message(const Brief *brief)
{
    json_t *rings = json_array();
    for (int rank = 0; rank < brief->local_ranks; rank++) {
        for (int split = 0; split < SPLIT_COUNT; split++)
            json_array_append_new(rings, json_integer(brief->descriptors.rings[rank][split]));
    }
    json_t *inputs = json_array();
    for (int i = 0; i < brief->input_count; i++)
        json_array_append_new(inputs, control_bytes(brief->inputs[i], strlen(brief->inputs[i])));

    char *settings = settings_format(&brief->settings);
    json_t *message = control_message("brief", "{so so so so sO* sO*}", "settings",
                                      control_bytes(settings, strlen(settings)), "rings", rings, "inputs",
                                      inputs, "dataset", dataset_to_json(&brief->dataset), "choices",
                                      brief->choices, "network", brief->network);
    free(settings);
    for (const Field *field = fields; field < fields + COUNT_OF(fields); field++)
        json_object_set_new(message, field->key, field_to_json(field, (const char *)brief + field->offset));
    return message;
}

Status brief_from_message(const json_t *message, Brief *brief)
{
    brief_init(brief);
    for (const Field *field = fields; field < fields + COUNT_OF(fields); field++)
        field_from_json(field, json_object_get(message, field->key), (char *)brief + field->offset);

    size_t index = 0;
    const json_t *item = NULL;
    const json_t *rings = json_object_get(message, "rings");
    if (json_array_size(rings) > (size_t)BOARD_MAX_RANKS * SPLIT_COUNT)
        return FAIL(STATUS_FAILED, "the brief has too many rings");
    json_array_foreach (rings, index, item)
        brief->descriptors.rings[index / SPLIT_COUNT][index % SPLIT_COUNT] = (int)json_integer_value(item);

    const json_t *inputs = json_object_get(message, "inputs");
    brief->inputs = memory_new(json_array_size(inputs), sizeof *brief->inputs);
    json_array_foreach (inputs, index, item)
        brief->inputs[brief->input_count++] = control_read_bytes(item, NULL);

    brief->choices = json_incref(json_object_get(message, "choices"));
    brief->network = json_incref(json_object_get(message, "network"));
    TRY(dataset_from_json(json_object_get(message, "dataset"), &brief->dataset));

    char *settings = control_read_bytes(json_object_get(message, "settings"), NULL);
    Status status = settings_parse(settings, "the settings in force", &brief->settings);
    free(settings);
    return status;
}

void brief_free(Brief *brief)
{
    for (int i = 0; i < brief->input_count; i++)
        free(brief->inputs[i]);
    free(brief->inputs);
    json_decref(brief->choices);
    json_decref(brief->network);
    dataset_free(&brief->dataset);
    brief_init(brief);
}
