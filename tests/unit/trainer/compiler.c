/* The compiler on the real models: sizes, contracts, errors, fusion, memory plans and buckets. Nothing is
 * run. */
#include "tests/support/expect.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/schema.h"
#include "trainer/compiler/compile.h"
#include "trainer/models/models.h"

typedef struct {
    Settings settings;
    Dataset dataset;
    Variables variables;
    NetworkSource source;
    CompileOptions options;
} Rig;

static Status build(Rig *rig, Entry entry, int64_t samples, Network **network)
{
    Batch batch =
        batch_layout(&rig->settings, &rig->dataset, entry == ENTRY_TRAIN ? SPLIT_TRAIN : SPLIT_VAL, samples);
    return network_build(&rig->source, entry, &batch, network);
}

static Program *compiled(Rig *rig, Entry entry, int64_t samples)
{
    Network *network = NULL;
    Program *program = NULL;
    rig->options.reduces = entry == ENTRY_TRAIN && rig->source.context.ranks > 1;
    EXPECT_OK(build(rig, entry, samples, &network));
    EXPECT_OK(compile(network, &rig->options, &program));
    network_destroy(network);
    return program;
}

static Rig *rig_create(const char *arch, const char *toml, DType precision, int ranks)
{
    Rig *rig = memory_new(1, sizeof *rig);
    EXPECT_OK(settings_parse(toml, "test", &rig->settings));
    snprintf(rig->settings.model.arch, sizeof rig->settings.model.arch, "%s", arch);
    rig->dataset.class_count = 1000;
    TaskContext context = {&rig->settings, &rig->dataset, ranks - 1, .ranks = ranks};
    rig->source = (NetworkSource){&rig->variables, task_find(rig->settings.run.task), context};
    rig->options = (CompileOptions){precision, .fusions = FUSIONS_USUAL};
    return rig;
}

static Rig *declare(Rig *rig)
{
    Network *network = NULL;
    EXPECT_OK(build(rig, ENTRY_TRAIN, 2, &network));
    network_destroy(network);
    EXPECT_OK(variables_prepare_training(&rig->variables, &rig->settings, 1));
    variables_arrange(&rig->variables);
    return rig;
}

static Rig *rig_open(const char *arch, const char *toml, DType precision, int ranks)
{
    return declare(rig_create(arch, toml, precision, ranks));
}

static void rig_close(Rig *rig)
{
    variables_free(&rig->variables);
    free(rig);
}

/* Goes over its instructions, as `call`. */
#define EACH(program) for (const Instruction *call = (program)->first; call; call = call->next)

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
        for (size_t v = 0; v < rig->variables.count; v++)
            if (variable_is_parameter(rig->variables.items[v]))
                parameters += shape_count(rig->variables.items[v]->tensor.shape);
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

/* ---- Contracts and errors ---- */

static Network *empty_network(Rig *rig)
{
    Batch batch = batch_layout(&rig->settings, &rig->dataset, SPLIT_VAL, 2);
    return network_create(&rig->source, ENTRY_INFER, &batch);
}

static void a_classifier_gives_its_features_without_its_head(void **state)
{
    (void)state;
    static const int strides[] = {2, 4, 8, 16, 32};
    static const struct {
        const char *arch;
        int64_t channels[COUNT_OF(strides)];
    } models[] = {{"resnet18", {64, 64, 128, 256, 512}},
                  {"resnet50", {64, 256, 512, 1024, 2048}},
                  {"mobilenet_v2", {16, 24, 32, 96, 1280}},
                  {"efficientnet_b0", {16, 24, 40, 112, 1280}}};
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        Rig *rig = rig_create(models[i].arch, "data.size = 64", DTYPE_F32, 1);
        Network *network = empty_network(rig);
        ModelOrder order = {.image = input_image(network)};
        Value maps[COUNT_OF(strides)];
        EXPECT_OK(model_features(&order, strides, COUNT_OF(strides), maps));
        for (size_t k = 0; k < COUNT_OF(strides); k++)
            assert_true(shape_equal(maps[k]->shape,
                                    SHAPE(2, models[i].channels[k], 64 / strides[k], 64 / strides[k])));
        assert_int_equal(rig->variables.adaptable.head_count, 0);
        EXPECT_FAILURE(model_features(&order, (int[]){64}, 1, maps), STATUS_BAD_INPUT,
                       "has no features at stride 64");
        EXPECT_FAILURE(model_maps(&order, 4, &(DenseMaps){0}), STATUS_BAD_INPUT,
                       "gives no dense map at stride 4");
        network_destroy(network);
        rig_close(rig);
    }
}

