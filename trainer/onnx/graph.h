/* An ONNX model in the making, in the operators of opset 17.
 *
 * The graph copies what it is given, weights apart, and owns all that it returns. Nodes may be nested in each
 * other's arguments: any order of evaluation gives a sound graph. */
#ifndef TRAINER_ONNX_GRAPH_H
#define TRAINER_ONNX_GRAPH_H

#include "base/dtype.h"
#include "base/error.h"

typedef struct OnnxGraph OnnxGraph;

/* A tensor, by its name. */
typedef const char *Wire;

/* For an optional input that others follow. NULL ends the inputs. */
#define WIRE_ABSENT ""

/* ONNX's own numbers. */
typedef enum { ONNX_FLOAT = 1, ONNX_INT32 = 6, ONNX_INT64 = 7, ONNX_BOOL = 9 } OnnxType;

/* In the shape of an input or output: the size of the batch. */
enum { ONNX_SAMPLES = -1 };

OnnxGraph *onnx_create(const char *name);
void onnx_destroy(OnnxGraph *graph);

/* Later nodes are named after this layer. */
void onnx_enter_layer(OnnxGraph *graph, const char *layer);

/* Adds an entry to the model's metadata. */
void onnx_note(OnnxGraph *graph, const char *key, const char *format, ...) PRINTF_LIKE(3);

/* No two in a model may have the same name, not even within a body. */
Wire onnx_input(OnnxGraph *graph, const char *name, OnnxType type, Shape shape);
void onnx_output(OnnxGraph *graph, const char *name, Wire x, OnnxType type, Shape shape);

/* ---- Constants. Here and in attributes, a Shape serves as any short list of integers. ---- */

Wire onnx_number(OnnxGraph *graph, double value);
Wire onnx_integer(OnnxGraph *graph, int64_t value);
Wire onnx_list(OnnxGraph *graph, Shape integers);
Wire onnx_constant(OnnxGraph *graph, OnnxType type, Shape shape, const void *data);

/* `data` is not read before onnx_write. */
Wire onnx_weights(OnnxGraph *graph, const char *name, OnnxType type, Shape shape, const void *data);

/* ---- Nodes ---- */

typedef struct {
    const char *name;
    enum { ONNX_IS_INT, ONNX_IS_INTS, ONNX_IS_REAL, ONNX_IS_WORD, ONNX_IS_BODY } kind;
    union {
        int64_t integer;
        Shape integers;
        float real;
        const char *word;
        OnnxGraph *body;
    };
} OnnxAttribute;

#define ONNX_INT(name, value) ((OnnxAttribute){name, ONNX_IS_INT, .integer = (value)})
#define ONNX_INTS(name, value) ((OnnxAttribute){name, ONNX_IS_INTS, .integers = (value)})
#define ONNX_REAL(name, value) ((OnnxAttribute){name, ONNX_IS_REAL, .real = (value)})
#define ONNX_WORD(name, value) ((OnnxAttribute){name, ONNX_IS_WORD, .word = (value)})
#define ONNX_BODY(name, value) ((OnnxAttribute){name, ONNX_IS_BODY, .body = (value)})

enum { ONNX_MAX_INPUTS = 16, ONNX_MAX_ATTRIBUTES = 6 };

typedef struct {
    const char *type;
    Wire inputs[ONNX_MAX_INPUTS];
    OnnxAttribute attributes[ONNX_MAX_ATTRIBUTES];
    Wire *second; /* for an operator with two outputs */
} OnnxNode;

/* Adds a node and yields its first output: ONNX(graph, "Concat", {a, b}, {ONNX_INT("axis", 1)}). */
#define ONNX(graph, ...) onnx_apply(graph, &(OnnxNode){.type = __VA_ARGS__})
Wire onnx_apply(OnnxGraph *graph, const OnnxNode *node);

/* A graph for a Loop to run, which may read the wires of its parent and belongs to it. */
OnnxGraph *onnx_body(OnnxGraph *parent);

/* ---- The file ---- */

/* Protocol Buffers allow no message to be longer. */
enum { ONNX_MAX_BYTES = INT32_MAX };

size_t onnx_bytes(OnnxGraph *graph);

/* Whatever happens, `path` is either as it was or complete. */
Status onnx_write(OnnxGraph *graph, const char *path);

#endif
