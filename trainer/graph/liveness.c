/* Finds when each value is in use, lets outputs take over the memory of dying inputs, and packs the arena. */
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/graph/arena.h"
#include "trainer/graph/compile.h"

/* Time counts the nodes from 1. Before it, the batch is copied in. */
static const size_t FOREVER = SIZE_MAX;

static Lifetime *lifetime_of(Lifetime *lifetimes, Value x)
{
    return x && x->root->lifetime ? &lifetimes[x->root->lifetime - 1] : NULL;
}

static size_t begin_lifetime(Lifetime *lifetimes, size_t count, Value root, size_t time)
{
    lifetimes[count] =
        (Lifetime){.first = time, .last = root->kept ? FOREVER : time, .bytes = value_bytes(root)};
    root->lifetime = count + 1;
    return count + 1;
}

static size_t find_lifetimes(Graph *graph, Lifetime *lifetimes)
{
    size_t count = begin_lifetime(lifetimes, 0, graph->inputs, 0);
    size_t time = 1;
    for (const Node *node = graph->first; node; node = node->next, time++) {
        for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
            Value x = node->operands[i];
            if (!x || x->root->region != REGION_ARENA)
                continue;
            if (!x->root->lifetime)
                count = begin_lifetime(lifetimes, count, x->root, time);
            else if (!x->root->kept)
                lifetime_of(lifetimes, x)->last = time;
        }
    }
    return count;
}

/* Whether the output may lie exactly over every operand of the node that is in `dying`. */
static bool may_take_over(Lifetime *lifetimes, const Node *node, int output, const Lifetime *dying)
{
    Value y = node->operands[output];
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        Value x = node->operands[i];
        if (lifetime_of(lifetimes, x) == dying &&
            !(call_may_overwrite(node->kind, output, i) && x->type == y->type && value_is_whole(x)))
            return false;
    }
    return true;
}

static void reuse_input(Lifetime *lifetimes, const Node *node, int output, size_t time)
{
    Value y = node->operands[output];
    Lifetime *born = lifetime_of(lifetimes, y);
    if (!born || born->first != time || y != y->root)
        return;
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        Lifetime *dying = lifetime_of(lifetimes, node->operands[i]);
        if (dying && dying->first < time && dying->last == time && dying->bytes == born->bytes &&
            may_take_over(lifetimes, node, output, dying)) {
            dying->last = born->last;
            born->bytes = 0;
            y->lifetime = node->operands[i]->root->lifetime;
            return;
        }
    }
}

void graph_plan_memory(Graph *graph)
{
    size_t values = 0;
    for (Value value = graph->values; value; value = value->next)
        values++;
    Lifetime *lifetimes = memory_new(values, sizeof *lifetimes);
    size_t count = find_lifetimes(graph, lifetimes);

    size_t time = 1;
    for (const Node *node = graph->first; node; node = node->next, time++)
        for (int i = 0; i < CALL_MAX_OPERANDS; i++)
            reuse_input(lifetimes, node, i, time);

    graph->arena_bytes = arena_pack(lifetimes, count);
    for (Value value = graph->values; value; value = value->next)
        if (value->lifetime)
            value->offset = lifetime_of(lifetimes, value)->offset;
    free(lifetimes);
}