/* Of x [2, 3, 8, 8]. */
static Value misuse(int which, Value x)
{
    switch (which) {
    case 0:
        return add(x, channels_last(x));
    case 1:
        return reshape(x, SHAPE(2, 100));
    case 2:
        return permute(x, AXES(0, 1, 1, 3));
    case 3:
        return slice(x, 1, 2, 2);
    case 4:
        return slice(x, 4, 0, 1);
    case 5:
        return concat((Value[]){x, channels_last(x)}, 2, 1);
    case 6:
        return matmul(x, channels_last(x), NULL);
    case 7:
        return convolve(x, channels_last(x), NULL, (ConvParams){{{1, 1, 1}, {1, 1, 1}, {0}}, .groups = 1});
    case 8:
        return sum_to(x, SHAPE(4), 1);
    case 9:
        return conv(scope(scope_root(network_of(x)), "split"), x, (Conv){.out = 8, .kernel = 1, .groups = 8});
    case 10:
        return conv(scope(scope_root(network_of(x)), "wide"), reshape(x, SHAPE(2, 3, 2, 2, 2, 2, 4)),
                    (Conv){.out = 8, .kernel = 1});
    case 11:
        meter("typo", x);
        return x;
    default:
        return unary(ELEMENT_MUL, x);
    }
}

static void a_bad_network_is_an_error_that_names_the_layer(void **state)
{
    (void)state;
    static const char *const messages[] = {
        "element in block.3: ADD cannot broadcast [2, 3, 8, 8] with",
        "reshape in block.3: [2, 3, 8, 8] has not as many elements as [2, 100]",
        "permute in block.3: the order must name each axis",
        "slice in block.3: axis 1 of [2, 3, 8, 8] has no 2 places from 2 on",
        "slice in block.3: [2, 3, 8, 8] has no axis 4",
        "concat in block.3: [2, 3, 8, 8] and [2, 8, 8, 3] differ in more than axis 1",
        "matmul in block.3: [2, 3, 8, 8] cannot be multiplied by",
        "conv in block.3: filters of [2, 8, 8, 3] in 1 groups do not fit [2, 3, 8, 8]",
        "sum in block.3: [2, 3, 8, 8] cannot be summed to [4]",
        "model.split.weight would have the empty shape [8, 0, 1, 1]",
        "conv in wide: [2, 3, 2, 2, 2, 2, 4] is neither images nor volumes",
        "the task lists no meter \"typo\"",
        "element in block.3: MUL lacks an operand",
    };
    Rig *rig = rig_create("resnet18", "data.size = 8", DTYPE_F32, 1);
    for (int which = 0; which < (int)COUNT_OF(messages); which++) {
        Network *network = empty_network(rig);
        Value x = input_image(network);
        layer_begin(scope(scope_root(network), "block.3"), "odd");
        output("y", relu(misuse(which, x)));
        EXPECT_FAILURE(compile(network, &rig->options, &(Program *){NULL}), STATUS_BAD_INPUT,
                       messages[which]);
        network_destroy(network);
    }
    rig_close(rig);
}

static void the_verifiers_find_what_a_faulty_pass_would_leave(void **state)
{
    (void)state;
    Rig *rig = rig_open("resnet_small", "", DTYPE_F32, 1);
    Network *network = NULL;
    EXPECT_OK(build(rig, ENTRY_INFER, 2, &network));
    node_move_before(network->first, NULL);
    EXPECT_FAILURE(network_verify(network), STATUS_FAILED,
                   "permute in input reads a value that has not been made");
    network_destroy(network);
    EXPECT_OK(build(rig, ENTRY_INFER, 2, &network));
    node_result(network->first)->shape.dims[0]++;
    EXPECT_FAILURE(network_verify(network), STATUS_FAILED, "another type or shape than its rule gives");
    network_destroy(network);

    Program *program = compiled(rig, ENTRY_TRAIN, 2);
    program->first->operands[NORMALIZE_Y].at.offset++;
    EXPECT_FAILURE(program_verify(program), STATUS_FAILED,
                   "y of normalize_input in input reaches beyond its buffer");
    program_remove(program, program->first);
    EXPECT_FAILURE(program_verify(program), STATUS_FAILED, "x of conv in conv1 is read before it is written");
    program_destroy(program);
    rig_close(rig);
}

