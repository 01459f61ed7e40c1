/* Compiled graphs of the real models: their sizes, fusion, memory plans and buckets. Nothing is run. */
#include "tests/support/expect.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/schema.h"
#include "trainer/graph/compile.h"
#include "trainer/models/models.h"

typedef struct {
    Settings settings;
    Dataset dataset;
    Network network;
    GraphOptions options;
} Rig;

static Graph *build(Rig *rig, Entry entry, int64_t samples)
{
    Variant variant = {.entry = entry, .reduces = entry == ENTRY_TRAIN && rig->options.context.ranks > 1};
    variant.batch =
        batch_layout(&rig->settings, &rig->dataset, entry == ENTRY_TRAIN ? SPLIT_TRAIN : SPLIT_VAL, samples);
    Graph *graph = NULL;
    EXPECT_OK(graph_build(&rig->options, &variant, &graph));
    return graph;
}

static Graph *compile(Rig *rig, Entry entry, int64_t samples)
{
    Graph *graph = build(rig, entry, samples);
    graph_compile(graph);
    return graph;
}

static Rig *rig_open(const char *arch, const char *toml, DType precision, int ranks)
{
    Rig *rig = memory_new(1, sizeof *rig);
    EXPECT_OK(settings_parse(toml, "test", &rig->settings));
    snprintf(rig->settings.model.arch, sizeof rig->settings.model.arch, "%s", arch);
    rig->dataset.class_count = 1000;
    TaskContext context = {&rig->settings, &rig->dataset, ranks - 1, ranks};
    rig->options =
        (GraphOptions){&rig->network, task_find(rig->settings.run.task), context, precision, false};
    graph_destroy(build(rig, ENTRY_TRAIN, 2));
    EXPECT_OK(network_prepare_training(&rig->network, &rig->settings, 1));
    network_arrange(&rig->network);
    return rig;
}

static void rig_close(Rig *rig)
{
    network_free(&rig->network);
    free(rig);
}

enum { ANY = -1 };

/* The nodes of one operation that have the operand. */
static int count_nodes(const Graph *graph, CallKind kind, int operand)
{
    int count = 0;
    for (const Node *node = graph->first; node; node = node->next)
        count += node->kind == kind && (operand == ANY || node->operands[operand]);
    return count;
}

static void parameter_counts_are_torchvisions(void **state)
{
    (void)state;
    static const struct {
        const char *arch;
        int64_t parameters;
    } published[] = {
        {"resnet18", 11689512},        {"resnet34", 21797672},    {"resnet50", 25557032},
        {"resnet101", 44549160},       {"resnet152", 60192808},   {"resnext50_32x4d", 25028904},
        {"wide_resnet50_2", 68883240}, {"mobilenet_v2", 3504872}, {"efficientnet_b0", 5288548},
    };
    for (size_t i = 0; i < COUNT_OF(published); i++) {
        Rig *rig = rig_open(published[i].arch, "", DTYPE_F32, 1);
        int64_t parameters = 0;
        for (size_t v = 0; v < rig->network.variable_count; v++)
            if (variable_is_parameter(rig->network.variables[v]))
                parameters += shape_count(rig->network.variables[v]->tensor.shape);
        assert_int_equal(parameters, published[i].parameters);
        rig_close(rig);
    }
}

static void the_schema_offers_the_models_that_exist(void **state)
{
    (void)state;
    const SettingRow *row = schema_find(SCHEMA, "model.arch");
    size_t offered = 0;
    for (const char *const *arch = row->choices; *arch; arch++) {
        static Settings settings;
        char *text = string_format("model.arch = '%s'\n", *arch);
        EXPECT_OK(settings_parse(text, "test", &settings));
        free(text);
        if (schema_check(&settings, &(const char *){NULL}) != STATUS_OK)
            continue; /* it is another task's, whose tests build it */
        rig_close(rig_open(*arch, "", DTYPE_F32, 1));
        offered++;
    }
    assert_non_null(model_at(offered - 1));
    assert_null(model_at(offered));
}

