/* The learner on the CPU: what it refuses, what a bad step leaves, its plans, and gradients of odd networks.
 */
#include "tests/support/expect.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "trainer/learner.h"
#include "trainer/models/layers.h"

#define SMALL "model.arch = 'resnet_small'\nmodel.width = 4\ndata.size = 8\n"

enum { CLASSES = 3 };

/* The CPU backend, but counting its slow calls and with as much memory as a test likes. */
static BackendTable table;
static size_t free_memory;
static int slow_calls;

static size_t report_free_bytes(Backend *backend)
{
    (void)backend;
    return free_memory;
}

static Status count_allocation(Backend *backend, size_t bytes, void **memory)
{
    slow_calls++;
    TRY(cpu_backend()->allocate(backend, bytes, memory));
    memset(*memory, 0xff, bytes);
    return STATUS_OK;
}

static Status count_event(Backend *backend, Event **event)
{
    slow_calls++;
    return cpu_backend()->event_create(backend, event);
}

static struct {
    Settings settings;
    Dataset dataset;
    Backend *backend;
    Learner *learner;
    Batch batch;
    void *payload;
} rig;

static int open_backend(void **state)
{
    (void)state;
    EXPECT_OK(cpu_backend()->open(&(BackendOptions){.threads = 1}, &rig.backend));
    table = *cpu_backend();
    table.free_bytes = report_free_bytes;
    table.allocate = count_allocation;
    table.event_create = count_event;
    rig.backend->table = &table;
    rig.dataset.class_count = CLASSES;
    free_memory = SIZE_MAX / 2;
    return 0;
}

static void forget_learner(void)
{
    learner_destroy(rig.learner);
    free(rig.payload);
    rig.learner = NULL;
    rig.payload = NULL;
}

static int close_backend(void **state)
{
    (void)state;
    forget_learner();
    table.close(rig.backend);
    return 0;
}

static void configure(const char *toml)
{
    forget_learner();
    EXPECT_OK(settings_parse(toml, "test", &rig.settings));
}

/* NULL is the settings' task. */
static Status create(const Task *task)
{
    LearnerOptions options = {.backend = rig.backend,
                              .task = task ? task : task_find(rig.settings.run.task),
                              .context = {&rig.settings, &rig.dataset, 0, 1, NULL},
                              .precision = DTYPE_F32};
    return learner_create(&options, &rig.learner);
}

/* A sample's contents depend on its row alone. */
static void make_batch(Split split, int64_t samples)
{
    rig.batch = batch_layout(&rig.settings, &rig.dataset, split, samples);
    free(rig.payload);
    rig.payload = memory_new(rig.batch.bytes, 1);
    uint8_t *pixels = batch_data(&rig.batch, rig.payload, "image");
    for (int64_t i = 0; i < shape_count(batch_find(&rig.batch, "image")->shape); i++)
        pixels[i] = (uint8_t)random_at(1, (uint64_t)i);
    int32_t *labels = batch_data(&rig.batch, rig.payload, "label");
    for (int32_t row = 0; row < samples; row++)
        labels[row] = row % CLASSES;
}

static Status plan(void)
{
    const Settings *settings = &rig.settings;
    Batch batch = batch_layout(settings, &rig.dataset, SPLIT_TRAIN, batch_capacity(settings, 1));
    return learner_plan(rig.learner, ENTRY_TRAIN, &batch);
}

static void start(const char *toml, const Task *task)
{
    configure(toml);
    EXPECT_OK(create(task));
    EXPECT_OK(plan());
    EXPECT_OK(learner_allocate(rig.learner));
    learner_initial_state(rig.learner, learner_state(rig.learner)->memory);
}

static StepReport step(double rate)
{
    for (int index = 0; index < rig.settings.data.accumulate; index++) {
        make_batch(SPLIT_TRAIN, batch_share(&rig.settings, index, 0, 1).count);
        EXPECT_OK(learner_accumulate(rig.learner, index, &rig.batch, rig.payload));
    }
    EXPECT_OK(learner_update(rig.learner, &(StepOrder){.rate_factor = rate / rig.settings.optimizer.lr}));
    StepReport report;
    EXPECT_OK(learner_retire(rig.learner, &report));
    return report;
}

static const StateTensor *tensor_named(const char *name)
{
    const State *state = learner_state(rig.learner);
    size_t i = 0;
    while (i + 1 < state->tensor_count && strcmp(state->tensors[i].name, name) != 0)
        i++;
    assert_string_equal(state->tensors[i].name, name);
    return &state->tensors[i];
}

