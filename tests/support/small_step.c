/* The networks, and driving a learner through them. */
#include "tests/support/small_step.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "tests/support/expect.h"
#include "trainer/models/layers.h"

enum { NARROW = 8, WIDE = 32, BLOCKS = 3, SAMPLES = 4 };

/* The first block has a projection, the second no activation, and the last one whose input must be kept. */
Status build_bottlenecks(Network *network, const TaskContext *context)
{
    (void)context;
    Scope net = scope_root(network);
    Value x = relu(conv_bn(net, "stem", "norm", input_image(network), (Conv){.out = NARROW, .kernel = 3}));
    for (int i = 0; i < BLOCKS + 1; i++) {
        Scope block = scope(net, "block%d", i);
        Value y = relu(conv_bn(block, "conv1", "bn1", x, (Conv){.out = NARROW, .kernel = 1}));
        y = conv_bn(block, "conv2", "bn2", y, (Conv){.out = WIDE, .kernel = 1});
        x = add(y, i > 0 ? x : conv_bn(block, "shortcut", "bn3", x, (Conv){.out = WIDE, .kernel = 1}));
        x = i == 1 ? x : unary(i == BLOCKS ? ELEMENT_SILU : ELEMENT_RELU, x);
    }
    minimize(unary(ELEMENT_SIN, conv(scope(net, "head"), x, (Conv){.out = 1, .kernel = 3})));
    return STATUS_OK;
}

Status build_stream(Network *network, const TaskContext *context)
{
    (void)context;
    Scope net = scope_root(network);
    Value x =
        channels_last(conv(scope(net, "stem"), input_image(network), (Conv){.out = NARROW, .kernel = 3}));
    for (int i = 0; i < BLOCKS + 1; i++)
        x = add(x,
                mlp(scope(net, "blocks.%d.mlp", i), layer_norm(scope(net, "blocks.%d.norm", i), x, 3), WIDE));
    minimize(unary(ELEMENT_SIN, x));
    return STATUS_OK;
}

static Numbers fetch_numbers(Backend *backend, const void *memory, size_t bytes)
{
    Numbers numbers = {memory_new(bytes, 1), bytes / sizeof(float)};
    EXPECT_OK(backend_copy_now(backend, COPY_TO_HOST, numbers.values, memory, bytes));
    return numbers;
}

static void take_batches(Backend *backend, Learner *learner, const Batch *batch)
{
    void *inputs = NULL;
    EXPECT_OK(backend->table->allocate(backend, batch->device_bytes, &inputs));
    unsigned char *payload = memory_new(batch->bytes, 1);
    for (int index = 0; index < 2; index++) {
        unsigned char *pixels = batch_data(batch, payload, "image");
        for (int64_t i = 0; i < shape_count(batch_find(batch, "image")->shape); i++)
            pixels[i] = (unsigned char)random_at((uint64_t)index, (uint64_t)i);
        EXPECT_OK(backend_copy_now(backend, COPY_TO_DEVICE, inputs, payload, batch->device_bytes));
        EXPECT_OK(learner_accumulate(learner, index, batch, inputs));
    }
    EXPECT_OK(backend_drain(backend, STREAM_COMPUTE));
    free(payload);
    backend->table->release(backend, inputs);
}

StepResults small_step_take(SmallStep step)
{
    static const Dataset dataset = {.class_count = 2};
    static Settings settings;
    EXPECT_OK(settings_parse("data.size = 12\ndata.accumulate = 2", "test", &settings));
    settings.data.batch = (int64_t)2 * SAMPLES;
    settings.model.recompute = step.recomputes;
    const Task task = {.meters = {"loss"}, .build = step.build};
    LearnerOptions options = {step.backend,
                              &task,
                              {&settings, &dataset, .ranks = 1},
                              .precision = step.precision,
                              .replay = true,
                              .gate = step.gate};
    Learner *learner = NULL;
    Batch batch = batch_layout(&settings, &dataset, SPLIT_TRAIN, SAMPLES);
    EXPECT_OK(learner_create(&options, &learner));
    EXPECT_OK(learner_plan(learner, ENTRY_TRAIN, &batch));
    EXPECT_OK(learner_allocate(learner));
    const State *state = learner_state(learner);
    void *initial = memory_new(state->bytes, 1);
    learner_initial_state(learner, initial);
    EXPECT_OK(backend_copy_now(step.backend, COPY_TO_DEVICE, state->memory, initial, state->bytes));
    free(initial);
    take_batches(step.backend, learner, &batch);

    size_t bytes = 0;
    const void *gradients = learner_gradients(learner, &bytes);
    StepResults results = {.gradients = fetch_numbers(step.backend, gradients, bytes),
                           .state = fetch_numbers(step.backend, state->memory, state->float_bytes)};
    EXPECT_OK(learner_list(learner, "memory", &results.listing));
    learner_destroy(learner);
    return results;
}

void step_results_free(StepResults *results)
{
    free(results->gradients.values);
    free(results->state.values);
    text_free(&results->listing);
}

double numbers_distance(Numbers actual, Numbers expected)
{
    double largest = 0;
    double distance = 0;
    assert_int_equal(actual.count, expected.count);
    for (size_t i = 0; i < expected.count; i++) {
        assert_true(isfinite(actual.values[i]));
        largest = fmax(largest, fabs((double)expected.values[i]));
        distance = fmax(distance, fabs((double)actual.values[i] - expected.values[i]));
    }
    assert_true(largest > 0);
    return distance / largest;
}
