/* The tensors that a network file describes, as variables. */
#include <math.h>

#include "trainer/imported/assembly.h"

static const char *const ROLE_NAMES[] = {"parameter", "frozen", "buffer", "integers",
                                         "constant",  "index",  NULL};

static const struct {
    Role role;
    DType type;
} ROLES[] = {
    {ROLE_TRAINED, DTYPE_F32},      {ROLE_FROZEN, DTYPE_F32},   {ROLE_BUFFER, DTYPE_F32},
    {ROLE_BUFFER_COUNT, DTYPE_I64}, {ROLE_CONSTANT, DTYPE_F32}, {ROLE_CONSTANT, DTYPE_I32},
};

/* Every other tensor comes from the file. */
static Init head_init(Shape shape)
{
    if (shape.rank < 2)
        return (Init){INIT_CONSTANT, .scale = 0};
    return (Init){INIT_UNIFORM, .scale = sqrtf((float)shape.dims[0] / (float)shape_count(shape))};
}

static const Variable *declare(const Assembly *graph, const char *name)
{
    Assembly entry = *graph;
    entry.step = json_object_get(json_object_get(graph->description, "tensors"), name);
    entry.subject = name;
    entry.done = 0; /* its shape cannot follow the image's */

    int kind = read_choice(&entry, "role", ROLE_NAMES);
    Variable wanted = {.tensor = {.type = ROLES[kind].type, .shape = read_shape(&entry, "shape")},
                       .role = ROLES[kind].role};
    if (wanted.tensor.type == DTYPE_I32)
        wanted.most_index = read_integer(&entry, "most", 0, INT32_MAX);
    if (variable_is_parameter(&wanted) &&
        adaptable_in_head(&graph->network->source.variables->adaptable, name))
        wanted.init = head_init(wanted.tensor.shape);
    if (wanted.role == ROLE_CONSTANT && !text_after(name, CHECKPOINT_CONSTANT_PREFIX))
        assembly_fail(&entry, "a constant's name must start with \"" CHECKPOINT_CONSTANT_PREFIX "\"");
    if (strpbrk(name, "\n\r\t\033") || !name[0])
        assembly_fail(&entry, "that is no name");
    return assembly_failed(graph) ? NULL : scope_declare(scope_root(graph->network), name, wanted);
}

void tensors_declare(Assembly *self)
{
    size_t index = 0;
    json_t *item = NULL;
    json_array_foreach (json_object_get(self->description, "heads"), index, item) {
        if (index < ADAPTABLE_MOST_HEADS && json_is_string(item))
            scope_mark_head(scope(scope_root(self->network), "%s", json_string_value(item)));
        else
            assembly_fail(self, "\"heads\" must be at most %d names", ADAPTABLE_MOST_HEADS);
    }
    self->network->source.variables->adaptable.aliases = json_object_get(self->description, "aliases");
    const char *name = NULL;
    json_object_foreach (json_object_get(self->description, "tensors"), name, item)
        declare(self, name);
}

const Variable *tensor_named(const Assembly *self, const char *key, DType type)
{
    const Variable *variable = declare(self, read_word(self, key));
    if (variable && variable->tensor.type != type)
        assembly_fail(self, "\"%s\" must name a tensor of %s", key, dtype_name(type));
    return assembly_failed(self) ? NULL : variable;
}

bool tensor_is_of_head(Value x)
{
    if (x->node->operation != &variable_operation || !variable_is_parameter(x->node->attributes.variable))
        return false;
    const char *name = text_after(x->node->attributes.variable->tensor.name, CHECKPOINT_MODEL_PREFIX);
    return adaptable_in_head(&network_of(x)->source.variables->adaptable, name);
}
