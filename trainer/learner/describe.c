/* What `launch check` shows of the first plan: its layers, its groups, its cost, and its listing after any
 * pass. */
#include "base/text.h"
#include "trainer/learner/private.h"
#include "trainer/network/groups.h"

static void describe_layer(Text *table, const Layer *layer, int name_width)
{
    Text shape = {0};
    for (int axis = 0; axis < layer->output.rank; axis++)
        text_add(&shape, "%s%lld", axis ? " x " : "", (long long)layer->output.dims[axis]);
    text_add(table, "%-*s  %-28s  %-22s", name_width, layer->name, layer->kind,
             shape.length ? shape.data : "");
    if (layer->parameters)
        text_add(table, "  %10s", text_count(layer->parameters).text);
    while (table->data[table->length - 1] == ' ')
        text_truncate(table, table->length - 1);
    text_add(table, "\n");
    text_free(&shape);
}

char *learner_describe(const Learner *learner)
{
    const Layers *layers = &learner->plans[ROUTINE_COUNT].program->layers;
    int name_width = 0;
    for (size_t i = 1; i < layers->count; i++)
        if ((int)strlen(layers->items[i].name) > name_width)
            name_width = (int)strlen(layers->items[i].name);
    Text table = {0};
    text_add(&table, "%-*s  %-28s  %-22s  %10s\n", name_width, "layer", "kind", "output", "parameters");
    for (size_t i = 1; i < layers->count; i++)
        if (!layers->items[i].averaged)
            describe_layer(&table, &layers->items[i], name_width);
    return text_take(&table);
}

char *learner_describe_groups(const Learner *learner)
{
    Text table = {0};
    groups_describe(&learner->variables, learner->source.context.settings, &table);
    return text_take(&table);
}

static Status step_cost(const Learner *learner, unsigned schemes, Cost *cost)
{
    enum { H100_MULTIPROCESSORS = 132 };
    CompileOptions options = {DTYPE_BF16, .fusions = FUSIONS_ALL | schemes,
                              .folds_from = (int64_t)H100_MULTIPROCESSORS * FOLDED_PER_MULTIPROCESSOR,
                              .recomputes = learner->options.recomputes};
    Program *program = NULL;
    TRY(variant_compile(learner, &learner->plans[ROUTINE_COUNT].variant, options, &program));
    *cost = (Cost){0};
    for (int64_t index = 0; index < learner->source.context.settings->data.accumulate; index++)
        program_add_cost(program, cost);
    program_destroy(program);
    program_add_cost(learner->plans[ROUTINE_SAVE_BUFFERS].program, cost);
    program_add_cost(learner->plans[ROUTINE_UPDATE].program, cost);
    return STATUS_OK;
}

Status learner_describe_cost(const Learner *learner, Text *line)
{
    Cost usual;
    Cost folded;
    TRY(step_cost(learner, 0, &usual));
    TRY(step_cost(learner, SCHEME_FOLD_BATCHES, &folded));
    text_add(line, "%s launches and %s moved on an H100 in bf16", text_count(usual.launches).text,
             text_size((uint64_t)usual.bytes).text);
    if (folded.launches != usual.launches)
        text_add(line, ", or %s and %s with fold_batches", text_count(folded.launches).text,
                 text_size((uint64_t)folded.bytes).text);
    return STATUS_OK;
}

Status learner_list(const Learner *learner, const char *pass, Text *listing)
{
    CompileOptions options = learner->options;
    options.listed = pass;
    options.listing = listing;
    Program *program = NULL;
    TRY(variant_compile(learner, &learner->plans[ROUTINE_COUNT].variant, options, &program));
    program_destroy(program);
    return STATUS_OK;
}