static void training_a_resnet_needs_no_separate_activation(void **state)
{
    (void)state;
    Rig *rig = rig_open("resnet50", "", DTYPE_BF16, 1);
    Graph *graph = compile(rig, ENTRY_TRAIN, 8);
    assert_int_equal(count_nodes(graph, CALL_ACTIVATE, ANY) + count_nodes(graph, CALL_ACTIVATE_BACKWARD, ANY),
                     0);
    assert_int_equal(count_nodes(graph, CALL_NORM_APPLY, NORM_APPLY_RESIDUAL), 16);
    /* The only sum of two gradients that no norm layer reads is the one before the max pool. */
    assert_int_equal(count_nodes(graph, CALL_NORM_BACKWARD_SUMS, NORM_SUMS_DY2), 15);
    assert_int_equal(count_nodes(graph, CALL_ADD, ANY), 1);
    assert_int_equal(count_nodes(graph, CALL_CONV_BACKWARD_WEIGHTS, ANY), 53);
    assert_int_equal(count_nodes(graph, CALL_CONV_BACKWARD_DATA, ANY), 52);
    assert_int_equal(count_nodes(graph, CALL_COPY, ANY), 1);
    graph_destroy(graph);
    rig_close(rig);
}

static void inference_is_convolutions_alone(void **state)
{
    (void)state;
    Rig *rig = rig_open("resnet50", "", DTYPE_BF16, 1);
    Graph *graph = compile(rig, ENTRY_INFER, 8);
    int nodes[PROGRAM_PARTS] = {0};
    for (const Node *node = graph->first; node; node = node->next)
        nodes[node->part]++;
    assert_int_equal(count_nodes(graph, CALL_CONV, CONV_RESIDUAL), 16);
    assert_int_equal(nodes[PROGRAM_PREPARE], 2 * 53);
    assert_int_equal(nodes[PROGRAM_FORWARD], 53 + 4); /* with the input, the two pools and the head */
    graph_destroy(graph);
    rig_close(rig);
}

static void nothing_flows_back_into_a_frozen_backbone(void **state)
{
    (void)state;
    Rig *rig = rig_open("resnet18", "model.freeze = ['[bcl]*']", DTYPE_F32, 1);
    Graph *graph = compile(rig, ENTRY_TRAIN, 8);
    for (const Node *node = graph->first; node; node = node->next) {
        const char *layer = graph->layers[node->layer].name;
        assert_true(node->part == PROGRAM_FORWARD || !strcmp(layer, "fc") || !strcmp(layer, "loss"));
    }
    assert_int_equal(count_nodes(graph, CALL_MATMUL, ANY), 2);
    assert_int_equal(count_nodes(graph, CALL_MAX_POOL, MAX_POOL_ARGMAX), 0);
    graph_destroy(graph);
    rig_close(rig);
}

/* ---- The memory plan, checked by acting it out ---- */

static bool overlap(Value a, Value b)
{
    return a && b && a->root->region == REGION_ARENA && b->root->region == REGION_ARENA &&
           a->root->offset < b->root->offset + value_bytes(b->root) &&
           b->root->offset < a->root->offset + value_bytes(a->root);
}

/* The roots whose memory holds what was last written to them. */
typedef struct {
    Value roots[4096];
    size_t count;
} Intact;

static bool is_intact(const Intact *intact, Value x)
{
    for (size_t i = 0; i < intact->count; i++)
        if (intact->roots[i] == x->root)
            return true;
    return x->root->region != REGION_ARENA;
}

static void overwrite(Intact *intact, Value y)
{
    if (y->root->region != REGION_ARENA)
        return;
    assert_true(y->root->offset + value_bytes(y->root) <= y->graph->arena_bytes);
    for (size_t i = intact->count; i-- > 0;)
        if (overlap(intact->roots[i], y))
            intact->roots[i] = intact->roots[--intact->count];
    intact->roots[intact->count++] = y->root;
}

static void act_out_node(Intact *intact, const Node *node)
{
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        assert_true(!node_reads(node, i) || is_intact(intact, node->operands[i]));
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        Value y = node->operands[i];
        if (!node_writes(node, i))
            continue;
        for (int k = 0; k < CALL_MAX_OPERANDS; k++) {
            Value x = node->operands[k];
            assert_true(k == i || !overlap(x, y) ||
                        (call_may_overwrite(node->kind, i, k) && x->root->offset == y->root->offset &&
                         x->type == y->type));
        }
        overwrite(intact, y);
    }
}

