/* A graph: a list of operations on tensors that have types and shapes but no memory yet.
 *
 * A task builds the forward pass from layers (layers.h); graph_compile (compile.h) does the rest. The first
 * failure sticks to the graph and building goes on regardless, so models check nothing. A graph owns its
 * values and nodes. */
#ifndef TRAINER_GRAPH_GRAPH_H
#define TRAINER_GRAPH_GRAPH_H

#include "trainer/graph/network.h"
#include "trainer/task.h"

/* The blocks of device memory in which values lie. */
typedef enum {
    REGION_ARENA, /* shared by all graphs, and planned by liveness within each */
    REGION_STATE, /* the network's variables */
    REGION_STEP,  /* a StepFigures; the gradients, laid out like the trained parameters; what queues await */
    REGION_COUNT
} Region;

/* The smallest aligned operand. */
typedef float Cell[TENSOR_ALIGNMENT / sizeof(float)];

/* The small figures of a step. From `votes` on they are summed over the ranks with the first gradients. */
typedef struct {
    Cell control;
    Cell squares;
    Cell loss_scale; /* that the step used */
    Cell rates;
    Cell votes;
    Cell meters[TASK_MAX_METERS];
} StepFigures;

typedef struct Node Node;

/* NULL stands for an absent operand. */
typedef struct Symbol *Value;

struct Symbol {
    Graph *graph;
    DType type;
    Shape shape;
    Value root;               /* whose memory this is a view of; else itself */
    size_t offset;            /* of a view in its root, and of a root in its region */
    const Variable *variable; /* that this is, or is a rounded copy of */
    bool detached;            /* no gradient flows back through this view */
    Value live;               /* of a sparse tensor: where each cloud's rows end (calls/calls.h) */
    Value reverse;            /* of a sparse convolution's table: the one from its inputs to its outputs */
    Value next;

    /* Of roots only. */
    Region region;
    bool kept; /* holds its contents until the graph's end */

    /* What the passes note about roots. */
    Node *writer; /* the latest */
    int writers;
    int readers;
    bool needed;
    bool constant;
    bool wants_gradient;
    Value gradient[2]; /* terms whose sum has been put off */
    size_t lifetime;   /* its place among those that liveness.c finds, from 1; 0 if it has none */
};

/* A graph runs as these programs. Preparation depends on the state alone, so it is not repeated for each
 * batch of a pass of inference. */
typedef enum { PROGRAM_PREPARE, PROGRAM_FORWARD, PROGRAM_BACKWARD, PROGRAM_PARTS } ProgramPart;

struct Node {
    CallKind kind;
    CallParams params;
    Value operands[CALL_MAX_OPERANDS];
    ProgramPart part;
    size_t layer;
    Node *previous;
    Node *next;
};

/* A named part of the network, for tables and diagnoses. */
typedef struct {
    char name[STATE_NAME_BYTES];
    char kind[48];
    Shape output;
    int64_t parameters;
    bool averaged; /* repeats a trained layer, so tables leave it out */
} Layer;

/* What distinguishes the graphs of one network. */
typedef struct {
    Entry entry;
    Batch batch;
    bool adds;    /* gradients and meters are added to those of earlier micro-batches */
    bool reduces; /* gradients are summed over the ranks */
} Variant;

typedef struct {
    Network *network;
    const Task *task;
    TaskContext context;
    DType precision;
    bool casts_weights; /* as in BackendTable */
} GraphOptions;

enum { GRAPH_MESSAGE_BYTES = 512 };

struct Graph {
    GraphOptions options;
    Variant variant;
    Status status;
    char message[GRAPH_MESSAGE_BYTES];

    Value values;
    Node *first;
    Node *last;
    Layer *layers;
    size_t layer_count;
    size_t layer_capacity;
    /* What new nodes belong to. */
    ProgramPart part;
    size_t layer;

    Value inputs;  /* the batch's device tensors, as bytes */
    Value rounded; /* all parameters in the run's precision, if any layer wants them so */
    Value loss;
    int output_count;
    struct {
        const char *name;
        Value value;
    } outputs[TASK_MAX_OUTPUTS];

    size_t arena_bytes; /* once compiled */
};

/* An empty graph. */
Graph *graph_create(const GraphOptions *options, const Variant *variant);
void graph_destroy(Graph *graph);

/* The task's forward pass. */
Status graph_build(const GraphOptions *options, const Variant *variant, Graph **graph);

void graph_fail(Graph *graph, Status status, const char *format, ...) PRINTF_LIKE(3);

static inline const Settings *graph_settings(const Graph *graph)
{
    return graph->options.context.settings;
}

static inline bool graph_trains(const Graph *graph)
{
    return graph->variant.entry == ENTRY_TRAIN;
}

/* This batch's part in the step's means, over all ranks and micro-batches. */
float graph_share(const Graph *graph);

/* ---- Values ---- */

Value value_new(Graph *graph, DType type, Shape shape);
Value value_like(Value model);
Value value_at(Graph *graph, Region region, size_t offset, DType type, Shape shape);

/* A stretch of a region, as an fp32 vector. */
Value value_floats(Graph *graph, Region region, size_t offset, size_t bytes);

/* In memory order, so filters are channels-last. */
Value value_of_variable(Graph *graph, const Variable *variable);

/* The rows that a queue takes in when the step ends: fp32 [data.batch, its channels]. */
Value value_of_arrivals(Graph *graph, const Variable *queue);

/* The same memory, from `offset` bytes on, which must keep it aligned. */
Value value_view(Value x, size_t offset, DType type, Shape shape);

/* Without memory if `bases` is NULL. */
Tensor value_tensor(Value x, void *const bases[REGION_COUNT]);

static inline int64_t value_count(Value x)
{
    return shape_count(x->shape);
}

static inline size_t value_bytes(Value x)
{
    return (size_t)value_count(x) * dtype_bytes(x->type);
}

static inline int64_t value_channels(Value x)
{
    return x->shape.dims[x->shape.rank - 1];
}

static inline int64_t value_rows(Value x)
{
    return value_count(x) / value_channels(x);
}

static inline bool value_is_whole(Value x)
{
    return value_bytes(x) == value_bytes(x->root);
}

/* ---- Nodes ---- */

/* Appends a node, as in EMIT(graph, CALL_ADD, .operands = {[ADD_A] = a, [ADD_B] = b, [ADD_Y] = y}). */
#define EMIT(graph, what, ...) graph_append(graph, &(Node){.kind = (what), __VA_ARGS__})
Node *graph_append(Graph *graph, const Node *node);

/* Puts the node after `place`, or first if that is NULL. */
void graph_move(Graph *graph, Node *node, Node *place);
void graph_remove(Graph *graph, Node *node);

/* Brings `writer`, `writers` and `readers` up to date. Being kept counts as being read. */
void graph_count_uses(Graph *graph);

Call node_call(const Node *node, void *const bases[REGION_COUNT]);
Access node_access(const Node *node, int operand);

static inline bool node_reads(const Node *node, int operand)
{
    Access access = node_access(node, operand);
    return access == ACCESS_READ || access == ACCESS_UPDATE;
}

static inline bool node_writes(const Node *node, int operand)
{
    Access access = node_access(node, operand);
    return access == ACCESS_WRITE || access == ACCESS_UPDATE;
}

#endif
