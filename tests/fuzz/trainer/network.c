/* The description in a network file, built and compiled for training and for inference.
 *
 * Few changes of bytes leave JSON whole, so an input that is not an object is a list of edits to a sample. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/network_file.h"
#include "tests/fuzz/fuzz.h"
#include "trainer/compiler/compile.h"
#include "trainer/models/models.h"

typedef struct {
    uint16_t place;  /* among all the values in the sample */
    uint16_t source; /* another, to take from */
    int16_t number;
    uint8_t shift;
    uint8_t kind;
} Edit;

typedef struct {
    json_t *parent;
    const char *key; /* NULL in an array */
    size_t index;
} Place;

enum { MOST_PLACES = 1 << 14, MOST_EDITS = 8 };

static json_t *sample;
static Settings settings;

void fuzz_begin(void)
{
    REQUIRE(network_file_describe(NETWORK_SAMPLE, &sample) == STATUS_OK);
    REQUIRE(settings_parse("model.network = '/sample'\ndata.size = [20, 24]", "the fuzzer", &settings) ==
            STATUS_OK);
    char *text = json_dumps(sample, JSON_COMPACT);
    fuzz_seed_text(text);
    free(text);
    fuzz_seed(&(Edit){.place = 500, .number = 2}, sizeof(Edit));
}

static size_t list_places(json_t *json, Place *places, size_t count)
{
    const char *key = NULL;
    size_t index = 0;
    json_t *item = NULL;
    json_object_foreach (json, key, item) {
        places[count % MOST_PLACES] = (Place){.parent = json, .key = key};
        count = list_places(item, places, count + 1);
    }
    json_array_foreach (json, index, item) {
        places[count % MOST_PLACES] = (Place){.parent = json, .index = index};
        count = list_places(item, places, count + 1);
    }
    return count;
}

static void apply(json_t *description, const Edit *edit)
{
    static Place places[MOST_PLACES];
    size_t count = list_places(description, places, 0);
    REQUIRE(count > 0);
    uint64_t shifted = (uint64_t)edit->number << edit->shift % 64;
    Place to = places[edit->place % count % MOST_PLACES];
    Place from = places[edit->source % count % MOST_PLACES];
    json_t *value = edit->kind % 4 > 0 ? json_integer((json_int_t)shifted)
                                       : json_deep_copy(from.key ? json_object_get(from.parent, from.key)
                                                                 : json_array_get(from.parent, from.index));
    if (to.key)
        json_object_set_new(to.parent, to.key, value);
    else
        json_array_set_new(to.parent, to.index, value);
}

static Status build(Network *network, const TaskContext *context)
{
    ModelOrder order = {input_image(network), .outputs = context->dataset->class_count};
    Value logits = NULL;
    TRY(model_logits(&order, &logits));
    output("logits", logits);
    if (network_trains(network))
        minimize(logits);
    return STATUS_OK;
}

static Status try_entry(const NetworkSource *source, Entry entry)
{
    Batch batch =
        batch_layout(&settings, source->context.dataset, entry == ENTRY_TRAIN ? SPLIT_TRAIN : SPLIT_VAL, 3);
    Network *network = NULL;
    Program *program = NULL;
    TRY(network_build(source, entry, &batch, &network));
    Status status = STATUS_OK;
    if (source->variables->arranged)
        status = compile(network, &(CompileOptions){DTYPE_BF16, .fusions = FUSIONS_ALL}, &program);
    if (program)
        program_destroy(program);
    network_destroy(network);
    return status;
}

static Status try_network(const NetworkSource *source)
{
    TRY(try_entry(source, ENTRY_TRAIN));
    TRY(try_entry(source, ENTRY_INFER));
    TRY(variables_prepare_training(source->variables, &settings, 1));
    variables_arrange(source->variables);
    TRY(try_entry(source, ENTRY_TRAIN));
    return try_entry(source, ENTRY_INFER);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    static const Task task = {.meters = {"loss"}, .build = build};
    json_t *description = json_loadb((const char *)data, bytes, 0, NULL);
    if (!description) {
        description = json_deep_copy(sample);
        for (size_t i = 0; i < MOST_EDITS && (i + 1) * sizeof(Edit) <= bytes; i++) {
            Edit edit;
            apply(description, memcpy(&edit, data + i * sizeof edit, sizeof edit));
        }
    }
    Variables variables = {0};
    Dataset dataset = {.class_count = 4};
    Status status = try_network(
        &(NetworkSource){&variables, &task, {&settings, &dataset, .ranks = 1, .network = description}});
    REQUIRE(status == STATUS_OK || status == STATUS_BAD_INPUT);
    variables_free(&variables);
    json_decref(description);
}
