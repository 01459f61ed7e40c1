/* Walks a network file's graph for training or for inference, and hands its outputs to a task. */
#include "trainer/imported/imported.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/path.h"
#include "trainer/imported/assembly.h"

typedef enum { GIVES_LOGITS, GIVES_MAP, GIVES_FEATURES } Gift;

static const char *const GIFT_NAMES[] = {"logits", "map", "features", NULL};
static const char *const GIFT_WORDS[] = {"logits", "a dense map", "feature maps"};

enum { FIXED_INPUTS = 4 }; /* so many can be read without counting */

static const char *file_name(const Network *network)
{
    return path_name(settings_network_file(network_settings(network)));
}

static const char *file_key(const Network *network)
{
    return settings_network_key(network_settings(network));
}

/* ---- Steps ---- */

/* NULL after a failure. */
static const Result *earlier_result(const Assembly *self, const json_t *index)
{
    if (json_is_integer(index) && (size_t)json_integer_value(index) < self->done)
        return &self->results[json_integer_value(index)];
    assembly_fail(self, "it reads a step that does not come before it");
    return NULL;
}

static void gather_inputs(Assembly *self, const StepKind *kind)
{
    const json_t *list = json_object_get(self->step, "inputs");
    self->input_count = (int)MIN(json_array_size(list), (size_t)kind->most);
    self->inputs = memory_new((size_t)self->input_count + FIXED_INPUTS, sizeof(Value));
    self->width = self->first_width = WIDTH_ANY;
    if (self->input_count < kind->needed || json_array_size(list) > (size_t)kind->most)
        assembly_fail(self, "it has %zu inputs", json_array_size(list));
    for (int i = 0; i < self->input_count; i++) {
        const json_t *index = json_array_get(list, (size_t)i);
        const Result *input = i >= kind->needed && json_is_null(index) ? NULL : earlier_result(self, index);
        if (!input)
            continue;
        self->inputs[i] = input->value;
        self->width = MAX(self->width, input->width);
        self->first_width = i == 0 ? input->width : self->first_width;
    }
}

/* A layer is a run of steps of one module. */
static void enter_module(const Assembly *self, int64_t *current)
{
    const json_t *modules = json_object_get(self->description, "modules");
    int64_t module = read_integer(self, "module", 0, (int64_t)json_array_size(modules) - 1);
    const char *name = "";
    const char *kind = "";
    if (module == *current || json_unpack(json_array_get(modules, (size_t)module), "[ss]", &name, &kind) != 0)
        return;
    *current = module;
    Scope layer = scope_root(self->network);
    char *printable = text_printable(name[0] ? name : "(forward)");
    snprintf(layer.name, sizeof layer.name, "%s", printable);
    free(printable);
    printable = text_printable(kind);
    layer_begin(layer, "%s", printable);
    free(printable);
}

static void build_step(Assembly *self)
{
    const StepKind *kind = step_kind(read_word(self, "op"));
    if (!kind) {
        assembly_fail(self, "there is no operation \"%s\"", read_word(self, "op"));
        return;
    }
    gather_inputs(self, kind);
    Value y = assembly_failed(self) ? NULL : kind->build(self);
    free(self->inputs);
    if (!assembly_failed(self))
        self->results[self->done++] = (Result){y, self->width};
}

static void build_steps(Assembly *self, const json_t *steps)
{
    const char *whole = self->subject;
    int64_t module = -1;
    while (self->done < json_array_size(steps) && !assembly_failed(self)) {
        char subject[32];
        snprintf(subject, sizeof subject, "step %zu", self->done);
        self->subject = subject;
        self->step = json_array_get(steps, self->done);
        if (self->done > 0) /* the image has its layer */
            enter_module(self, &module);
        build_step(self);
        if (!assembly_failed(self))
            layer_end(self->results[self->done - 1].value);
        self->subject = whole;
    }
}

/* ---- The whole ---- */

