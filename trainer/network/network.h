/* A network: what is computed, as a list of operations on values that are each assigned once.
 *
 * Values have PyTorch's axes, and neither memory nor layout. A task builds its network in fp32, from layers
 * (models/layers.h) and operations (operations/operations.h), and the compiler turns it into a program. The
 * first failure sticks to the network and building goes on regardless, so models check nothing. A network
 * owns its nodes and values. */
#ifndef TRAINER_NETWORK_NETWORK_H
#define TRAINER_NETWORK_NETWORK_H

#include "base/text.h"
#include "trainer/calls/elements.h"
#include "trainer/network/shape.h"
#include "trainer/network/variables.h"
#include "trainer/task.h"

typedef struct Node Node;
typedef struct Operation Operation;

/* NULL stands for an absent operand. */
typedef struct Symbol *Value;

struct Symbol {
    Node *node; /* that makes it */
    DType type;
    Shape shape;
    size_t number; /* from 0 within the network, for tables by value */
    int readers;   /* as of the latest network_prune */
    Value next;
};

/* What runs when. Preparation depends on the state alone, so it is not repeated for each batch of a pass of
 * inference. */
typedef enum { PROGRAM_PREPARE, PROGRAM_FORWARD, PROGRAM_BACKWARD, PROGRAM_PARTS } ProgramPart;

/* An operation that is one call has its operands in that call's places. Most others have their inputs from 0
 * on, and one RESULT. */
enum { NODE_OPERANDS = CALL_MAX_OPERANDS, RESULT = NODE_OPERANDS - 1 };

/* What an operation needs beyond its operands. Which member it has stands at its row. */
typedef union {
    CallParams call;
    struct {
        Element element;
        Formula formula;
    };
    struct {
        int axis;
        int64_t first;
        int64_t count;
    };
    float number;
    Axes axes;
    const Variable *variable;
    const char *name;
    int meter;
} Attributes;

struct Node {
    const Operation *operation;
    Value operands[NODE_OPERANDS]; /* inputs and outputs alike */
    Attributes attributes;
    /* Of the result, where the inputs do not tell. */
    Shape shape;
    DType type;
    bool narrows;    /* `type` is to be the run's precision */
    bool has_effect; /* it changes the state or hands something out, so it stays even if nothing reads it */

    Network *network;
    ProgramPart part;
    size_t layer;
    Node *previous;
    Node *next;
};

/* A named part of the network, for tables, errors and diagnoses. */
typedef struct {
    char name[STATE_NAME_BYTES];
    char kind[48];
    Shape output;
    int64_t parameters;
    bool averaged; /* repeats a trained layer, so tables leave it out */
} Layer;

typedef struct {
    Layer *items; /* the first is the nameless one, for what comes before any other */
    size_t count;
    size_t capacity;
} Layers;

/* The line that stands before a layer's work in a listing. */
void layer_print_heading(const Layer *layer, ProgramPart part, Text *text);

/* What follows the name of an element's function there. */
static inline const char *formula_suffix(Formula formula)
{
    return formula == FORMULA_Y ? "" : formula == FORMULA_DA ? ".da" : ".db";
}

/* What all networks of one learner are built from. */
typedef struct {
    Variables *variables;
    const Task *task;
    TaskContext context;
} NetworkSource;

enum { NETWORK_MESSAGE_BYTES = 512 };

struct Network {
    NetworkSource source;
    Entry entry;
    Batch batch;
    Status status;
    char message[NETWORK_MESSAGE_BYTES];

    Node *first;
    Node *last;
    Value values;
    size_t value_count;
    Layers layers;
    Value loss;

    /* What new nodes belong to, and the one that they go before; NULL for the end. */
    ProgramPart part;
    size_t layer;
    Node *cursor;
};

Network *network_create(const NetworkSource *source, Entry entry, const Batch *batch);
void network_destroy(Network *network);

/* The task's forward pass. */
Status network_build(const NetworkSource *source, Entry entry, const Batch *batch, Network **network);

void network_fail(Network *network, Status status, const char *format, ...) PRINTF_LIKE(3);

/* The failure that has stuck, if any, as this thread's error. */
Status network_status(const Network *network);

/* Removes the nodes that nothing depends on, and counts the readers of each value. */
void network_prune(Network *network);

/* Checks that every value is made before it is read, and has the type and shape that its rule gives. */
Status network_verify(Network *network);

/* A line for each node. */
void network_print(const Network *network, Text *text);

static inline const Settings *network_settings(const Network *network)
{
    return network->source.context.settings;
}

static inline bool network_trains(const Network *network)
{
    return network->entry == ENTRY_TRAIN;
}

/* ---- Nodes ---- */

/* Adds a node and yields its first result: APPLY(network, &resize_operation, .operands = {x}, .shape = to).
 */
#define APPLY(network, ...) network_apply(network, &(Node){.operation = __VA_ARGS__})
Value network_apply(Network *network, const Node *node);

/* Makes new nodes go before this one, in its part and layer. NULL stands for the end. */
void network_seek(Network *network, Node *node);

/* For shape rules: gives an output its type and shape. */
void node_yield(Node *node, int operand, DType type, Shape shape);

/* For shape rules: the inputs do not suit the operation. The message gets the layer's name. */
void node_fail(const Node *node, const char *format, ...) PRINTF_LIKE(2);

void node_move_before(Node *node, Node *place);

static inline bool node_makes(const Node *node, int operand)
{
    return node->operands[operand] && node->operands[operand]->node == node;
}

static inline bool node_reads(const Node *node, int operand)
{
    return node->operands[operand] && node->operands[operand]->node != node;
}

/* The first output, through which alone gradients flow; NULL if there is none. */
Value node_result(const Node *node);

static inline const char *node_layer_name(const Node *node)
{
    return node->network->layers.items[node->layer].name;
}

/* ---- Values ---- */

/* Takes a value over as an output. The node that has made it so far is removed, so nothing may read
 * any other output of that. */
void node_take_over(Node *node, int operand, Value value);

/* Has the node that makes `fresh`, which nothing reads any longer, make `old` in its place. */
void value_replace(Value old, Value fresh);

static inline Network *network_of(Value x)
{
    return x->node->network;
}

static inline int64_t value_count(Value x)
{
    return shape_count(x->shape);
}

static inline int64_t value_samples(Value x)
{
    return x->shape.dims[0];
}

static inline int64_t value_channels(Value x)
{
    return x->shape.dims[1];
}

static inline bool dtype_is_narrow(DType type)
{
    return type == DTYPE_BF16 || type == DTYPE_F16;
}

static inline bool dtype_is_real(DType type)
{
    return type == DTYPE_F32 || dtype_is_narrow(type);
}

#endif