/* Two batches, of which only the first is prepared for. */
static void act_out(Graph *graph)
{
    Intact *intact = memory_new(1, sizeof *intact);
    for (int batch = 0; batch < 2; batch++) {
        overwrite(intact, graph->inputs);
        for (const Node *node = graph->first; node; node = node->next)
            if (batch == 0 || node->part != PROGRAM_PREPARE)
                act_out_node(intact, node);
        assert_true(is_intact(intact, graph->inputs) && is_intact(intact, graph->outputs[0].value));
    }
    free(intact);
    graph_destroy(graph);
}

static void no_value_is_overwritten_before_it_is_read(void **state)
{
    (void)state;
    for (size_t i = 0; model_at(i); i++) {
        Rig *rigs[] = {
            rig_open(model_at(i)->name, "data.size = 40", DTYPE_F32, 1),
            rig_open(model_at(i)->name, "run.task = 'multilabel'\nmodel.sync_bn = true", DTYPE_BF16, 3),
        };
        for (size_t r = 0; r < COUNT_OF(rigs); r++) {
            act_out(compile(rigs[r], ENTRY_TRAIN, 5));
            act_out(compile(rigs[r], ENTRY_INFER, 5));
            rig_close(rigs[r]);
        }
    }
}

/* The backward pass of ResNet-50 must read each convolution's output, 11.1 M numbers for an image, and its
 * input, which is 10.2 M more. */
static void the_arena_is_little_more_than_the_backward_pass_reads(void **state)
{
    (void)state;
    enum { SAMPLES = 256, NUMBERS = 21300000 };
    Rig *rig = rig_open("resnet50", "", DTYPE_BF16, 1);
    Graph *graph = compile(rig, ENTRY_TRAIN, SAMPLES);
    assert_true((double)graph->arena_bytes < 1.05 * SAMPLES * NUMBERS * sizeof(uint16_t));
    graph_destroy(graph);
    rig_close(rig);
}

/* ---- Buckets ---- */

static const Node *next_collective(const Node *node)
{
    while (node && !call_is_collective(node->kind))
        node = node->next;
    return node;
}

static void assert_buckets_are_left_alone(const Graph *graph)
{
    const Network *network = graph->options.network;
    size_t unsent = sizeof(StepFigures) + network_section_bytes(network, ROLE_TRAINED, ROLE_TRAINED);
    int overlapped = 0;
    for (const Node *node = graph->first; node; node = node->next) {
        if (node->kind == CALL_ALL_REDUCE && node->params.collective.background) {
            Value bucket = node->operands[ALL_REDUCE_X];
            assert_int_equal(bucket->offset + value_bytes(bucket), unsent);
            unsent = bucket->offset;
            overlapped += node->next && !call_is_collective(node->next->kind);
            continue;
        }
        for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
            Value x = node->operands[i];
            assert_true(!x || x->root->region != REGION_STEP || x->root->offset + value_bytes(x) <= unsent);
        }
    }
    assert_int_equal(unsent, sizeof(StepFigures) + graph_first_bucket_bytes(network));
    assert_true(overlapped >= 5);
}

static void ranks_with_different_batches_make_the_same_collectives(void **state)
{
    (void)state;
    Rig *rig = rig_open("resnet50", "run.task = 'multilabel'\nmodel.sync_bn = true", DTYPE_F32, 2);
    Graph *one = compile(rig, ENTRY_TRAIN, 1);
    Graph *many = compile(rig, ENTRY_TRAIN, 16);
    const Node *a = next_collective(one->first);
    const Node *b = next_collective(many->first);
    for (; a && b; a = next_collective(a->next), b = next_collective(b->next)) {
        assert_int_equal(a->kind, b->kind);
        assert_int_equal(value_bytes(a->operands[0]), value_bytes(b->operands[0]));
    }
    assert_true(!a && !b);
    assert_buckets_are_left_alone(many);
    graph_destroy(one);
    graph_destroy(many);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameter_counts_are_torchvisions),
        cmocka_unit_test(the_schema_offers_the_models_that_exist),
        cmocka_unit_test(training_a_resnet_needs_no_separate_activation),
        cmocka_unit_test(inference_is_convolutions_alone),
        cmocka_unit_test(nothing_flows_back_into_a_frozen_backbone),
        cmocka_unit_test(no_value_is_overwritten_before_it_is_read),
        cmocka_unit_test(the_arena_is_little_more_than_the_backward_pass_reads),
        cmocka_unit_test(ranks_with_different_batches_make_the_same_collectives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
