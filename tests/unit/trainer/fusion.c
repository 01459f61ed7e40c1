/* The calls and the passes over memory that fusion leaves of the real models. */
#include "tests/support/expect.h"

#include "tests/support/model_rig.h"

enum { ANY = -1 };

/* The calls of one kind that have the operand. */
static int count_calls(const Program *program, CallKind kind, int operand)
{
    int count = 0;
    EACH (program)
        count += call->kind == kind && (operand == ANY || view_present(&call->operands[operand]));
    return count;
}

/* The expressions that pass over a whole feature map, in layers whose names hold `layer`. */
static int count_passes(const Program *program, const char *layer)
{
    enum { MAP_ELEMENTS = 50000 };
    int count = 0;
    EACH (program) {
        bool large = false;
        for (int i = 0; i < EXPRESSION_OPERANDS; i++)
            large |= shape_count(call->operands[i].shape) >= MAP_ELEMENTS;
        count +=
            call->kind == CALL_EXPRESSION && large && strstr(program->layers.items[call->layer].name, layer);
    }
    return count;
}

static void training_a_resnet_needs_no_separate_activation(void **state)
{
    (void)state;
    ModelRig *rig = model_rig_open("resnet50", "", DTYPE_BF16, 1);
    for (int adds = 0; adds < 2; adds++) {
        rig->options.adds = adds;
        Program *program = model_rig_compile(rig, ENTRY_TRAIN, 8);
        assert_int_equal(count_calls(program, CALL_NORM_APPLY, NORM_APPLY_RESIDUAL), 16);
        assert_int_equal(count_calls(program, CALL_NORM_BACKWARD_SUMS, NORM_SUMS_DY2), 15);
        /* The mean, its gradient, and the only sum of two gradients that no norm layer reads: the max pool's.
         */
        assert_int_equal(count_passes(program, ""), 3);
        assert_true(count_calls(program, CALL_EXPRESSION, ANY) <
                    12); /* so no gradient is copied to its place */
        assert_int_equal(count_calls(program, CALL_CONV_BACKWARD_WEIGHTS, ANY), 53);
        assert_int_equal(count_calls(program, CALL_CONV_BACKWARD_DATA, ANY), 52);
        assert_int_equal(count_calls(program, CALL_COPY, ANY), 1);
        program_destroy(program);
    }
    model_rig_close(rig);
}

static Cost cost_with(ModelRig *rig, unsigned fusions)
{
    Cost cost = {0};
    rig->options.fusions = fusions;
    Program *program = model_rig_compile(rig, ENTRY_TRAIN, 256);
    program_add_cost(program, &cost);
    program_destroy(program);
    return cost;
}

static void the_fusions_of_a_gpu_save_launches_and_folding_a_fifth_of_the_bytes(void **state)
{
    (void)state;
    ModelRig *rig = model_rig_open("resnet50", "data.size = 224", DTYPE_BF16, 1);
    rig->options.folds_from = (int64_t)132 * FOLDED_PER_MULTIPROCESSOR;
    Cost usual = cost_with(rig, FUSIONS_USUAL);
    assert_true(cost_with(rig, FUSIONS_ALL).launches <= usual.launches - 53);
    assert_true(cost_with(rig, FUSIONS_ALL | SCHEME_FOLD_BATCHES).bytes < usual.bytes / 5 * 4);
    model_rig_close(rig);
}

static void without_fusions_every_activation_is_a_call(void **state)
{
    (void)state;
    ModelRig *rig = model_rig_open("resnet18", "", DTYPE_F32, 1);
    rig->options.fusions = 0;
    Program *program = model_rig_compile(rig, ENTRY_INFER, 8);
    assert_int_equal(count_calls(program, CALL_NORM_APPLY, ANY), 20);
    assert_int_equal(count_passes(program, "layer"), 16 + 8); /* with the additions */
    program_destroy(program);
    model_rig_close(rig);
}

/* Ten of the operations of GDN and its gradient are on the feature map. The last pass also sums the gradient
 * of the bias before it. */
static void a_chain_of_general_operations_is_two_passes_each_way(void **state)
{
    (void)state;
    ModelRig *rig = model_rig_open("hyperprior", "run.task = 'compress'", DTYPE_BF16, 1);
    Program *program = model_rig_compile(rig, ENTRY_TRAIN, 8);
    assert_int_equal(count_passes(program, "g_a.2") + count_passes(program, "g_a.3"), 4);
    program_destroy(program);
    model_rig_close(rig);
}

