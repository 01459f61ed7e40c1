/* Computes and exports a network that exists only to try operations: onnx CASE SAMPLES FILE
 *
 * Prints {"image", "logits"}: the bytes of a batch, and all that the trainer makes of them, each as one list.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "trainer/learner.h"
#include "trainer/models/layers.h"
#include "trainer/onnx/export.h"

enum { HEIGHT = 10, WIDTH = 14, PIXELS = HEIGHT * WIDTH, MOST_RESULTS = 64 };

typedef struct {
    Value items[MOST_RESULTS];
    int count;
} Results;

static void keep(Results *results, Value x)
{
    int64_t samples = network_of(x)->batch.samples;
    results->items[results->count++] = reshape(x, SHAPE(samples, value_count(x) / samples));
}

static Value weights(Scope net, const char *name, Shape shape)
{
    return parameter(net, name, shape, (Init){INIT_UNIFORM, .scale = 1});
}

/* ---- The cases. x is [N, 3, HEIGHT, WIDTH]. ---- */

/* So a new row fails here until it has a rule, or is named as one that only training has. */
static void elements(Scope net, Value x, Results *results)
{
    Value a = scaled(x, 4);
    Value b = weights(net, "b", SHAPE(3, 1, 1));
    for (Element element = 0; element < ELEMENT_COUNT; element++) {
        if (element == ELEMENT_KEEP || element == ELEMENT_BCE || element == ELEMENT_GAUSSIAN_BITS)
            continue;
        keep(results, binary(element, a, element_reads(element, FORMULA_Y, ARGUMENT_B) ? b : NULL));
    }
    keep(results, binary(ELEMENT_LEAKY_RELU, b, a));
}

/* The batch moves to other axes, merges with one, and is on two at once. */
static void views(Scope net, Value x, Results *results)
{
    int64_t n = value_samples(x);
    Value rows = reshape(permute(x, AXES(2, 1, 0, 3)), SHAPE(HEIGHT, 3 * n, WIDTH));
    keep(results, slice(rows, 1, n, 2 * n));
    keep(results, slice(rows, 2, 3, 5));
    keep(results, concat((Value[]){rows, stop_gradient(rows)}, 2, 1));
    keep(results, pad(rows, 0, 2, HEIGHT + 3, 0.5));
    keep(results, expand(weights(net, "token", SHAPE(2, 1, 5)), SHAPE(3, 2, 2 * n, 5)));
    Value means = mean_from(x, 1);
    keep(results, slice(reshape(expand(means, SHAPE(2 * n, n)), SHAPE(n, 2, n)), 0, 0, 1));
}

static void sums(Scope net, Value x, Results *results)
{
    int64_t n = value_samples(x);
    keep(results, sum_to(x, SHAPE(n, 1, HEIGHT, 1), 0.3));
    keep(results, sum_to(x, x->shape, 2));
    keep(results, sum_from(x, 2, 1));
    keep(results, add(x, sum_to(x, SHAPE(HEIGHT, WIDTH), 1.0 / (double)(3 * n))));
    Value rows = reshape(x, SHAPE(3 * n, PIXELS));
    Value w = weights(net, "w", SHAPE(PIXELS, 4));
    keep(results, matmul(rows, w, weights(net, "bias", SHAPE(4))));
    keep(results, matmul(x, weights(net, "shared", SHAPE(WIDTH, 2)), NULL));
    keep(results, matmul(weights(net, "stack", SHAPE(3, 2, HEIGHT)), x, NULL));
    keep(results, sum_from(matmul(rows, transpose(rows), NULL), 1, 1));
    keep(results, batch_norm(scope(net, "norm"), linear(scope(net, "fc"), rows, (Linear){.out = 5})));
}

static void attention(Scope net, Value x, Results *results)
{
    int64_t n = value_samples(x);
    Value tokens = layer_norm(scope(net, "norm"), x, 3);
    Value shares = softmax(matmul(tokens, transpose(x), NULL));
    keep(results, matmul(shares, x, weights(net, "bias", SHAPE(WIDTH))));
    keep(results, standardize(x, SHAPE(n, 1, HEIGHT, WIDTH), 0.1));

    /* The mask hides all keys from the first query. */
    Value keys = slice(x, 2, 1, 4);
    Value mask = pad(weights(net, "mask", SHAPE(3, HEIGHT - 1, 4)), 1, 1, HEIGHT, -INFINITY);
    keep(results, attend(tokens, x, x, NULL, 0.25));
    keep(results, attend(tokens, keys, slice(keys, 3, 2, 5), mask, 0.5));
}

static void windows(Scope net, Value x, Results *results)
{
    int64_t n = value_samples(x);
    Conv uneven = {.out = 6, .kernels = {1, 3, 5}, .strides = {1, 2, 3}, .groups = 3, .bias = true};
    keep(results, conv(scope(net, "uneven"), x, uneven));
    keep(results,
         conv_transposed(scope(net, "up"), x, (Conv){.out = 2, .kernel = 5, .stride = 2, .bias = true}));
    keep(results, max_pool(scope(net, "pool"), x, 3, 2));
    Value volume = reshape(x, SHAPE(n, 1, 3, HEIGHT, WIDTH));
    keep(results, conv(scope(net, "deep"), volume, (Conv){.out = 2, .kernel = 3, .strides = {1, 2, 2}}));
    keep(results, max_pool(scope(net, "deep_pool"), volume, 3, 2));
    const Shape sizes[] = {SHAPE(n, 3, 3 * HEIGHT, 2 * WIDTH), SHAPE(n, 3, 14, 46), SHAPE(n, 3, 7, 1)};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        keep(results, interpolate(x, sizes[i], INTERPOLATE_NEAREST));
        keep(results, interpolate(x, sizes[i], INTERPOLATE_LINEAR));
    }
    keep(results, interpolate(volume, SHAPE(n, 1, 5, 7, 20), INTERPOLATE_LINEAR));
}

