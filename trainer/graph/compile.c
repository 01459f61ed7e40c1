/* The order of the passes, the two smallest of them, and lowering. */
#include "trainer/graph/compile.h"

#include "ipc/stage.h"

void graph_compile(Graph *graph)
{
    graph_fuse(graph);
    if (graph_trains(graph)) {
        graph_differentiate(graph);
        if (graph->variant.reduces)
            graph_reduce_gradients(graph);
        graph_prune(graph);
    } else {
        graph_fold_norms(graph);
        graph_prune(graph);
        graph_hoist_constants(graph);
    }
    graph_plan_memory(graph);
}

static bool has_effect(const Node *node)
{
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        if (node_writes(node, i) && node->operands[i]->root->needed)
            return true;
    return false;
}

void graph_prune(Graph *graph)
{
    for (Value value = graph->values; value; value = value->next)
        value->needed = value->kept || value->region != REGION_ARENA;
    for (Node *node = graph->last, *previous = NULL; node; node = previous) {
        previous = node->previous;
        if (!has_effect(node)) {
            graph_remove(graph, node);
            continue;
        }
        for (int i = 0; i < CALL_MAX_OPERANDS; i++)
            if (node_reads(node, i))
                node->operands[i]->root->needed = true;
    }
}

static bool is_constant(const Node *node)
{
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        if (node_reads(node, i) && !node->operands[i]->root->constant)
            return false;
        if (node_writes(node, i) && node->operands[i]->root->writers > 1)
            return false;
    }
    return true;
}

void graph_hoist_constants(Graph *graph)
{
    graph_count_uses(graph);
    for (Value value = graph->values; value; value = value->next)
        value->constant = value->region == REGION_STATE;
    Node *last_hoisted = NULL;
    for (Node *node = graph->first, *next = NULL; node; node = next) {
        next = node->next;
        bool hoisted = is_constant(node);
        for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
            if (!node->operands[i])
                continue;
            Value root = node->operands[i]->root;
            root->constant |= hoisted;
            root->kept |= root->constant && !hoisted;
        }
        if (hoisted) {
            node->part = PROGRAM_PREPARE;
            graph_move(graph, node, last_hoisted);
            last_hoisted = node;
        }
    }
}

Status graph_lower(const Graph *graph, Executable executables[PROGRAM_PARTS])
{
    for (const Node *node = graph->first; node; node = node->next) {
        Call call = node_call(node, NULL);
        TRY(executable_append(&executables[node->part], &call));
        stage_beat();
    }
    return STATUS_OK;
}

void graph_bind(const Graph *graph, Executable executables[PROGRAM_PARTS], void *const bases[REGION_COUNT])
{
    size_t bound[PROGRAM_PARTS] = {0};
    for (ProgramPart part = 0; part < PROGRAM_PARTS; part++)
        executable_forget(&executables[part]);
    for (const Node *node = graph->first; node; node = node->next)
        executables[node->part].jobs[bound[node->part]++].call = node_call(node, bases);
}
