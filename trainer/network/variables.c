/* Declares a network's variables and the state that training adds to them, and lays them out. */
#include "trainer/network/variables.h"

#include <assert.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/network_file.h"
#include "base/text.h"
#include "trainer/network/groups.h"

/* So that parameters are aligned in a 16-bit copy of their whole section too. */
enum { VARIABLE_ALIGNMENT = 2 * TENSOR_ALIGNMENT };

/* Only listings show it; see variable_stored. */
#define EMA_PREFIX "ema."

static const char *const slot_names[][VARIABLES_MAX_SLOTS] = {
    [OPTIMIZER_SGD] = {"momentum"},
    [OPTIMIZER_ADAM] = {"exp_avg", "exp_avg_sq"},
    [OPTIMIZER_ADAMW] = {"exp_avg", "exp_avg_sq"},
};

const Variable *variables_find(const Variables *variables, const char *name)
{
    for (size_t i = 0; i < variables->count; i++)
        if (strcmp(variables->items[i]->tensor.name, name) == 0)
            return variables->items[i];
    return NULL;
}

const Variable *variables_declare(Variables *variables, const Variable *variable)
{
    assert(!variables->arranged);
    Variable *declared = memory_new(1, sizeof *declared);
    *declared = *variable;
    if (variable->role == ROLE_QUEUE) {
        declared->arrivals_offset = variables->arrivals_bytes;
        size_t floats = (size_t)(variable->arrivals * variable->tensor.shape.dims[1]);
        variables->arrivals_bytes += round_up(floats * sizeof(float), TENSOR_ALIGNMENT);
    }
    declared->index = variables->count++;
    variables->items =
        memory_grow(variables->items, &variables->capacity, variables->count, sizeof(Variable *));
    variables->items[declared->index] = declared;
    return declared;
}

bool variable_is_matrix(const Variable *variable)
{
    return variable->tensor.shape.rank > 1 && fnmatch("*weight", variable->tensor.name, 0) == 0;
}

bool variable_in_head(const Variables *variables, const Variable *variable)
{
    return adaptable_in_head(&variables->adaptable, variable_name(variable)) ||
           adaptable_in_addition(&variables->adaptable, variable_name(variable));
}

static void declare_slot(Variables *variables, const char *slot)
{
    size_t count = variables->count;
    for (size_t i = 0; i < count; i++) {
        const Variable *parameter = variables->items[i];
        if (parameter->role != ROLE_TRAINED)
            continue;
        Variable twin = {
            .tensor = parameter->tensor, .role = ROLE_OPTIMIZER, .init = {INIT_CONSTANT, .scale = 0}};
        if (snprintf(twin.tensor.name, STATE_NAME_BYTES, "optimizer.%s.%s", slot, variable_name(parameter)) >=
            STATE_NAME_BYTES)
            assert(!"a parameter's name is too long");
        variables_declare(variables, &twin);
    }
    variables->slot_count++;
}

static void declare_emas(Variables *variables, Role role)
{
    for (size_t i = 0, count = variables->count; i < count; i++) {
        Variable *followed = variables->items[i];
        if (followed->role != role)
            continue;
        Variable ema = {.tensor = followed->tensor, .role = ROLE_EMA, .followed = followed};
        const char *name = text_after(followed->tensor.name, CHECKPOINT_MODEL_PREFIX);
        if (snprintf(ema.tensor.name, STATE_NAME_BYTES, EMA_PREFIX "%s",
                     name ? name : followed->tensor.name) >= STATE_NAME_BYTES)
            assert(!"a variable's name is too long");
        followed->ema = variables_declare(variables, &ema);
    }
}

StateTensor variable_stored(const Variable *variable)
{
    StateTensor tensor = variable->tensor;
    if (variable->role == ROLE_EMA)
        memcpy(tensor.name, variable->followed->tensor.name, sizeof tensor.name);
    if (variable->ema)
        snprintf(tensor.name, sizeof tensor.name, VARIABLES_TRAINED_PREFIX "%s",
                 text_after(variable->ema->tensor.name, EMA_PREFIX));
    return tensor;
}

