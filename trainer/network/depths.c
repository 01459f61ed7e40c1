/* Goes down the tree of modules until it comes to blocks. */
#include "trainer/network/depths.h"

#include <stdlib.h>

#include "base/memory.h"
#include "trainer/operations/operations.h"

/* The parameters but for the head's, in the order of their use. A module is given as one of its parameters
 * and the length of its name, with the dot. */
typedef struct {
    Variable **items;
    size_t count;
    int least_matrices; /* of a block */
} Body;

static const Variable *parameter_read(const Node *node, int operand)
{
    const Node *maker = node_reads(node, operand) ? node->operands[operand]->node : NULL;
    if (!maker || maker->operation != &variable_operation)
        return NULL;
    const Variable *variable = maker->attributes.variable;
    variable = variable->followed ? variable->followed : variable;
    return variable_is_parameter(variable) ? variable : NULL;
}

int depth_of_node(const Node *node)
{
    for (int i = 0; i < NODE_OPERANDS; i++)
        if (parameter_read(node, i))
            return parameter_read(node, i)->depth;
    return -1;
}

static Body list_body(const Network *network)
{
    const Variables *variables = network->source.variables;
    Body body = {.items = memory_new(variables->count, sizeof(Variable *))};
    bool *listed = memory_new(variables->count, sizeof *listed);
    for (const Node *node = network->first; node; node = node->next) {
        for (int i = 0; i < NODE_OPERANDS; i++) {
            const Variable *read = parameter_read(node, i);
            if (!read || listed[read->index] || variable_in_head(variables, read))
                continue;
            listed[read->index] = true;
            body.items[body.count++] = variables->items[read->index];
        }
    }
    free(listed);
    return body;
}

static bool lies_in(const Variable *variable, const char *name, size_t module)
{
    return strncmp(variable_name(variable), name, module) == 0;
}

/* The next module down towards the parameter that has a digit in its own name, or 0. */
static size_t next_numbered(const char *name, size_t module)
{
    const char *digit = strpbrk(name + module, "0123456789");
    const char *dot = digit ? strchr(digit, '.') : NULL;
    return dot ? (size_t)(dot + 1 - name) : 0;
}

static int count_matrices(const Body *body, const char *name, size_t module)
{
    int count = 0;
    for (size_t i = 0; i < body->count; i++)
        count += lies_in(body->items[i], name, module) && variable_is_matrix(body->items[i]);
    return count;
}

/* The same, if it also has enough matrices. */
static size_t next_candidate(const Body *body, const char *name, size_t module)
{
    size_t next = next_numbered(name, module);
    return next && count_matrices(body, name, next) >= body->least_matrices ? next : 0;
}

static bool is_container(const Body *body, const char *name, size_t module)
{
    int lead = 0;
    for (size_t i = 0; i < body->count; i++)
        if (lies_in(body->items[i], name, module) && variable_is_matrix(body->items[i]))
            lead += next_candidate(body, variable_name(body->items[i]), module) ? 1 : -1;
    return lead > 0;
}

/* The block that the parameter lies in, or 0. */
static size_t find_block(const Body *body, const char *name)
{
    size_t module = next_candidate(body, name, 0);
    while (module && is_container(body, name, module))
        module = next_candidate(body, name, module);
    return module;
}

/* Gives the parameters of each block its number, and returns how many there are. */
static int number_blocks(const Body *body)
{
    int blocks = 0;
    for (size_t i = 0; i < body->count; i++) {
        const char *name = variable_name(body->items[i]);
        size_t block = body->items[i]->depth > 0 ? 0 : find_block(body, name);
        blocks += block > 0;
        for (size_t j = i; block && j < body->count; j++)
            if (lies_in(body->items[j], name, block))
                body->items[j]->depth = blocks;
    }
    return blocks;
}

void depths_assign(const Network *network)
{
    Variables *variables = network->source.variables;
    Body body = list_body(network);
    for (body.least_matrices = 2; body.least_matrices > 0 && variables->blocks == 0; body.least_matrices--)
        variables->blocks = number_blocks(&body);

    size_t stem = 0;
    while (stem < body.count && body.items[stem]->depth == 0)
        stem++;
    int next = variables->blocks + 1;
    for (size_t i = body.count; i-- > stem;)
        next = body.items[i]->depth = body.items[i]->depth ? body.items[i]->depth : next;
    for (size_t i = 0; i < variables->count; i++)
        if (variable_is_parameter(variables->items[i]) && variable_in_head(variables, variables->items[i]))
            variables->items[i]->depth = variables->blocks + 1;
    free(body.items);
}
