/* The compiler on the real models: sizes, contracts and errors. */
#include "tests/support/expect.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/schema.h"
#include "tests/support/model_rig.h"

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
        ModelRig *rig = model_rig_open(published[i].arch, "", DTYPE_F32, 1);
        int64_t parameters = 0;
        for (size_t v = 0; v < rig->variables.count; v++)
            if (variable_is_parameter(rig->variables.items[v]))
                parameters += shape_count(rig->variables.items[v]->tensor.shape);
        assert_int_equal(parameters, published[i].parameters);
        model_rig_close(rig);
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
        model_rig_close(model_rig_open(*arch, "", DTYPE_F32, 1));
        offered++;
    }
    assert_non_null(model_at(offered - 1));
    assert_null(model_at(offered));
}

/* ---- Contracts and errors ---- */

static Network *empty_network(ModelRig *rig)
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
        ModelRig *rig = model_rig_create(models[i].arch, "data.size = 64", DTYPE_F32, 1);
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
        model_rig_close(rig);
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
    ModelRig *rig = model_rig_create("resnet18", "data.size = 8", DTYPE_F32, 1);
    for (int which = 0; which < (int)COUNT_OF(messages); which++) {
        Network *network = empty_network(rig);
        Value x = input_image(network);
        layer_begin(scope(scope_root(network), "block.3"), "odd");
        output("y", relu(misuse(which, x)));
        EXPECT_FAILURE(compile(network, &rig->options, &(Program *){NULL}), STATUS_BAD_INPUT,
                       messages[which]);
        network_destroy(network);
    }
    model_rig_close(rig);
}

static void the_verifiers_find_what_a_faulty_pass_would_leave(void **state)
{
    (void)state;
    ModelRig *rig = model_rig_open("resnet_small", "", DTYPE_F32, 1);
    Network *network = NULL;
    EXPECT_OK(model_rig_build(rig, ENTRY_INFER, 2, &network));
    node_move_before(network->first, NULL);
    EXPECT_FAILURE(network_verify(network), STATUS_FAILED,
                   "permute in input reads a value that has not been made");
    network_destroy(network);
    EXPECT_OK(model_rig_build(rig, ENTRY_INFER, 2, &network));
    node_result(network->first)->shape.dims[0]++;
    EXPECT_FAILURE(network_verify(network), STATUS_FAILED, "another type or shape than its rule gives");
    network_destroy(network);

    Program *program = model_rig_compile(rig, ENTRY_TRAIN, 2);
    program->first->operands[NORMALIZE_Y].at.offset++;
    EXPECT_FAILURE(program_verify(program), STATUS_FAILED,
                   "y of normalize_input in input reaches beyond its buffer");
    program_remove(program, program->first);
    EXPECT_FAILURE(program_verify(program), STATUS_FAILED, "x of conv in conv1 is read before it is written");
    program_destroy(program);
    model_rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameter_counts_are_torchvisions),
        cmocka_unit_test(the_schema_offers_the_models_that_exist),
        cmocka_unit_test(a_classifier_gives_its_features_without_its_head),
        cmocka_unit_test(a_bad_network_is_an_error_that_names_the_layer),
        cmocka_unit_test(the_verifiers_find_what_a_faulty_pass_would_leave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
