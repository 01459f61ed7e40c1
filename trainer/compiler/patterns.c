/* The fusions that are more than work on elements: what products and norm layers can do as they read and
 * write. Whatever these patterns leave is the general fuser's. */
#include "trainer/compiler/passes.h"
#include "trainer/operations/operations.h"

/* Whether every input has the result's type and shape, as those of a fused call must. */
static bool is_uniform(const Node *node)
{
    Value y = node_result(node);
    for (int i = 0; i < NODE_OPERANDS; i++) {
        Value x = node->operands[i];
        if (x && (x->type != y->type || !shape_equal(x->shape, y->shape)))
            return false;
    }
    return true;
}

static bool is_addition(const Node *node)
{
    return node_is_formula(node, ELEMENT_ADD, FORMULA_Y) && is_uniform(node);
}

/* The activation of which the node is that formula, if calls have it. */
static Activation activation_of(const Node *node, Formula formula)
{
    static const Element elements[] = {[ACTIVATION_RELU] = ELEMENT_RELU,
                                       [ACTIVATION_RELU6] = ELEMENT_RELU6,
                                       [ACTIVATION_SIGMOID] = ELEMENT_SIGMOID,
                                       [ACTIVATION_SILU] = ELEMENT_SILU};
    for (Activation activation = ACTIVATION_RELU; activation <= ACTIVATION_SILU; activation++)
        if (node_is_formula(node, elements[activation], formula) && is_uniform(node))
            return activation;
    return ACTIVATION_NONE;
}

/* ---- A norm layer's gradient starts as dz = (dy + dy2) * activation' ---- */

static bool is_first_reader(const Node *node, Value x)
{
    for (const Node *other = x->node->next; other != node; other = other->next)
        for (int i = 0; i < NODE_OPERANDS; i++)
            if (other->operands[i] == x)
                return false;
    return true;
}

/* Whether the activation took the layer's own output, which x and the coefficients give again. */
static bool follows_at_once(const Node *slope, const Node *backward)
{
    Value output = backward->operands[NORM_GRADIENT_COEFFICIENTS]->node->operands[BATCH_NORM_Y];
    Value y = slope->operands[ARGUMENT_Y];
    return (y ? y->node : slope)->operands[ARGUMENT_A] == output;
}

static bool absorb_slope(Node *backward)
{
    const Node *slope = backward->operands[NORM_GRADIENT_DY]->node;
    Activation activation = activation_of(slope, FORMULA_DA);
    if (activation == ACTIVATION_NONE)
        return false;
    if (!follows_at_once(slope, backward)) {
        if (!slope->operands[ARGUMENT_Y])
            return false;
        backward->operands[NORM_GRADIENT_Y] = slope->operands[ARGUMENT_Y];
    }
    backward->attributes.call.norm.activation = activation;
    backward->operands[NORM_GRADIENT_DY] = slope->operands[ARGUMENT_DY];
    return true;
}

/* A term that need never be stored is better added by the general fuser, as it is computed. */
static bool is_stored(Value term)
{
    const Operation *operation = term->node->operation;
    return operation != &expand_operation && (operation != &element_operation || term->readers > 1);
}

static void absorb_terms(Node *backward)
{
    const Node *addition = backward->operands[NORM_GRADIENT_DY]->node;
    if (!is_addition(addition) || !is_stored(addition->operands[ARGUMENT_A]) ||
        !is_stored(addition->operands[ARGUMENT_B]))
        return;
    backward->operands[NORM_GRADIENT_DY] = addition->operands[ARGUMENT_A];
    backward->operands[NORM_GRADIENT_DY2] = addition->operands[ARGUMENT_B];
}

static bool takes_gradient_tail(const Node *node, unsigned fusions)
{
    return node->operation == &conv_transposed_operation && (fusions & FUSION_GRADIENT_TAILS) &&
           conv_is_pointwise(&node->attributes.call.conv);
}

/* Whether the terms of dy are better added by the product that makes the second, as dz is then not stored. */
static bool is_added_sooner(const Node *backward, Value dz, unsigned fusions)
{
    const Node *addition = backward->operands[NORM_GRADIENT_DY]->node;
    return is_addition(addition) && takes_gradient_tail(addition->operands[ARGUMENT_B]->node, fusions) &&
           dz->readers == 1 && !backward->operands[NORM_GRADIENT_Y];
}

static void fuse_norm_gradient(Node *backward, unsigned fusions)
{
    Value *operands = backward->operands;
    Value dz = operands[NORM_GRADIENT_DY];
    if (!is_first_reader(backward, dz))
        return;
    if ((!absorb_slope(backward) || operands[NORM_GRADIENT_DY]->readers == 1) &&
        !is_added_sooner(backward, dz, fusions))
        absorb_terms(backward);
    /* It is stored only where others read it, or where x and one dy do not give it again. */
    if (operands[NORM_GRADIENT_DY] != dz &&
        (dz->readers > 1 || operands[NORM_GRADIENT_Y] || operands[NORM_GRADIENT_DY2]))
        node_take_over(backward, NORM_GRADIENT_DZ, dz);
}

/* ---- A layer norm stands in a stream of residuals, which is added up before it and, going back, after ----
 */

/* The result of a matrix product, if x is that in any shape and type. It lies as a layer norm needs it. */
static Value as_product(Value x)
{
    if (node_is_formula(x->node, ELEMENT_COPY, FORMULA_Y) && x->type == DTYPE_F32)
        x = x->node->operands[ARGUMENT_A];
    const Node *maker = x->node->operation == &reshape_operation ? x->node->operands[0]->node : x->node;
    return maker->operation == &matmul_operation ? x : NULL;
}

