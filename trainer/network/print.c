/* Prints a network, a node to a line:  %7 bf16[8, 64, 56, 56] = conv(%4, %6) 3x3 stride 1 */
#include "trainer/network/operation.h"

static void print_node(const Node *node, Text *text)
{
    int outputs = 0;
    for (int i = 0; i < NODE_OPERANDS; i++) {
        Value y = node->operands[i];
        if (node_makes(node, i))
            text_add(text, "%s%%%zu %s%s", outputs++ ? ", " : "", y->number, dtype_name(y->type),
                     shape_text(y->shape).text);
    }
    text_add(text, "%s%s(", outputs ? " = " : "", node->operation->name);
    int inputs = 0;
    for (int i = 0; i < NODE_OPERANDS; i++)
        if (node_reads(node, i))
            text_add(text, "%s%%%zu", inputs++ ? ", " : "", node->operands[i]->number);
    text_add(text, ")");
    if (node->operation->describe)
        node->operation->describe(node, text);
}

void network_print(const Network *network, Text *text)
{
    for (const Node *node = network->first; node; node = node->next) {
        const Node *before = node->previous;
        if (!before || before->part != node->part || before->layer != node->layer)
            layer_print_heading(&network->layers.items[node->layer], node->part, text);
        text_add(text, "    ");
        print_node(node, text);
        text_add(text, "\n");
    }
}

void layer_print_heading(const Layer *layer, ProgramPart part, Text *text)
{
    static const char *const parts[PROGRAM_PARTS] = {"prepare", "forward", "backward"};
    text_add(text, "%s%s%s%s:\n", parts[part], layer->name[0] ? " " : "", layer->name,
             layer->averaged ? ", averaged" : "");
}