static const Variable *declare_scalar(Variables *variables, const char *name, Role role, float value)
{
    Variable scalar = {.role = role, .init = {INIT_CONSTANT, .scale = value}};
    scalar.tensor.type = role == ROLE_COUNTER ? DTYPE_I64 : DTYPE_F32;
    snprintf(scalar.tensor.name, STATE_NAME_BYTES, "state.%s", name);
    return variables_declare(variables, &scalar);
}

Status variables_prepare_training(Variables *variables, const Settings *settings, float loss_scale)
{
    const OptimizerSettings *optimizer = &settings->optimizer;
    TRY(groups_assign(variables, settings));
    for (int i = 0; i < VARIABLES_MAX_SLOTS && slot_names[optimizer->kind][i]; i++)
        declare_slot(variables, slot_names[optimizer->kind][i]);
    variables->loss_scale = declare_scalar(variables, "loss_scale", ROLE_OPTIMIZER, loss_scale);
    variables->updates = declare_scalar(variables, "updates", ROLE_COUNTER, 0);
    variables->streak = declare_scalar(variables, "loss_scale_streak", ROLE_COUNTER, 0);
    if (optimizer->head_epochs > 0)
        variables->head_updates = declare_scalar(variables, "head_updates", ROLE_COUNTER, 0);
    if (settings->model.ema > 0) {
        declare_emas(variables, ROLE_TRAINED);
        declare_emas(variables, ROLE_BUFFER);
    }
    return STATUS_OK;
}

/* Each lies as far from its parameter as the section's start, so that one operation moves them all. Returns
 * the section's size. */
static size_t arrange_averages(Variables *variables)
{
    size_t parameter_bytes = variables->sections[ROLE_AVERAGE];
    size_t bytes = 0;
    for (size_t i = 0; i < variables->count; i++) {
        Variable *variable = variables->items[i];
        if (variable->role == ROLE_AVERAGE) {
            variable->tensor.offset = parameter_bytes + variable->followed->tensor.offset;
            bytes = parameter_bytes;
        }
    }
    return bytes;
}

void variables_start_averages(const Variables *variables, void *block)
{
    for (size_t i = 0; i < variables->count; i++) {
        const Variable *variable = variables->items[i];
        if (variable->ema)
            memcpy((char *)block + variable->tensor.offset, (char *)block + variable->ema->tensor.offset,
                   (size_t)shape_count(variable->tensor.shape) * sizeof(float));
    }
    if (block) /* which a network with no state lacks */
        memcpy((char *)block + variables->sections[ROLE_AVERAGE], block,
               variables_section_bytes(variables, ROLE_AVERAGE, ROLE_AVERAGE));
}

void variables_arrange(Variables *variables)
{
    size_t end = 0;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        variables->sections[role] = end;
        if (role == ROLE_AVERAGE) {
            end += arrange_averages(variables);
            continue;
        }
        for (size_t i = 0; i < variables->count; i++) {
            StateTensor *tensor = &variables->items[i]->tensor;
            if (variables->items[i]->role != role)
                continue;
            tensor->offset = end;
            end +=
                round_up((size_t)shape_count(tensor->shape) * dtype_bytes(tensor->type), VARIABLE_ALIGNMENT);
        }
    }
    variables->sections[ROLE_COUNT] = end;
    variables->arranged = true;
}

Status variables_check_indices(const Variables *variables, const void *block)
{
    for (size_t i = 0; i < variables->count; i++) {
        const Variable *variable = variables->items[i];
        if (variable->tensor.type != DTYPE_I32)
            continue;
        const int32_t *places = (const int32_t *)((const char *)block + variable->tensor.offset);
        for (int64_t at = shape_count(variable->tensor.shape); at-- > 0;)
            if (places[at] < 0 || places[at] > variable->most_index)
                return FAIL(STATUS_BAD_INPUT,
                            "model.network or model.backbone: the index %s is damaged; " NETWORK_REMEDY,
                            variable->tensor.name);
    }
    return STATUS_OK;
}

void variables_free(Variables *variables)
{
    for (size_t i = 0; i < variables->count; i++)
        free(variables->items[i]);
    free(variables->items);
    *variables = (Variables){0};
}