/* ---- Fusion ---- */

static void training_a_resnet_needs_no_separate_activation(void **state)
{
    (void)state;
    Rig *rig = rig_open("resnet50", "", DTYPE_BF16, 1);
    for (int adds = 0; adds < 2; adds++) {
        rig->options.adds = adds;
        Program *program = compiled(rig, ENTRY_TRAIN, 8);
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
    rig_close(rig);
}

static Cost cost_with(Rig *rig, unsigned fusions)
{
    Cost cost = {0};
    rig->options.fusions = fusions;
    Program *program = compiled(rig, ENTRY_TRAIN, 256);
    program_add_cost(program, &cost);
    program_destroy(program);
    return cost;
}

static void the_fusions_of_a_gpu_save_launches_and_folding_a_fifth_of_the_bytes(void **state)
{
    (void)state;
    Rig *rig = rig_open("resnet50", "data.size = 224", DTYPE_BF16, 1);
    rig->options.folds_from = (int64_t)132 * FOLDED_PER_MULTIPROCESSOR;
    Cost usual = cost_with(rig, FUSIONS_USUAL);
    assert_true(cost_with(rig, FUSIONS_ALL).launches <= usual.launches - 53);
    assert_true(cost_with(rig, FUSIONS_ALL | SCHEME_FOLD_BATCHES).bytes < usual.bytes / 5 * 4);
    rig_close(rig);
}

static void without_fusions_every_activation_is_a_call(void **state)
{
    (void)state;
    Rig *rig = rig_open("resnet18", "", DTYPE_F32, 1);
    rig->options.fusions = 0;
    Program *program = compiled(rig, ENTRY_INFER, 8);
    assert_int_equal(count_calls(program, CALL_NORM_APPLY, ANY), 20);
    assert_int_equal(count_passes(program, "layer"), 16 + 8); /* with the additions */
    program_destroy(program);
    rig_close(rig);
}

/* Ten of the operations of GDN and its gradient are on the feature map. The last pass also sums the gradient
 * of the bias before it. */
static void a_chain_of_general_operations_is_two_passes_each_way(void **state)
{
    (void)state;
    Rig *rig = rig_open("hyperprior", "run.task = 'compress'", DTYPE_BF16, 1);
    Program *program = compiled(rig, ENTRY_TRAIN, 8);
    assert_int_equal(count_passes(program, "g_a.2") + count_passes(program, "g_a.3"), 4);
    program_destroy(program);
    rig_close(rig);
}

static void a_transformer_stores_no_scores_and_copies_no_heads(void **state)
{
    (void)state;
    enum { BLOCKS = 12 };
    Rig *rig = rig_open("vit_tiny", "data.size = 224", DTYPE_BF16, 1);
    Program *program = compiled(rig, ENTRY_TRAIN, 2);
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
    program = compiled(rig, ENTRY_INFER, 2);
    assert_int_equal(count_calls(program, CALL_ATTENTION, ATTENTION_LOG_TOTALS), 0);
    assert_int_equal(count_calls(program, CALL_LAYER_NORM, LAYER_NORM_STATISTICS), 0);
    program_destroy(program);
    rig_close(rig);
}

static void inference_is_convolutions_alone(void **state)
{
    (void)state;
    Rig *rig = rig_open("resnet50", "", DTYPE_BF16, 1);
    Program *program = compiled(rig, ENTRY_INFER, 8);
    int calls[PROGRAM_PARTS] = {0};
    EACH (program)
        calls[call->part]++;
    assert_int_equal(count_calls(program, CALL_CONV, CONV_RESIDUAL), 16);
    assert_int_equal(calls[PROGRAM_PREPARE], 2 * 53);
    assert_int_equal(calls[PROGRAM_FORWARD], 53 + 4); /* with the input, the two pools and the head */
    program_destroy(program);
    rig_close(rig);
}

static void nothing_flows_back_into_a_frozen_backbone(void **state)
{
    (void)state;
    Rig *rig = rig_open("resnet18", "model.freeze = ['[bcl]*']", DTYPE_F32, 1);
    Program *program = compiled(rig, ENTRY_TRAIN, 8);
    EACH (program) {
        const char *layer = program->layers.items[call->layer].name;
        assert_true(call->part == PROGRAM_FORWARD || !strcmp(layer, "fc") || !strcmp(layer, "loss"));
    }
    assert_int_equal(count_calls(program, CALL_MATMUL, ANY), 2);
    assert_int_equal(count_calls(program, CALL_MAX_POOL, MAX_POOL_ARGMAX), 0);
    program_destroy(program);
    rig_close(rig);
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
    Rig *rig = rig_create("resnet18", "data.size = 64", DTYPE_F32, 1);
    rig->source.task = &permuting;
    declare(rig);
    Program *program = compiled(rig, ENTRY_TRAIN, 8);
    assert_int_equal(count_calls(program, CALL_MATMUL, ANY), 3);
    assert_int_equal(count_passes(program, ""), 0);
    program_destroy(program);
    rig_close(rig);
}

/* ---- The memory plan, checked by acting it out ---- */

static bool overlap(const Buffer *a, const Buffer *b)
{
    return a && b && a->region == REGION_ARENA && b->region == REGION_ARENA &&
           a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

/* The buffers whose memory holds what was last written to them. */
typedef struct {
    const Buffer *buffers[4096];
    size_t count;
    size_t arena_bytes;
} Intact;

static bool is_intact(const Intact *intact, const Buffer *buffer)
{
    for (size_t i = 0; i < intact->count; i++)
        if (intact->buffers[i] == buffer)
            return true;
    return buffer->region != REGION_ARENA;
}

static void overwrite(Intact *intact, const Buffer *buffer)
{
    if (buffer->region != REGION_ARENA)
        return;
    assert_true(buffer->offset + buffer->bytes <= intact->arena_bytes);
    for (size_t i = intact->count; i-- > 0;)
        if (overlap(intact->buffers[i], buffer))
            intact->buffers[i] = intact->buffers[--intact->count];
    intact->buffers[intact->count++] = buffer;
}

static void act_out_call(Intact *intact, const Instruction *call)
{
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        assert_true(!instruction_reads(call, i) || is_intact(intact, call->operands[i].buffer));
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        View y = call->operands[i];
        if (!instruction_writes(call, i))
            continue;
        for (int k = 0; k < CALL_MAX_OPERANDS; k++) {
            View x = call->operands[k];
            bool other_part = x.buffer == y.buffer && instruction_writes(call, k);
            assert_true(other_part || !overlap(x.buffer, y.buffer) ||
                        (call_may_overwrite(call->kind, i, k) && x.buffer->offset == y.buffer->offset &&
                         x.type == y.type && x.at.offset == y.at.offset && views_alike(x, y)));
        }
        overwrite(intact, y.buffer);
    }
}

/* A call on the second stream may take any time until the next join. */
static void assert_undisturbed(const Instruction *aside)
{
    for (const Instruction *call = aside->next; call && !call->joins; call = call->next)
        for (int i = 0; i < CALL_MAX_OPERANDS; i++)
            for (int k = 0; instruction_writes(call, i) && k < CALL_MAX_OPERANDS; k++)
                assert_false(overlap(call->operands[i].buffer, aside->operands[k].buffer));
}

/* Two batches, of which only the first is prepared for. */
static void act_out(Program *program)
{
    Intact *intact = memory_new(1, sizeof *intact);
    intact->arena_bytes = program->arena_bytes;
    EACH (program)
        if (call->aside)
            assert_undisturbed(call);
    for (int batch = 0; batch < 2; batch++) {
        overwrite(intact, program->inputs);
        EACH (program)
            if (batch == 0 || call->part != PROGRAM_PREPARE)
                act_out_call(intact, call);
        assert_true(is_intact(intact, program->inputs));
        for (int i = 0; i < program->output_count; i++)
            assert_true(is_intact(intact, program->outputs[i].view.buffer));
    }
    free(intact);
    program_destroy(program);
}

/* For a CPU, and then for a GPU on which every scheme wins. */
static void act_out_training(Rig *rig, int64_t samples)
{
    CompileOptions usual = rig->options;
    act_out(compiled(rig, ENTRY_TRAIN, samples));
    rig->options.fusions = FUSIONS_ALL | SCHEME_FOLD_BATCHES | SCHEME_SECOND_STREAM;
    rig->options.folds_from = 1;
    act_out(compiled(rig, ENTRY_TRAIN, samples));
    rig->options = usual;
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
            act_out_training(rigs[r], 5);
            act_out(compiled(rigs[r], ENTRY_INFER, 5));
            rig_close(rigs[r]);
        }
    }
    static const char *const others[][2] = {{"hourglass", "run.task = 'detect'"},
                                            {"fpn", "run.task = 'detect'"},
                                            {"fpn", "run.task = 'semantic'\nloss.dice_weight = 1"},
                                            {"csn50", "run.task = 'segment'"},
                                            {"hyperprior", "run.task = 'compress'"},
                                            {"pointnet2_unet", "run.task = 'contrast'"}};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        Rig *rig = rig_open(others[i][0], others[i][1], DTYPE_BF16, 2);
        act_out_training(rig, 2);
        rig_close(rig);
    }
}

