/* Works out each parameter's rate and decay from its name, shape and depth, and groups those alike. */
#include "trainer/network/groups.h"

#include <fnmatch.h>
#include <math.h>
#include <stdio.h>

static bool matches(const char *pattern, const Variable *variable)
{
    return variable_is_parameter(variable) && fnmatch(pattern, variable_name(variable), 0) == 0;
}

/* The first of the patterns that matches, or -1. */
static int find_pattern(const NameList *patterns, const Variable *variable)
{
    for (int i = 0; i < patterns->count; i++)
        if (matches(patterns->items[i], variable))
            return i;
    return -1;
}

/* The name of the first parameter from `start` on that matches, going by `step`; NULL if there is none. */
static const char *first_match(const Variables *variables, const char *pattern, size_t start, int step)
{
    for (size_t i = start; i < variables->count; i += (size_t)step)
        if (matches(pattern, variables->items[i]))
            return variable_name(variables->items[i]);
    return NULL;
}

static Status check_patterns(const Variables *variables, const char *key, const NameList *patterns)
{
    size_t last = variables->count - 1;
    for (int i = 0; i < patterns->count; i++)
        if (!first_match(variables, patterns->items[i], 0, 1))
            return FAIL(STATUS_BAD_INPUT,
                        "%s: \"%s\" matches no parameter; they have names such as \"%s\", \"%s\" and \"%s\", "
                        "and * stands for any text",
                        key, patterns->items[i], first_match(variables, "*", 0, 1),
                        first_match(variables, "*", last / 2, -1), first_match(variables, "*", last, -1));
    return STATUS_OK;
}

static Group group_for(const Variables *variables, const OptimizerSettings *optimizer,
                       const Variable *variable)
{
    Group group = {.rate = -1,
                   .decay = -1,
                   .waits = optimizer->head_epochs > 0 && !variable_in_head(variables, variable)};
    for (const GroupSettings *given = optimizer->groups; given < optimizer->groups + optimizer->group_count;
         given++) {
        if (find_pattern(&given->match, variable) < 0)
            continue;
        group.rate = group.rate < 0 ? given->lr : group.rate;
        group.decay = group.decay < 0 ? given->weight_decay : group.decay;
        if (!optimizer->merge_groups)
            break;
    }
    if (group.rate < 0)
        group.rate = optimizer->lr;
    if (group.decay < 0)
        group.decay =
            optimizer->decay_norm_bias || variable_is_matrix(variable) ? optimizer->weight_decay : 0;
    group.rate *= pow(optimizer->layer_decay, variables->blocks + 1 - variable->depth);
    return group;
}

static Status join_group(Variables *variables, Group wanted, Variable *variable)
{
    for (variable->group = 0; variable->group < variables->group_count; variable->group++) {
        const Group *group = &variables->groups[variable->group];
        if (group->rate == wanted.rate && group->decay == wanted.decay && group->waits == wanted.waits)
            return STATUS_OK;
    }
    if (variables->group_count == OPTIMIZER_MAX_GROUPS)
        return FAIL(
            STATUS_BAD_INPUT,
            "optimizer.layer_decay: the %d blocks come to more than %d pairs of a rate and a decay; freeze "
            "the first blocks, or use fewer groups",
            variables->blocks, OPTIMIZER_MAX_GROUPS);
    variables->groups[variables->group_count++] = wanted;
    return STATUS_OK;
}

static Status check_head(const Variables *variables)
{
    for (int i = 0; i < variables->group_count; i++)
        if (!variables->groups[i].waits)
            return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "optimizer.head_epochs: %s; set it to 0",
                variables->adaptable.head_count > 0 ? "model.freeze takes in the whole head"
                                                    : "this network has no head");
}

Status groups_assign(Variables *variables, const Settings *settings)
{
    const OptimizerSettings *optimizer = &settings->optimizer;
    TRY(check_patterns(variables, "model.freeze", &settings->model.freeze));
    for (int i = 0; i < optimizer->group_count; i++)
        TRY(check_patterns(variables, "optimizer.group", &optimizer->groups[i].match));

    for (size_t i = 0; i < variables->count; i++) {
        Variable *variable = variables->items[i];
        if (find_pattern(&settings->model.freeze, variable) >= 0)
            variable->role = ROLE_FROZEN;
        if (variable->role == ROLE_TRAINED)
            TRY(join_group(variables, group_for(variables, optimizer, variable), variable));
    }
    if (variables->group_count == 0)
        return FAIL(STATUS_BAD_INPUT, "model.freeze: every parameter matches; leave some to be trained");
    return check_head(variables);
}

/* ---- The table ---- */

typedef struct {
    int tensors;
    int64_t parameters;
    const char *first;
    const char *last;
} Members;

static void add_member(Members *members, const Variable *variable)
{
    members->last = variable_name(variable);
    members->first = members->tensors++ ? members->first : members->last;
    members->parameters += shape_count(variable->tensor.shape);
}

static void describe_members(const Members *members, Text *table)
{
    text_add(table, "  %7d  %11s  %s", members->tensors, text_count(members->parameters).text,
             members->first);
    if (members->tensors > 1)
        text_add(table, "%s%s", members->tensors > 2 ? ", ..., " : ", ", members->last);
    text_add(table, "\n");
}

void groups_describe(const Variables *variables, const Settings *settings, Text *table)
{
    Members trained[OPTIMIZER_MAX_GROUPS] = {0};
    Members frozen[SETTINGS_MAX_LIST] = {0};
    for (size_t i = 0; i < variables->count; i++) {
        const Variable *variable = variables->items[i];
        if (variable->role == ROLE_TRAINED)
            add_member(&trained[variable->group], variable);
        if (variable->role == ROLE_FROZEN && find_pattern(&settings->model.freeze, variable) >= 0)
            add_member(&frozen[find_pattern(&settings->model.freeze, variable)], variable);
    }
    text_add(table, "%-7s  %9s  %8s  %7s  %11s  %s\n", "group", "rate", "decay", "tensors", "parameters",
             "names");
    for (int i = 0; i < settings->model.freeze.count; i++) {
        if (frozen[i].tensors == 0)
            continue;
        text_add(table, "%-7s  %9s  %8s", "frozen", "-", "-");
        describe_members(&frozen[i], table);
    }
    for (int i = 0; i < variables->group_count; i++) {
        const Group *group = &variables->groups[i];
        text_add(table, "%-7s  %9.3g  %8.3g", group->waits ? "later" : "trained", group->rate, group->decay);
        describe_members(&trained[i], table);
    }
}