static Status check_size(Assembly *self)
{
    self->step = json_object_get(self->description, "preprocessing");
    Shape own = read_integers(self, "size", 1, INT32_MAX);
    self->step = json_object_get(self->description, "sizes");
    long long step = read_integer(self, "step", 0, INT32_MAX);
    long long least = read_integer(self, "least", 0, INT32_MAX);
    const int64_t *size = &self->order->image->shape.dims[FIRST_SPATIAL_AXIS];
    bool fits = true;
    for (int axis = 0; axis < 2; axis++)
        fits &= step ? size[axis] >= least && (size[axis] - own.dims[axis]) % step == 0
                     : size[axis] == own.dims[axis];
    if (fits || assembly_failed(self))
        return STATUS_OK;

    error_set("data.size: %s cannot take images of %lld x %lld, only those of %lld x %lld",
              file_name(self->network), (long long)size[0], (long long)size[1], (long long)own.dims[0],
              (long long)own.dims[1]);
    if (step == 1)
        error_set("%s or any other size from %lld on", error_message(), least);
    if (step > 1)
        error_set("%s or others from %lld on in steps of %lld", error_message(), least, step);
    return FAIL(STATUS_BAD_INPUT,
                "%s; choose such a size, or run `launch import` again with --size %lldx%lld", error_message(),
                (long long)size[0], (long long)size[1]);
}

static void collect_outputs(Assembly *self, const json_t *list, int rank, DenseMaps *outputs)
{
    outputs->count = (int)MIN(json_array_size(list), MODEL_MAX_MAPS);
    if (outputs->count == 0)
        assembly_fail(self, "it has no output");
    for (int i = 0; i < outputs->count && !assembly_failed(self); i++) {
        const Result *output = earlier_result(self, json_array_get(list, (size_t)i));
        outputs->items[i] = output ? output->value : NULL;
        if (output && (output->value->shape.rank != rank ||
                       value_samples(output->value) != value_samples(self->order->image)))
            assembly_fail(self, "it gives %s", shape_text(output->value->shape).text);
    }
}

static Status assemble(const ModelOrder *order, Gift wanted, DenseMaps *outputs)
{
    Network *network = network_of(order->image);
    const json_t *description = network->source.context.network;
    Assembly self = {network, order, description, .step = description, .subject = "the description"};
    Gift gift = (Gift)read_choice(&self, "gives", GIFT_NAMES);
    if (gift != wanted && !assembly_failed(&self))
        return FAIL(STATUS_BAD_INPUT, "%s: %s gives %s, and this task needs %s; import %s", file_key(network),
                    file_name(network), GIFT_WORDS[gift], GIFT_WORDS[wanted],
                    wanted == GIVES_FEATURES ? "it with --features"
                    : gift == GIVES_FEATURES ? "it without --features"
                                             : "another network");
    TRY(check_size(&self));
    tensors_declare(&self);

    const json_t *graph = json_object_get(description, network_trains(network) ? "train" : "infer");
    const json_t *steps = json_object_get(graph, "steps");
    self.results = memory_new(json_array_size(steps) + 1, sizeof *self.results);
    build_steps(&self, steps);
    collect_outputs(&self, json_object_get(graph, "outputs"), wanted == GIVES_LOGITS ? 2 : 4, outputs);
    free(self.results);
    if (network_status(network) != STATUS_OK)
        return FAIL(network->status, "%s: in %s, %s", file_key(network), file_name(network), error_message());
    return STATUS_OK;
}

static Status assemble_for_classes(const ModelOrder *order, Gift wanted, Value *output)
{
    DenseMaps outputs = {0};
    TRY(assemble(order, wanted, &outputs));
    *output = widen(outputs.items[0]);
    if (value_channels(*output) == order->outputs)
        return STATUS_OK;
    return FAIL(
        STATUS_BAD_INPUT,
        "model.network: %s gives %lld classes and has no last layer that can be resized; build the module "
        "with %d, and import it again",
        file_name(network_of(*output)), (long long)value_channels(*output), order->outputs);
}

Status imported_logits(const ModelOrder *order, Value *logits)
{
    return assemble_for_classes(order, GIVES_LOGITS, logits);
}

Status imported_map(const ModelOrder *order, int stride, Value *map)
{
    TRY(assemble_for_classes(order, GIVES_MAP, map));
    *map = model_fit_map(order, *map, stride);
    return STATUS_OK;
}

Status imported_features(const ModelOrder *order, Features *features)
{
    DenseMaps maps = {0};
    TRY(assemble(order, GIVES_FEATURES, &maps));
    double height = (double)order->image->shape.dims[FIRST_SPATIAL_AXIS];
    for (int i = 0; i < maps.count && maps.items[i]; i++)
        features_note(features, height / (double)maps.items[i]->shape.dims[FIRST_SPATIAL_AXIS],
                      narrow(maps.items[i]));
    return STATUS_OK;
}