static float *values_of(const StateTensor *tensor)
{
    return (float *)((char *)learner_state(rig.learner)->memory + tensor->offset);
}

static void wrong_settings_are_explained(void **state)
{
    (void)state;
    configure("");
    snprintf(rig.settings.model.arch, sizeof rig.settings.model.arch, "vgg16");
    EXPECT_FAILURE(create(NULL), STATUS_BAD_INPUT, "\"vgg16\"; choose from resnet18, resnet34, ");
    configure("model.freeze = ['layer1.*', 'backbone.*']");
    EXPECT_FAILURE(create(NULL), STATUS_BAD_INPUT,
                   "\"backbone.*\" matches no parameter; they have names such as \"conv1.weight\"");
    configure("optimizer.group = [{match = ['*.running_mean'], lr = 1}]");
    EXPECT_FAILURE(create(NULL), STATUS_BAD_INPUT,
                   "optimizer.group: \"*.running_mean\" matches no parameter");
    configure("model.freeze = ['*']");
    EXPECT_FAILURE(create(NULL), STATUS_BAD_INPUT, "leave some to be trained");

    configure("data.batch = 1\ndata.size = 32");
    EXPECT_OK(create(NULL));
    EXPECT_FAILURE(plan(), STATUS_BAD_INPUT, "gives layer4.0.bn1 one value per channel");
}

static Status allocate_with(int64_t accumulate)
{
    configure("model.arch = 'resnet_small'\nmodel.width = 4\ndata.size = 64\ndata.batch = 100");
    rig.settings.data.accumulate = accumulate;
    EXPECT_OK(create(NULL));
    EXPECT_OK(plan());
    return learner_allocate(rig.learner);
}

static void too_little_memory_names_an_accumulation_that_fits(void **state)
{
    (void)state;
    free_memory = 25000000;
    EXPECT_FAILURE(allocate_with(1), STATUS_BAD_INPUT, "and 25.0 MB is free; data.accumulate = ");
    int64_t advised = strtol(strrchr(error_message(), '=') + 1, NULL, 10);
    EXPECT_OK(allocate_with(advised));
    EXPECT_FAILURE(allocate_with(advised / 2), STATUS_BAD_INPUT, "out of memory");
    free_memory = 1000;
    EXPECT_FAILURE(allocate_with(1), STATUS_BAD_INPUT, "no data.accumulate would fit");
}

static void a_step_that_is_not_finite_changes_nothing_and_is_traced(void **state)
{
    (void)state;
    start(SMALL "data.batch = 6\ndata.accumulate = 2", NULL);
    assert_false(step(0.1).skipped);
    const char *layer = "";
    EXPECT_OK(learner_diagnose(rig.learner, &layer));
    assert_null(layer);

    values_of(tensor_named("model.layer2.0.conv2.weight"))[5] = INFINITY;
    const State *held = learner_state(rig.learner);
    void *before = memcpy(memory_new(held->bytes, 1), held->memory, held->bytes);
    assert_true(step(0.1).skipped);
    size_t streak = tensor_named("state.loss_scale_streak")->offset;
    assert_memory_equal(before, held->memory, streak);
    free(before);
    EXPECT_OK(learner_diagnose(rig.learner, &layer));
    assert_string_equal(layer, "layer2.0.conv2");
}

static void steady_steps_allocate_and_wait_for_nothing(void **state)
{
    (void)state;
    start(SMALL "data.batch = 11\ndata.accumulate = 3", NULL);
    float first = step(0.05).meters[0];
    slow_calls = 0;
    for (int i = 0; i < 20; i++)
        step(0.05);
    assert_int_equal(slow_calls, 0);
    assert_true(step(0.05).meters[0] < first / 2);
}

static float first_logit(int64_t samples)
{
    make_batch(SPLIT_VAL, samples);
    Inference inference = {.batch = &rig.batch, .payload = rig.payload};
    EXPECT_OK(learner_infer(rig.learner, rig.payload, &inference));
    assert_true(shape_equal(inference.outputs[0].shape, SHAPE(samples, CLASSES)));
    return inference.outputs[0].data[0];
}

