/* Greedy packing: the largest block first, each into the lowest gap that holds it. */
#include "trainer/compiler/arena.h"

#include <stdlib.h>

#include "base/memory.h"
#include "trainer/calls/calls.h"

/* Ties go by place in the array, so that the plan does not depend on the C library's sort. */
static int larger_first(const void *left, const void *right)
{
    const Lifetime *a = *(Lifetime *const *)left;
    const Lifetime *b = *(Lifetime *const *)right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a > b) - (a < b);
}

static size_t end_of(const Lifetime *block)
{
    return block->offset + round_up(block->bytes, TENSOR_ALIGNMENT);
}

/* `placed` is in order of offset. */
static size_t lowest_gap(Lifetime *const *placed, size_t count, const Lifetime *block)
{
    size_t offset = 0;
    for (size_t i = 0; i < count && placed[i]->offset < offset + block->bytes; i++)
        if (placed[i]->first <= block->last && block->first <= placed[i]->last && end_of(placed[i]) > offset)
            offset = end_of(placed[i]);
    return offset;
}

size_t arena_pack(Lifetime *blocks, size_t count)
{
    Lifetime **order = memory_new(count, sizeof(Lifetime *));
    for (size_t i = 0; i < count; i++)
        order[i] = &blocks[i];
    qsort(order, count, sizeof(Lifetime *), larger_first);

    /* The front of `order` holds the blocks placed so far, and is kept sorted by offset. */
    size_t bytes = 0;
    for (size_t placed = 0; placed < count; placed++) {
        Lifetime *block = order[placed];
        block->offset = lowest_gap(order, placed, block);
        size_t at = placed;
        for (; at > 0 && order[at - 1]->offset > block->offset; at--)
            order[at] = order[at - 1];
        order[at] = block;
        if (end_of(block) > bytes)
            bytes = end_of(block);
    }
    free(order);
    return bytes;
}