static void absorb_sum(Node *norm)
{
    Value sum = norm->operands[LAYER_NORM_X];
    const Value *terms = sum->node->operands;
    if (!is_addition(sum->node) || !is_first_reader(norm, sum))
        return;
    Argument branch = as_product(terms[ARGUMENT_B]) ? ARGUMENT_B : ARGUMENT_A;
    norm->operands[LAYER_NORM_ADDEND] = as_product(terms[branch]);
    if (!norm->operands[LAYER_NORM_ADDEND])
        return;
    norm->operands[LAYER_NORM_X] = terms[branch == ARGUMENT_A ? ARGUMENT_B : ARGUMENT_A];
    node_take_over(norm, LAYER_NORM_SUM, sum);
}

static bool comes_before(const Node *node, const Node *other)
{
    while (node && node != other)
        node = node->next;
    return node != NULL;
}

/* The norm's gradient stays where it is, since those of gamma and beta are read before the addition. */
static bool absorb_addend(const Node *addition, Value dx, Value other)
{
    Node *backward = dx->node;
    if (backward->operation != &layer_norm_gradient_operation ||
        dx != backward->operands[LAYER_NORM_BACKWARD_DX] || dx->readers != 1 ||
        backward->operands[LAYER_NORM_BACKWARD_ADDEND] || !is_stored(other) ||
        !comes_before(other->node, backward))
        return false;
    backward->operands[LAYER_NORM_BACKWARD_ADDEND] = other;
    value_replace(node_result(addition), dx);
    return true;
}

static void fuse_residual_stream(Node *node)
{
    Value a = node->operands[ARGUMENT_A];
    Value b = node->operands[ARGUMENT_B];
    if (node->operation == &layer_norm_operation)
        absorb_sum(node);
    else if (is_addition(node) && !absorb_addend(node, a, b))
        absorb_addend(node, b, a);
}

/* ---- A product or a norm layer ends as activation(... + residual) ---- */

typedef struct {
    Value *residual;        /* NULL: it takes none */
    Activation *activation; /* NULL: there is no tail to fill */
    Value *activated;       /* if it has this, it takes the activation's slope and not the activation */
} Tail;

/* A node that changes the state must not pass another that does. */
static bool can_move_to(const Node *node, const Node *place)
{
    for (const Node *passed = node->next; passed != place; passed = passed->next)
        if (node->has_effect && passed->has_effect)
            return false;
    return node->part == place->part;
}

/* The tail of the node that makes x, if it has no activation yet and can take the place of x's only reader.
 */
static Tail open_tail(Value x, const Node *reader, unsigned fusions)
{
    Node *node = x->node;
    CallParams *params = &node->attributes.call;
    Tail tail = {0};
    if (node->operation->call == CALL_CONV && (fusions & FUSION_CONV_TAILS))
        tail = (Tail){&node->operands[CONV_RESIDUAL], .activation = &params->conv.activation};
    if (takes_gradient_tail(node, fusions))
        tail = (Tail){&node->operands[CONV_BACKWARD_DATA_RESIDUAL], &params->conv.activation,
                      &node->operands[CONV_BACKWARD_DATA_ACTIVATED]};
    if (node->operation == &matmul_operation && (fusions & FUSION_CONV_TAILS))
        tail = (Tail){.activation = &params->matmul.activation};
    if (node->operation == &batch_norm_operation && (fusions & FUSION_NORM_TAILS))
        tail = (Tail){&node->operands[BATCH_NORM_RESIDUAL], .activation = &params->norm.activation};
    bool open = tail.activation && *tail.activation == ACTIVATION_NONE && x->readers == 1;
    return open && can_move_to(node, reader) ? tail : (Tail){0};
}

static void absorb_reader(Value x, Node *reader)
{
    node_move_before(x->node, reader);
    value_replace(node_result(reader), x);
}

static bool fuse_residual(Node *addition, Value term, Value other, unsigned fusions)
{
    Tail tail = open_tail(term, addition, fusions);
    if (!tail.residual || *tail.residual)
        return false;
    *tail.residual = other;
    absorb_reader(term, addition);
    return true;
}

static void fuse_tail(Node *node, unsigned fusions)
{
    Value a = node->operands[ARGUMENT_A];
    Value b = node->operands[ARGUMENT_B];
    if (is_addition(node)) {
        /* The term that comes later has less far to move. */
        bool a_is_later = a->number > b->number;
        if (!fuse_residual(node, a_is_later ? a : b, a_is_later ? b : a, fusions))
            fuse_residual(node, a_is_later ? b : a, a_is_later ? a : b, fusions);
        return;
    }
    Value activated = node->operands[ARGUMENT_Y];
    Activation activation = activation_of(node, activated ? FORMULA_DA : FORMULA_Y);
    Value x = activated ? node->operands[ARGUMENT_DY] : a;
    Tail tail = activation == ACTIVATION_NONE ? (Tail){0} : open_tail(x, node, fusions);
    if (!tail.activation || !tail.activated != !activated)
        return;
    *tail.activation = activation;
    if (activated)
        *tail.activated = activated;
    absorb_reader(x, node);
}

/* The gradients come first, as a slope that they absorb no longer reads its activation's input. */
void pass_patterns(Network *network, const CompileOptions *options)
{
    for (Node *node = network->first; node; node = node->next)
        if (node->operation == &norm_gradient_operation && (options->fusions & FUSION_NORM_TAILS))
            fuse_norm_gradient(node, options->fusions);
    network_prune(network);
    for (Node *node = network->first, *next = NULL; node; node = next) {
        next = node->next;
        fuse_tail(node, options->fusions);
    }
    for (Node *node = network->first, *next = NULL; node && (options->fusions & FUSION_LAYER_NORM_SUMS);
         node = next) {
        next = node->next;
        fuse_residual_stream(node);
    }
}