static void more_shapes_than_the_cache_holds_disturb_nothing(void **state)
{
    (void)state;
    start(SMALL "data.batch = 4", NULL);
    step(0.1);
    float undisturbed = step(0.1).meters[0];

    start(SMALL "data.batch = 4", NULL);
    step(0.1);
    EXPECT_OK(learner_begin_inference(rig.learner));
    float logit = first_logit(1);
    for (int64_t samples = 2; samples < 64; samples++)
        assert_float_equal(first_logit(samples % 2 ? samples : 1), logit, 1e-5);
    assert_true(step(0.1).meters[0] == undisturbed);
}

/* Smooth, so that differences can check it: a shared layer, biases, fused and lone activations, a value with
 * four readers, a derived weight, a slice of a parameter, a 3D convolution, a stopped gradient and a
 * parameter that has none. */
static Status build_odd(Network *network, const TaskContext *context)
{
    (void)context;
    Scope net = scope_root(network);
    Conv same = {.out = 4, .kernel = 3, .bias = true};
    Value x = unary(ELEMENT_SIGMOID, conv(scope(net, "stem"), input_image(network), same));
    Value y = unary(ELEMENT_SIGMOID, add(conv(scope(net, "shared"), x, same), x));
    y = unary(ELEMENT_SILU, add(conv_bn(net, "shared", "norm", y, same), x));
    y = batch_norm(scope(net, "norm"), y);
    y = unary(ELEMENT_SIGMOID, add(y, add(x, x)));
    y = conv(scope(net, "volume"), reshape(y, SHAPE(value_samples(y), 4, 4, 4, 4)), same);

    Value gains =
        slice(parameter(scope(net, "gate"), "weight", SHAPE(9), (Init){INIT_NORMAL, .scale = 1}), 0, 3, 4);
    y = mul(y, along_axis(unary(ELEMENT_SIGMOID, add(gains, gains)), 1, y->shape.rank));
    Value logits = linear(scope(net, "fc"), global_mean(scope(net, "pool"), y), (Linear){.out = CLASSES});
    Value aside = conv(scope(net, "stopped"), input_image(network), (Conv){.out = CLASSES, .kernel = 1});
    logits = add(logits, stop_gradient(global_mean(scope(net, "pool"), aside)));
    output("logits", logits);
    Value hits = NULL;
    if (network_trains(network))
        minimize(cross_entropy(logits, input(network, "label"), (LossParams){0}, &hits));
    return STATUS_OK;
}

/* Along the tensor's own gradient, the loss must rise at the rate of that gradient's length. */
static void check_gradient(const StateTensor *tensor, const float *gradient)
{
    const float nudge = 0.02F;
    int64_t count = shape_count(tensor->shape);
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += (double)gradient[i] * gradient[i];
    double length = sqrt(squares);
    assert_int_equal(length == 0, strstr(tensor->name, "stopped") != NULL);
    if (length == 0)
        return;

    float losses[3]; /* a nudge ahead, a nudge behind, and back where it was */
    for (int move = 0; move < 3; move++) {
        for (int64_t i = 0; i < count; i++)
            values_of(tensor)[i] += (move == 1 ? -2 : 1) * nudge * gradient[i] / (float)length;
        losses[move] = step(0).meters[0];
    }
    assert_float_equal((losses[0] - losses[1]) / (2 * nudge), length, (0.01 * length + 1e-5));
}

static void gradients_of_an_odd_network_match_differences(void **state)
{
    (void)state;
    static const Task odd = {.meters = {"loss"}, .build = build_odd};
    start("data.size = 8\ndata.batch = 5\ndata.accumulate = 2", &odd);
    step(0);
    size_t bytes = 0;
    const void *live = learner_gradients(rig.learner, &bytes);
    char *gradients = memcpy(memory_new(bytes, 1), live, bytes);
    const State *held = learner_state(rig.learner);
    int checked = 0;
    for (const StateTensor *tensor = held->tensors; tensor < held->tensors + held->tensor_count; tensor++) {
        if (tensor->offset < bytes) {
            check_gradient(tensor, (const float *)(gradients + tensor->offset));
            checked++;
        }
    }
    assert_int_equal(checked, 12);
    free(gradients);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, open_backend, close_backend)
    const struct CMUnitTest tests[] = {
        TEST(wrong_settings_are_explained),
        TEST(too_little_memory_names_an_accumulation_that_fits),
        TEST(a_step_that_is_not_finite_changes_nothing_and_is_traced),
        TEST(steady_steps_allocate_and_wait_for_nothing),
        TEST(more_shapes_than_the_cache_holds_disturb_nothing),
        TEST(gradients_of_an_odd_network_match_differences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
