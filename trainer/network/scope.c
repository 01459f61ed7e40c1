/* Scopes, layers, and the variables that are named after them. */
#include "trainer/network/scope.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/memory.h"
#include "trainer/operations/operations.h"

/* So that the name of a parameter's place in the optimizer fits too. */
enum { LONGEST_NAME = STATE_NAME_BYTES - sizeof "optimizer.exp_avg_sq." };

/* From so many axes on, a parameter is stored as convolutions take it. */
enum { FILTER_RANK = 4 };

Scope scope_root(Network *network)
{
    return (Scope){.network = network, .norm_epsilon = 1e-5F, .norm_momentum = 0.1F};
}

Scope scope_averaged(Network *network, double momentum)
{
    Scope root = scope_root(network);
    root.averaged = true;
    network->source.variables->average_momentum = (float)momentum;
    return root;
}

Scope scope(Scope parent, const char *format, ...)
{
    Scope child = parent;
    size_t length = strlen(child.name);
    if (length > 0)
        child.name[length++] = '.';
    va_list arguments;
    va_start(arguments, format);
    length += (size_t)vsnprintf(child.name + length, sizeof child.name - length, format, arguments);
    va_end(arguments);
    if (length <= LONGEST_NAME)
        return child;
    network_fail(parent.network, STATUS_BAD_INPUT, "the name that starts as %s has more than %d bytes",
                 child.name, LONGEST_NAME);
    return parent;
}

void scope_mark_head(Scope head)
{
    Adaptable *adaptable = &head.network->source.variables->adaptable;
    if (!adaptable_in_head(adaptable, head.name) && adaptable->head_count < ADAPTABLE_MOST_HEADS)
        memcpy(adaptable->heads[adaptable->head_count++], head.name, sizeof head.name);
}

void scope_mark_addition(Scope addition)
{
    memcpy(addition.network->source.variables->adaptable.addition, addition.name, sizeof addition.name);
}

uint32_t scope_salt(Scope layer)
{
    return XXH32(layer.name, strlen(layer.name), 0);
}

static Layer *latest_layer(const Network *network)
{
    return &network->layers.items[network->layer];
}

void layer_begin(Scope layer, const char *kind_format, ...)
{
    Layers *layers = &layer.network->layers;
    layer.network->layer = layers->count++;
    layers->items = memory_grow(layers->items, &layers->capacity, layers->count, sizeof(Layer));
    Layer *row = latest_layer(layer.network);
    *row = (Layer){0};
    memcpy(row->name, layer.name, sizeof row->name);
    row->averaged = layer.averaged;
    va_list arguments;
    va_start(arguments, kind_format);
    vsnprintf(row->kind, sizeof row->kind, kind_format, arguments);
    va_end(arguments);
}

Value layer_end(Value y)
{
    latest_layer(network_of(y))->output = y->shape;
    return y;
}

static const char *prefix_of(Scope layer, Role role)
{
    if (role == ROLE_CONSTANT)
        return ""; /* its name has one */
    if (role == ROLE_QUEUE)
        return VARIABLES_QUEUE_PREFIX;
    return layer.averaged && role != ROLE_TRAINED ? VARIABLES_AVERAGE_PREFIX : CHECKPOINT_MODEL_PREFIX;
}

const Variable *scope_declare(Scope layer, const char *name, Variable wanted)
{
    Variables *variables = layer.network->source.variables;
    StateTensor *tensor = &wanted.tensor;
    tensor->channels_last = tensor->shape.rank >= FILTER_RANK && wanted.role <= ROLE_AVERAGE;
    snprintf(tensor->name, sizeof tensor->name, "%s%.*s", prefix_of(layer, wanted.role), LONGEST_NAME,
             scope(layer, "%s", name).name);
    if (shape_count(tensor->shape) < 1)
        network_fail(layer.network, STATUS_BAD_INPUT, "%s would have the empty shape %s", tensor->name,
                     shape_text(tensor->shape).text);
    const Variable *found = variables_find(variables, tensor->name);
    if (!found)
        found = variables_declare(variables, &wanted);
    if (!shape_equal(found->tensor.shape, tensor->shape))
        network_fail(layer.network, STATUS_BAD_INPUT, "%s cannot take inputs of more than one size",
                     layer.name);
    return found;
}

Value parameter(Scope layer, const char *name, Shape shape, Init init)
{
    StateTensor tensor = {.type = DTYPE_F32, .shape = shape};
    const Variable *own =
        scope_declare(layer, name, (Variable){.tensor = tensor, .role = ROLE_TRAINED, .init = init});
    if (layer.averaged)
        own = scope_declare(layer, name, (Variable){.tensor = tensor, .role = ROLE_AVERAGE, .followed = own});
    else
        latest_layer(layer.network)->parameters += shape_count(shape);
    return variable_value(layer.network, own);
}

Value position_table(Scope layer, const char *name, Shape patches, int side, Init init)
{
    Adaptable *adaptable = &layer.network->source.variables->adaptable;
    memcpy(adaptable->positions, scope(layer, "%s", name).name, sizeof adaptable->positions);
    const int64_t *size = network_settings(layer.network)->data.size;
    int64_t height = adaptable->grid_height = MAX(1, size[0] / side);
    int64_t width = adaptable->grid_width = MAX(1, size[1] / side);
    int64_t channels = patches.dims[1];
    adaptable->patch = side;
    Value table = parameter(layer, name, SHAPE(1, 1 + height * width, channels), init);
    if (patches.dims[2] == height && patches.dims[3] == width)
        return table;
    Value grid = reshape(slice(table, 1, 1, height * width), SHAPE(1, height, width, channels));
    grid = channels_last(interpolate(channels_first(grid), patches, INTERPOLATE_LINEAR));
    Value parts[] = {slice(table, 1, 0, 1), NULL};
    parts[1] = reshape(grid, SHAPE(1, patches.dims[2] * patches.dims[3], channels));
    return concat(parts, 2, 1);
}

void parameter_start(Scope layer, const char *name, Init init, int64_t count)
{
    Variables *variables = layer.network->source.variables;
    char whole[sizeof CHECKPOINT_MODEL_PREFIX + STATE_NAME_BYTES];
    snprintf(whole, sizeof whole, CHECKPOINT_MODEL_PREFIX "%s", scope(layer, "%s", name).name);
    Variable *found = variables->items[variables_find(variables, whole)->index];
    found->init = init;
    found->init_count = count;
}

Value buffer(Scope layer, const char *name, DType type, Shape shape, Init init)
{
    Role role = type == DTYPE_F32 ? ROLE_BUFFER : ROLE_BUFFER_COUNT;
    Variable wanted = {.tensor = {.type = type, .shape = shape}, .role = role, .init = init};
    return variable_value(layer.network, scope_declare(layer, name, wanted));
}

Value queue(Network *network, const char *name, int64_t length, Value arrivals)
{
    Variable wanted = {.tensor = {.type = DTYPE_F32, .shape = SHAPE(length, value_channels(arrivals))},
                       .role = ROLE_QUEUE,
                       .init = {.kind = INIT_DIRECTION, .scale = 1},
                       .arrivals = value_samples(arrivals)};
    const Variable *rows = scope_declare(scope_root(network), name, wanted);
    deposit(rows, arrivals);
    return variable_value(network, rows);
}