/* The backward pass of ResNet-50 must read each convolution's output, 11.1 M numbers for an image, and its
 * input, which is 10.2 M more. */
static void the_arena_is_little_more_than_the_backward_pass_reads(void **state)
{
    (void)state;
    enum { SAMPLES = 256, NUMBERS = 21300000 };
    Rig *rig = rig_open("resnet50", "", DTYPE_BF16, 1);
    Program *program = compiled(rig, ENTRY_TRAIN, SAMPLES);
    assert_true((double)program->arena_bytes < 1.05 * SAMPLES * NUMBERS * sizeof(uint16_t));
    program_destroy(program);
    rig_close(rig);
}

/* ---- Buckets ---- */

static const Instruction *next_collective(const Instruction *call)
{
    while (call && !call_is_collective(call->kind))
        call = call->next;
    return call;
}

static void assert_buckets_are_left_alone(const Program *program)
{
    size_t unsent = sizeof(StepFigures) + variables_trained_bytes(program->variables);
    int overlapped = 0;
    EACH (program) {
        if (call->kind == CALL_ALL_REDUCE && call->params.collective.background) {
            const Buffer *bucket = call->operands[ALL_REDUCE_X].buffer;
            assert_int_equal(bucket->offset + bucket->bytes, unsent);
            unsent = bucket->offset;
            overlapped += call->next && !call_is_collective(call->next->kind);
            continue;
        }
        for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
            const Buffer *x = call->operands[i].buffer;
            assert_true(!x || x->region != REGION_STEP || x->offset + x->bytes <= unsent);
        }
    }
    assert_int_equal(unsent, sizeof(StepFigures) + first_bucket_bytes(program->variables));
    assert_true(overlapped >= 5);
}

