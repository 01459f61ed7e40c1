/* Fills and writes ONNX's messages. No other file sees the generated structs. */
#include "trainer/onnx/graph.h"

#include <onnx.pb-c.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "ipc/onnx.h"

/* Those of ONNX 1.12. Later ones would shut out older runtimes, for operators that these can compose. */
enum { OPSET = 17, IR_VERSION = 8 };

typedef struct {
    void **items;
    size_t count;
    size_t capacity;
} List;

/* What a graph shares with the bodies within it. */
typedef struct {
    Onnx__ModelProto message;
    List notes;
    List constants;
    List graphs;
    List blocks; /* all memory but that of the lists */
    const char *layer;
    size_t names;
} Model;

struct OnnxGraph {
    Model *model;
    Onnx__GraphProto message;
    List nodes;
    List inputs;
    List outputs;
};

/* ---- Memory ---- */

static void *append(List *list, void *item)
{
    list->items = memory_grow(list->items, &list->capacity, list->count + 1, sizeof *list->items);
    return list->items[list->count++] = item;
}

static void *room(Model *model, size_t count, size_t item_bytes)
{
    return append(&model->blocks, memory_new(count, item_bytes));
}

static void *copy(Model *model, const void *data, size_t bytes)
{
    return memcpy(room(model, bytes, 1), data, bytes);
}

static char *copy_text(Model *model, const char *text)
{
    return copy(model, text, strlen(text) + 1);
}

static int64_t *copy_integers(Model *model, Shape integers)
{
    return copy(model, integers.dims, (size_t)integers.rank * sizeof *integers.dims);
}

