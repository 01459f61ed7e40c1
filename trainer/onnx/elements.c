/* The rows of calls/elements.h in ONNX's operators. Those of dropout and of the losses have none. */
#include <math.h>

#include "trainer/onnx/translation.h"

typedef struct {
    OnnxGraph *graph;
    Wire a;
    Wire b;
} Arguments;

static Wire same(Arguments x)
{
    return x.a;
}

static Wire square(Arguments x)
{
    return ONNX(x.graph, "Mul", {x.a, x.a});
}

static Wire inverse_root(Arguments x)
{
    return ONNX(x.graph, "Reciprocal", {ONNX(x.graph, "Sqrt", {x.a})});
}

static Wire relu6(Arguments x)
{
    return ONNX(x.graph, "Clip", {x.a, onnx_number(x.graph, 0), onnx_number(x.graph, 6)});
}

static Wire silu(Arguments x)
{
    return ONNX(x.graph, "Mul", {x.a, ONNX(x.graph, "Sigmoid", {x.a})});
}

static Wire mish(Arguments x)
{
    return ONNX(x.graph, "Mul", {x.a, ONNX(x.graph, "Tanh", {ONNX(x.graph, "Softplus", {x.a})})});
}

/* In the order that runtimes recognise, and merge into one kernel. */
static Wire gelu(Arguments x)
{
    Wire error = ONNX(x.graph, "Erf", {ONNX(x.graph, "Div", {x.a, onnx_number(x.graph, M_SQRT2)})});
    Wire twice = ONNX(x.graph, "Mul", {x.a, ONNX(x.graph, "Add", {error, onnx_number(x.graph, 1)})});
    return ONNX(x.graph, "Mul", {twice, onnx_number(x.graph, 0.5)});
}

static Wire gelu_tanh(Arguments x)
{
    OnnxGraph *graph = x.graph;
    Wire curve = ONNX(graph, "Mul", {square(x), onnx_number(graph, 0.044715 * sqrt(8 / M_PI))});
    Wire cubic = ONNX(graph, "Mul", {x.a, ONNX(graph, "Add", {curve, onnx_number(graph, sqrt(8 / M_PI))})});
    return ONNX(graph, "Mul", {x.a, ONNX(graph, "Sigmoid", {cubic})});
}

static Wire less(Arguments x)
{
    return ONNX(x.graph, "Cast", {ONNX(x.graph, "Less", {x.a, x.b})}, {ONNX_INT("to", ONNX_FLOAT)});
}

static Wire equal(Arguments x)
{
    return ONNX(x.graph, "Cast", {ONNX(x.graph, "Equal", {x.a, x.b})}, {ONNX_INT("to", ONNX_FLOAT)});
}

static Wire gate(Arguments x)
{
    Wire holds = ONNX(x.graph, "Cast", {x.b}, {ONNX_INT("to", ONNX_BOOL)});
    return ONNX(x.graph, "Where", {holds, x.a, onnx_number(x.graph, 0)});
}

static Wire hard_gate(Arguments x)
{
    return ONNX(x.graph, "HardSigmoid", {x.a}, {ONNX_REAL("alpha", 1.0F / 6)});
}

/* Either one operator says it, or a function composes it. */
static const struct {
    const char *type;
    Wire (*compose)(Arguments x);
    bool wants_whole_a; /* the operator broadcasts b alone */
} ROWS[ELEMENT_COUNT] = {
    [ELEMENT_COPY] = {.compose = same},
    [ELEMENT_ADD] = {.type = "Add"},
    [ELEMENT_SUB] = {.type = "Sub"},
    [ELEMENT_MUL] = {.type = "Mul"},
    [ELEMENT_DIV] = {.type = "Div"},
    [ELEMENT_MAXIMUM] = {.type = "Max"},
    [ELEMENT_MINIMUM] = {.type = "Min"},
    [ELEMENT_ABS] = {.type = "Abs"},
    [ELEMENT_SQUARE] = {.compose = square},
    [ELEMENT_SQRT] = {.type = "Sqrt"},
    [ELEMENT_RSQRT] = {.compose = inverse_root},
    [ELEMENT_POWER] = {.type = "Pow"},
    [ELEMENT_EXP] = {.type = "Exp"},
    [ELEMENT_LOG] = {.type = "Log"},
    [ELEMENT_SIN] = {.type = "Sin"},
    [ELEMENT_COS] = {.type = "Cos"},
    [ELEMENT_FLOOR] = {.type = "Floor"},
    [ELEMENT_ROUND] = {.type = "Round"},
    [ELEMENT_RELU] = {.type = "Relu"},
    [ELEMENT_RELU6] = {.compose = relu6},
    [ELEMENT_SIGMOID] = {.type = "Sigmoid"},
    [ELEMENT_SILU] = {.compose = silu},
    [ELEMENT_LEAKY_RELU] = {.type = "PRelu", .wants_whole_a = true},
    [ELEMENT_CELU] = {.type = "Elu"}, /* the same at alpha 1, and better known to runtimes */
    [ELEMENT_MISH] = {.compose = mish},
    [ELEMENT_TANH] = {.type = "Tanh"},
    [ELEMENT_SOFTPLUS] = {.type = "Softplus"},
    [ELEMENT_GELU] = {.compose = gelu},
    [ELEMENT_GELU_TANH] = {.compose = gelu_tanh},
    [ELEMENT_ERF] = {.type = "Erf"},
    [ELEMENT_HARD_SIGMOID] = {.compose = hard_gate},
    [ELEMENT_HARD_SWISH] = {.type = "HardSwish"},
    [ELEMENT_LESS] = {.compose = less},
    [ELEMENT_EQUAL] = {.compose = equal},
    [ELEMENT_GATE] = {.compose = gate},
    [ELEMENT_AT_LEAST] = {.type = "Max"},
};

Wire translate_element(Translation *self, const Node *node)
{
    Element element = node->attributes.element;
    if (node->attributes.formula != FORMULA_Y || (!ROWS[element].type && !ROWS[element].compose)) {
        node_fail(node, "%s%s cannot be exported to ONNX", element_name(element),
                  formula_suffix(node->attributes.formula));
        return WIRE_ABSENT;
    }
    Value a = node->operands[ARGUMENT_A];
    Value y = node->operands[RESULT];
    Arguments x = {self->graph, .a = wire_of(self, a)};
    x.b = wire_of(self, node->operands[ARGUMENT_B]);
    if (ROWS[element].wants_whole_a && !shape_equal(a->shape, y->shape))
        x.a = ONNX(self->graph, "Expand", {x.a, sizes_wire(self, sizes_of(self, y))});
    return ROWS[element].type ? ONNX(self->graph, ROWS[element].type, {x.a, x.b}) : ROWS[element].compose(x);
}