static void a_transformer_stores_no_scores_and_copies_no_heads(void **state)
{
    (void)state;
    enum { BLOCKS = 12 };
    ModelRig *rig = model_rig_open("vit_tiny", "data.size = 224", DTYPE_BF16, 1);
    Program *program = model_rig_compile(rig, ENTRY_TRAIN, 2);
    assert_int_equal(count_calls(program, CALL_ATTENTION, ATTENTION_LOG_TOTALS), BLOCKS);
    assert_int_equal(count_calls(program, CALL_ATTENTION_BACKWARD, ANY), BLOCKS);
    assert_int_equal(count_calls(program, CALL_ATTENTION_BACKWARD, ATTENTION_DSCORES), 0);
    assert_int_equal(count_calls(program, CALL_LAYER_NORM, LAYER_NORM_BETA), 2 * BLOCKS + 1);
    assert_int_equal(count_calls(program, CALL_LAYER_NORM_BACKWARD, LAYER_NORM_BACKWARD_DGAMMA),
                     2 * BLOCKS + 1);
    EACH (program) {
        if (!call_is_attention(call->kind))
            continue;
        int first = call->kind == CALL_ATTENTION ? ATTENTION_Q : ATTENTION_DQ;
        assert_ptr_equal(call->operands[first].buffer, call->operands[first + 2].buffer);
        assert_int_equal(call->previous->kind, CALL_MATMUL);
    }
    assert_int_equal(count_passes(program, "blocks.5.attn.qkv"), 1); /* the sum that is the bias's gradient */
    /* GELU, and its gradient with the sum for the bias, though a reshape lies between those. */
    assert_int_equal(count_passes(program, "blocks.5.mlp.fc1"), 2);
    program_destroy(program);
    program = model_rig_compile(rig, ENTRY_INFER, 2);
    assert_int_equal(count_calls(program, CALL_ATTENTION, ATTENTION_LOG_TOTALS), 0);
    assert_int_equal(count_calls(program, CALL_LAYER_NORM, LAYER_NORM_STATISTICS), 0);
    program_destroy(program);
    model_rig_close(rig);
}

static void inference_is_convolutions_alone(void **state)
{
    (void)state;
    ModelRig *rig = model_rig_open("resnet50", "", DTYPE_BF16, 1);
    Program *program = model_rig_compile(rig, ENTRY_INFER, 8);
    int calls[PROGRAM_PARTS] = {0};
    EACH (program)
        calls[call->part]++;
    assert_int_equal(count_calls(program, CALL_CONV, CONV_RESIDUAL), 16);
    assert_int_equal(calls[PROGRAM_PREPARE], 2 * 53);
    assert_int_equal(calls[PROGRAM_FORWARD], 53 + 4); /* with the input, the two pools and the head */
    program_destroy(program);
    model_rig_close(rig);
}

static void nothing_flows_back_into_a_frozen_backbone(void **state)
{
    (void)state;
    ModelRig *rig = model_rig_open("resnet18", "model.freeze = ['[bcl]*']", DTYPE_F32, 1);
    Program *program = model_rig_compile(rig, ENTRY_TRAIN, 8);
    EACH (program) {
        const char *layer = program->layers.items[call->layer].name;
        assert_true(call->part == PROGRAM_FORWARD || !strcmp(layer, "fc") || !strcmp(layer, "loss"));
    }
    assert_int_equal(count_calls(program, CALL_MATMUL, ANY), 2);
    assert_int_equal(count_calls(program, CALL_MAX_POOL, MAX_POOL_ARGMAX), 0);
    program_destroy(program);
    model_rig_close(rig);
}

/* As in ConvNeXt, whose linear layers see each image as [N, H, W, C]. */
static Status build_permuting(Network *network, const TaskContext *context)
{
    (void)context;
    Scope net = scope_root(network);
    Value x = conv(scope(net, "first"), input_image(network), (Conv){.out = 32, .kernel = 3});
    x = channels_first(linear(scope(net, "middle"), channels_last(x), (Linear){.out = 64, .unbiased = true}));
    x = conv(scope(net, "last"), x, (Conv){.out = 1, .kernel = 3, .stride = 8});
    minimize(x);
    return STATUS_OK;
}

static void permutations_between_calls_move_nothing(void **state)
{
    (void)state;
    static const Task permuting = {.meters = {"loss"}, .build = build_permuting};
    ModelRig *rig = model_rig_create("resnet18", "data.size = 64", DTYPE_F32, 1);
    rig->source.task = &permuting;
    model_rig_declare(rig);
    Program *program = model_rig_compile(rig, ENTRY_TRAIN, 8);
    assert_int_equal(count_calls(program, CALL_MATMUL, ANY), 3);
    assert_int_equal(count_passes(program, ""), 0);
    program_destroy(program);
    model_rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fusions_of_a_gpu_save_launches_and_folding_a_fifth_of_the_bytes),
        cmocka_unit_test(without_fusions_every_activation_is_a_call),
        cmocka_unit_test(a_chain_of_general_operations_is_two_passes_each_way),
        cmocka_unit_test(permutations_between_calls_move_nothing),
        cmocka_unit_test(training_a_resnet_needs_no_separate_activation),
        cmocka_unit_test(a_transformer_stores_no_scores_and_copies_no_heads),
        cmocka_unit_test(inference_is_convolutions_alone),
        cmocka_unit_test(nothing_flows_back_into_a_frozen_backbone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