/* An empty message of that type. */
static void *new_message(Model *model, const ProtobufCMessageDescriptor *type)
{
    void *message = room(model, 1, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

static char *fresh_name(Model *model, const char *kind)
{
    const char *slash = model->layer[0] ? "/" : "";
    return append(&model->blocks, string_format("%s%s%s_%zu", model->layer, slash, kind, model->names++));
}

/* ---- Graphs ---- */

static OnnxGraph *new_graph(Model *model, char *name)
{
    OnnxGraph *graph = append(&model->graphs, memory_new(1, sizeof *graph));
    *graph = (OnnxGraph){model, .message = ONNX__GRAPH_PROTO__INIT};
    graph->message.name = name;
    return graph;
}

OnnxGraph *onnx_create(const char *name)
{
    Model *model = memory_new(1, sizeof *model);
    *model = (Model){ONNX__MODEL_PROTO__INIT, .layer = ""};
    OnnxGraph *graph = new_graph(model, copy_text(model, name));

    Onnx__OperatorSetIdProto *opset = new_message(model, &onnx__operator_set_id_proto__descriptor);
    opset->domain = "";
    opset->has_version = true;
    opset->version = OPSET;
    Onnx__ModelProto *message = &model->message;
    message->has_ir_version = true;
    message->ir_version = IR_VERSION;
    message->producer_name = ONNX_PRODUCER;
    message->producer_version = MILLRACE_VERSION;
    message->n_opset_import = 1;
    message->opset_import = copy(model, &opset, sizeof(void *));
    message->graph = &graph->message;
    return graph;
}

OnnxGraph *onnx_body(OnnxGraph *parent)
{
    return new_graph(parent->model, fresh_name(parent->model, "body"));
}

static void free_with_items(List *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
}

void onnx_destroy(OnnxGraph *graph)
{
    Model *model = graph->model;
    for (size_t i = 0; i < model->graphs.count; i++) {
        OnnxGraph *each = model->graphs.items[i];
        free(each->nodes.items);
        free(each->inputs.items);
        free(each->outputs.items);
    }
    free_with_items(&model->graphs);
    free_with_items(&model->blocks);
    free(model->notes.items);
    free(model->constants.items);
    free(model);
}

void onnx_enter_layer(OnnxGraph *graph, const char *layer)
{
    graph->model->layer = copy_text(graph->model, layer);
}

void onnx_note(OnnxGraph *graph, const char *key, const char *format, ...)
{
    Model *model = graph->model;
    Onnx__StringStringEntryProto *note = new_message(model, &onnx__string_string_entry_proto__descriptor);
    va_list arguments;
    va_start(arguments, format);
    note->key = copy_text(model, key);
    note->value = append(&model->blocks, string_vformat(format, arguments));
    va_end(arguments);
    append(&model->notes, note);
}

/* ---- Inputs and outputs ---- */

static Onnx__TensorShapeProto *describe_shape(Model *model, Shape shape)
{
    Onnx__TensorShapeProto *described = new_message(model, &onnx__tensor_shape_proto__descriptor);
    described->n_dim = (size_t)shape.rank;
    described->dim = room(model, described->n_dim, sizeof(void *));
    for (int axis = 0; axis < shape.rank; axis++) {
        Onnx__TensorShapeProto__Dimension *size =
            new_message(model, &onnx__tensor_shape_proto__dimension__descriptor);
        if (shape.dims[axis] == ONNX_SAMPLES) {
            size->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
            size->dim_param = "N";
        } else {
            size->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
            size->dim_value = shape.dims[axis];
        }
        described->dim[axis] = size;
    }
    return described;
}

static Onnx__ValueInfoProto *describe(Model *model, const char *name, OnnxType type, Shape shape)
{
    Onnx__TypeProto__Tensor *tensor = new_message(model, &onnx__type_proto__tensor__descriptor);
    tensor->has_elem_type = true;
    tensor->elem_type = type;
    tensor->shape = describe_shape(model, shape);
    Onnx__ValueInfoProto *value = new_message(model, &onnx__value_info_proto__descriptor);
    value->name = copy_text(model, name);
    value->type = new_message(model, &onnx__type_proto__descriptor);
    value->type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    value->type->tensor_type = tensor;
    return value;
}

Wire onnx_input(OnnxGraph *graph, const char *name, OnnxType type, Shape shape)
{
    Onnx__ValueInfoProto *input = append(&graph->inputs, describe(graph->model, name, type, shape));
    return input->name;
}

void onnx_output(OnnxGraph *graph, const char *name, Wire x, OnnxType type, Shape shape)
{
    Onnx__ValueInfoProto *output = append(&graph->outputs, describe(graph->model, name, type, shape));
    ONNX(graph, "Identity", {x});
    Onnx__NodeProto *renaming = graph->nodes.items[graph->nodes.count - 1];
    renaming->output[0] = output->name;
}

/* ---- Constants. Those of bodies lie in the outermost graph too. ---- */

static size_t tensor_bytes(OnnxType type, Shape shape)
{
    size_t each = type == ONNX_BOOL ? 1 : type == ONNX_INT64 ? sizeof(int64_t) : sizeof(float);
    return (size_t)shape_count(shape) * each;
}

static Wire add_tensor(Model *model, char *name, OnnxType type, Shape shape, const void *data)
{
    Onnx__TensorProto *tensor =
        append(&model->constants, new_message(model, &onnx__tensor_proto__descriptor));
    tensor->name = name;
    tensor->has_data_type = true;
    tensor->data_type = type;
    tensor->n_dims = (size_t)shape.rank;
    tensor->dims = copy_integers(model, shape);
    tensor->has_raw_data = true;
    tensor->raw_data = (ProtobufCBinaryData){tensor_bytes(type, shape), (uint8_t *)data};
    return name;
}

Wire onnx_weights(OnnxGraph *graph, const char *name, OnnxType type, Shape shape, const void *data)
{
    return add_tensor(graph->model, copy_text(graph->model, name), type, shape, data);
}

Wire onnx_constant(OnnxGraph *graph, OnnxType type, Shape shape, const void *data)
{
    Model *model = graph->model;
    return add_tensor(model, fresh_name(model, "constant"), type, shape,
                      copy(model, data, tensor_bytes(type, shape)));
}

Wire onnx_number(OnnxGraph *graph, double value)
{
    return onnx_constant(graph, ONNX_FLOAT, (Shape){0}, &(float){(float)value});
}

Wire onnx_integer(OnnxGraph *graph, int64_t value)
{
    return onnx_constant(graph, ONNX_INT64, (Shape){0}, &value);
}

Wire onnx_list(OnnxGraph *graph, Shape integers)
{
    return onnx_constant(graph, ONNX_INT64, SHAPE(integers.rank), integers.dims);
}

/* ---- Nodes ---- */

static Onnx__AttributeProto *new_attribute(Model *model, const OnnxAttribute *given)
{
    Onnx__AttributeProto *attribute = new_message(model, &onnx__attribute_proto__descriptor);
    attribute->name = copy_text(model, given->name);
    attribute->has_type = true;
    switch (given->kind) {
    case ONNX_IS_INT:
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
        attribute->has_i = true;
        attribute->i = given->integer;
        break;
    case ONNX_IS_INTS:
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS;
        attribute->n_ints = (size_t)given->integers.rank;
        attribute->ints = copy_integers(model, given->integers);
        break;
    case ONNX_IS_REAL:
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT;
        attribute->has_f = true;
        attribute->f = given->real;
        break;
    case ONNX_IS_WORD:
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING;
        attribute->has_s = true;
        attribute->s = (ProtobufCBinaryData){strlen(given->word), (uint8_t *)copy_text(model, given->word)};
        break;
    case ONNX_IS_BODY:
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__GRAPH;
        attribute->g = &given->body->message;
        break;
    }
    return attribute;
}

Wire onnx_apply(OnnxGraph *graph, const OnnxNode *node)
{
    Model *model = graph->model;
    Onnx__NodeProto *added = append(&graph->nodes, new_message(model, &onnx__node_proto__descriptor));
    added->op_type = copy_text(model, node->type);
    added->name = fresh_name(model, node->type);

    added->input = copy(model, node->inputs, sizeof node->inputs);
    while (added->n_input < ONNX_MAX_INPUTS && node->inputs[added->n_input])
        added->n_input++;

    added->attribute = room(model, ONNX_MAX_ATTRIBUTES, sizeof(void *));
    for (int i = 0; i < ONNX_MAX_ATTRIBUTES && node->attributes[i].name; i++)
        added->attribute[added->n_attribute++] = new_attribute(model, &node->attributes[i]);

    added->n_output = node->second ? 2 : 1;
    added->output = room(model, added->n_output, sizeof(char *));
    added->output[0] = added->name;
    if (node->second)
        *node->second = added->output[1] = fresh_name(model, node->type);
    return added->name;
}

/* ---- The file ---- */

/* The lists move as they grow, so the messages learn of them last. */
static const Onnx__ModelProto *complete(Model *model)
{
    for (size_t i = 0; i < model->graphs.count; i++) {
        OnnxGraph *graph = model->graphs.items[i];
        graph->message.node = (Onnx__NodeProto **)graph->nodes.items;
        graph->message.n_node = graph->nodes.count;
        graph->message.input = (Onnx__ValueInfoProto **)graph->inputs.items;
        graph->message.n_input = graph->inputs.count;
        graph->message.output = (Onnx__ValueInfoProto **)graph->outputs.items;
        graph->message.n_output = graph->outputs.count;
    }
    model->message.graph->initializer = (Onnx__TensorProto **)model->constants.items;
    model->message.graph->n_initializer = model->constants.count;
    model->message.metadata_props = (Onnx__StringStringEntryProto **)model->notes.items;
    model->message.n_metadata_props = model->notes.count;
    return &model->message;
}

size_t onnx_bytes(OnnxGraph *graph)
{
    return onnx__model_proto__get_packed_size(complete(graph->model));
}

/* Takes the packed bytes piece by piece, so that the weights are not in memory twice. */
typedef struct {
    ProtobufCBuffer buffer;
    FileWriter file;
    Status status;
} Outlet;

static void pour(ProtobufCBuffer *buffer, size_t bytes, const uint8_t *data)
{
    Outlet *outlet = (Outlet *)buffer;
    if (outlet->status == STATUS_OK)
        outlet->status = file_append(&outlet->file, data, bytes);
}

Status onnx_write(OnnxGraph *graph, const char *path)
{
    Outlet outlet = {.buffer = {pour}};
    TRY(file_begin(path, &outlet.file));
    onnx__model_proto__pack_to_buffer(complete(graph->model), &outlet.buffer);
    return file_finish(&outlet.file, outlet.status);
}