static void ranks_with_different_batches_make_the_same_collectives(void **state)
{
    (void)state;
    Rig *rig = rig_open("resnet50", "run.task = 'multilabel'\nmodel.sync_bn = true", DTYPE_F32, 2);
    Program *one = compiled(rig, ENTRY_TRAIN, 1);
    Program *many = compiled(rig, ENTRY_TRAIN, 16);
    const Instruction *a = next_collective(one->first);
    const Instruction *b = next_collective(many->first);
    for (; a && b; a = next_collective(a->next), b = next_collective(b->next)) {
        assert_int_equal(a->kind, b->kind);
        assert_int_equal(shape_count(a->operands[0].shape), shape_count(b->operands[0].shape));
    }
    assert_true(!a && !b);
    assert_buckets_are_left_alone(many);
    program_destroy(one);
    program_destroy(many);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameter_counts_are_torchvisions),
        cmocka_unit_test(the_schema_offers_the_models_that_exist),
        cmocka_unit_test(a_classifier_gives_its_features_without_its_head),
        cmocka_unit_test(a_bad_network_is_an_error_that_names_the_layer),
        cmocka_unit_test(the_verifiers_find_what_a_faulty_pass_would_leave),
        cmocka_unit_test(the_fusions_of_a_gpu_save_launches_and_folding_a_fifth_of_the_bytes),
        cmocka_unit_test(without_fusions_every_activation_is_a_call),
        cmocka_unit_test(a_chain_of_general_operations_is_two_passes_each_way),
        cmocka_unit_test(permutations_between_calls_move_nothing),
        cmocka_unit_test(training_a_resnet_needs_no_separate_activation),
        cmocka_unit_test(a_transformer_stores_no_scores_and_copies_no_heads),
        cmocka_unit_test(inference_is_convolutions_alone),
        cmocka_unit_test(nothing_flows_back_into_a_frozen_backbone),
        cmocka_unit_test(no_value_is_overwritten_before_it_is_read),
        cmocka_unit_test(the_arena_is_little_more_than_the_backward_pass_reads),
        cmocka_unit_test(ranks_with_different_batches_make_the_same_collectives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
