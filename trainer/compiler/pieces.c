/* The gradient of a slice is padded with zeros to the size of the whole, and those of several slices are
 * added up. Where they do not overlap, that sum is one concatenation of the pieces. */
#include "trainer/compiler/passes.h"
#include "trainer/operations/operations.h"

/* The parts of a concatenation that are not zeros, in order. */
typedef struct {
    Value parts[2 * NODE_OPERANDS];
    int64_t places[2 * NODE_OPERANDS];
    int count;
} Pieces;

static bool is_zeros(Value x)
{
    return x->node->operation == &constant_operation && x->node->attributes.number == 0;
}

static void gather_pieces(const Node *joining, Pieces *pieces)
{
    int64_t place = 0;
    for (int i = 0; node_reads(joining, i); i++) {
        Value part = joining->operands[i];
        if (!is_zeros(part)) {
            int at = pieces->count++;
            for (; at > 0 && pieces->places[at - 1] > place; at--) {
                pieces->parts[at] = pieces->parts[at - 1];
                pieces->places[at] = pieces->places[at - 1];
            }
            pieces->parts[at] = part;
            pieces->places[at] = place;
        }
        place += part->shape.dims[joining->attributes.axis];
    }
}

static bool overlap(const Pieces *pieces, int axis)
{
    for (int i = 1; i < pieces->count; i++)
        if (pieces->places[i - 1] + pieces->parts[i - 1]->shape.dims[axis] > pieces->places[i])
            return true;
    return false;
}

/* With zeros wherever there is no piece. */
static Value assemble(const Pieces *pieces, Value like, int axis)
{
    Value parts[4 * NODE_OPERANDS + 1];
    int count = 0;
    int64_t reached = 0;
    for (int i = 0; i <= pieces->count; i++) {
        int64_t place = i < pieces->count ? pieces->places[i] : like->shape.dims[axis];
        if (place > reached)
            parts[count++] = filled(network_of(like), shape_resize(like->shape, axis, place - reached), 0);
        if (i == pieces->count)
            break;
        parts[count++] = pieces->parts[i];
        reached = place + pieces->parts[i]->shape.dims[axis];
    }
    return concat(parts, count, axis);
}

static bool is_term(Value x, Value sum)
{
    return x->node->operation == &concat_operation && x->readers == 1 && x->type == sum->type &&
           shape_equal(x->shape, sum->shape);
}

static void join_terms(Node *addition)
{
    Value a = addition->operands[ARGUMENT_A];
    Value b = addition->operands[ARGUMENT_B];
    Value sum = node_result(addition);
    if (!is_term(a, sum) || !is_term(b, sum) || a->node->attributes.axis != b->node->attributes.axis)
        return;
    int axis = a->node->attributes.axis;
    Pieces pieces = {0};
    gather_pieces(a->node, &pieces);
    gather_pieces(b->node, &pieces);
    if (pieces.count < 2 || overlap(&pieces, axis))
        return;
    network_seek(addition->network, addition);
    value_replace(sum, cast(assemble(&pieces, sum, axis), sum->type));
}

void pass_pieces(Network *network, const CompileOptions *options)
{
    if (!(options->fusions & FUSION_PIECES))
        return;
    for (Node *node = network->first, *next = NULL; node; node = next) {
        next = node->next;
        if (node_is_formula(node, ELEMENT_ADD, FORMULA_Y))
            join_terms(node);
    }
    network_seek(network, NULL);
}