static void odd_element(Scope net, Value x, Results *results)
{
    layer_begin(scope(net, "odd"), "odd");
    keep(results, binary_with(ELEMENT_BCE, x, 1));
}

static void odd_operation(Scope net, Value x, Results *results)
{
    Value hits = NULL;
    keep(results, cross_entropy(mean_from(x, 2), input(net.network, "label"), (LossParams){0}, &hits));
}

static void odd_number(Scope net, Value x, Results *results)
{
    layer_begin(scope(net, "odd"), "odd");
    keep(results, scaled(x, (double)value_samples(x)));
}

static void odd_size(Scope net, Value x, Results *results)
{
    layer_begin(scope(net, "odd"), "odd");
    keep(results, slice(pad(x, 0, 1, value_samples(x) + 1, 0), 0, 1, value_samples(x)));
}

#define CASE(name)  \
    {               \
#name, name \
    }

static const struct Case {
    const char *name;
    void (*build)(Scope net, Value x, Results *results);
} CASES[] = {CASE(elements),    CASE(views),         CASE(sums),       CASE(attention), CASE(windows),
             CASE(odd_element), CASE(odd_operation), CASE(odd_number), CASE(odd_size)};

/* ---- Running one ---- */

static const struct Case *chosen;

static Status build(Network *network, const TaskContext *context)
{
    (void)context;
    Results results = {0};
    chosen->build(scope_root(network), input_image(network), &results);
    output("logits", concat(results.items, results.count, 1));
    return STATUS_OK;
}

static const Task task = {.meters = {"loss"}, .build = build, .finish_onnx = onnx_finish_classifier};

static Status print_inference(Learner *learner, const Batch *batch)
{
    void *payload = memory_new(batch->bytes, 1);
    uint8_t *pixels = batch_data(batch, payload, "image");
    printf("{\"image\": [");
    for (int64_t i = 0; i < batch->samples * PIXELS * 3; i++) {
        pixels[i] = (uint8_t)random_at(1, (uint64_t)i);
        printf("%s%d", i ? ", " : "", pixels[i]);
    }
    Inference inference = {.batch = batch, .payload = payload};
    Status status = learner_run(learner, ENTRY_INFER, &inference);
    free(payload);
    TRY(status);
    printf("], \"logits\": [");
    for (int64_t i = 0; i < shape_count(inference.outputs[0].shape); i++)
        printf("%s\"%.9g\"", i ? ", " : "", (double)inference.outputs[0].data[i]);
    puts("]}");
    return STATUS_OK;
}

/* The checkpoint lies under the model's name until the model replaces it. */
static Status export_state(const State *state, const TaskContext *context, const char *path)
{
    json_t *metadata = json_pack("{ss}", CHECKPOINT_STEP, "0");
    Status status = checkpoint_write(path, (StateView){state->tensors, state->tensor_count, state->memory},
                                     metadata, NULL);
    json_decref(metadata);
    TRY(status);
    Checkpoint *checkpoint = NULL;
    TRY(checkpoint_open(path, &checkpoint));
    status = onnx_export(&task, context, checkpoint, path);
    checkpoint_close(checkpoint);
    return status;
}

static Status try_learner(Learner *learner, const TaskContext *context, int64_t samples, const char *path)
{
    Batch batch = batch_layout(context->settings, context->dataset, SPLIT_VAL, samples);
    TRY(learner_plan(learner, ENTRY_INFER, &batch));
    TRY(learner_allocate(learner));
    learner_initial_state(learner, learner_state(learner)->memory);
    TRY(export_state(learner_state(learner), context, path));
    TRY(learner_begin_inference(learner));
    return print_inference(learner, &batch);
}

static Status try_case(int64_t samples, const char *path)
{
    static Settings settings;
    TRY(settings_parse("", "the driver", &settings));
    settings.data.size[0] = HEIGHT;
    settings.data.size[1] = WIDTH;
    Dataset dataset = {.class_count = 3};
    LearnerOptions options = {.task = &task,
                              .context = {&settings, &dataset, .ranks = 1},
                              .precision = DTYPE_F32,
                              .inference_only = true};
    TRY(cpu_backend()->open(&(BackendOptions){.threads = 1}, &options.backend));
    Learner *learner = NULL;
    Status status = learner_create(&options, &learner);
    if (status == STATUS_OK)
        status = try_learner(learner, &options.context, samples, path);
    learner_destroy(learner);
    cpu_backend()->close(options.backend);
    return status;
}

int main(int argc, char **argv)
{
    for (size_t i = 0; i < COUNT_OF(CASES) && argc == 4; i++)
        if (strcmp(CASES[i].name, argv[1]) == 0)
            chosen = &CASES[i];
    Status status = chosen ? try_case(strtol(argv[2], NULL, 10), argv[3])
                           : FAIL(STATUS_BAD_INPUT, "usage: onnx CASE SAMPLES FILE");
    if (status != STATUS_OK)
        fprintf(stderr, "%s\n", error_message());
    return error_exit_code(status);
}
