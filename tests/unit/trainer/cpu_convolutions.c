/* The CPU backend's fast convolutions against the plain one, at sizes that reach each way of sharing work. */
#include "tests/support/expect.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "tests/support/directions.h"
#include "trainer/cpu/processor.h"
#include "trainer/selftest/cases.h"

/* In relative L2. Winograd's algorithm and long sums in either order stay well below that of fp32. */
static double tolerance_for(DType type)
{
    return type == DTYPE_F32 ? 1e-5 : 0x1p-8;
}

typedef struct {
    const char *name;
    int samples;
    int size[SPATIAL_AXES];
    int channels;
    int filters;
    int kernel;
    int stride;
    int padding;
    int groups;
} Layer;

static const Layer layers[] = {
    {"large tiles with ragged edges, in slices", 23, {1, 15, 11}, 16, 32, 3, 1, 1, 1},
    {"small tiles", 9, {1, 6, 9}, 32, 16, 3, 1, 1, 1},
    {"tiles, with several blocks of channels", 10, {1, 16, 16}, 144, 136, 3, 1, 1, 1},
    {"few large tiles", 5, {1, 7, 8}, 80, 112, 3, 1, 1, 1},
    {"few small tiles", 11, {1, 3, 2}, 72, 104, 3, 1, 1, 1},
    {"tiles of one pixel", 8, {1, 1, 1}, 16, 16, 3, 1, 1, 1},
    {"blocks of RGB", 2, {1, 24, 40}, 3, 32, 5, 2, 2, 1},
    {"blocks, with odd sides", 3, {1, 15, 21}, 20, 48, 5, 2, 2, 1},
    {"stem", 3, {1, 45, 38}, 3, 24, 7, 2, 3, 1},
    {"window wider than the image", 9, {1, 2, 3}, 8, 8, 7, 1, 3, 1},
    {"strided, in blocks of depth and columns", 9, {1, 7, 6}, 72, 264, 3, 2, 1, 1},
    {"strided, with samples of several steps", 8, {1, 35, 30}, 8, 16, 3, 2, 1, 1},
    {"strided shortcut", 8, {1, 8, 9}, 16, 40, 1, 2, 0, 1},
    {"unpadded", 8, {1, 9, 10}, 8, 10, 3, 3, 0, 1},
    {"pointwise", 3, {1, 30, 31}, 24, 40, 1, 1, 0, 1},
    {"deep pointwise", 2, {1, 5, 7}, 520, 528, 1, 1, 0, 1},
    {"three axes", 8, {4, 5, 6}, 8, 16, 3, 2, 1, 1},
    {"tiles of clips, in slices", 3, {7, 15, 18}, 32, 16, 3, 1, 1, 1},
    {"tiles of short clips, with several blocks of channels", 2, {2, 6, 5}, 144, 80, 3, 1, 1, 1},
    {"depthwise clips", 2, {5, 7, 9}, 48, 48, 3, 1, 1, 48},
    {"strided depthwise clips with channels left over", 3, {4, 9, 6}, 21, 21, 3, 2, 1, 21},
    {"depthwise", 5, {1, 17, 13}, 80, 80, 3, 1, 1, 80},
    {"strided depthwise", 3, {1, 12, 9}, 48, 48, 5, 2, 2, 48},
    {"depthwise that skips pixels", 2, {1, 8, 9}, 16, 16, 1, 3, 0, 16},
    {"depthwise with two combs, on lines of several stretches", 2, {1, 9, 21}, 72, 72, 7, 1, 3, 72},
    {"strided depthwise with a wide window", 2, {1, 15, 37}, 35, 35, 13, 3, 5, 35},
    {"depthwise on small maps, in several tasks across", 3, {1, 4, 4}, 300, 300, 5, 1, 2, 300},
    {"pointwise, in slices of pixels", 5, {1, 31, 33}, 18, 35, 1, 1, 0, 1},
    {"windows of several stretches", 2, {1, 6, 7}, 181, 70, 3, 1, 0, 1},
    {"phases of several stretches", 2, {1, 7, 6}, 33, 403, 4, 2, 1, 1},
    {"wide groups", 3, {1, 41, 40}, 66, 70, 3, 1, 0, 2},
    {"wide groups, strided", 2, {1, 9, 8}, 96, 120, 3, 2, 1, 3},
    {"groups of 4", 5, {1, 19, 14}, 32, 32, 3, 1, 1, 8},
    {"groups of 8", 2, {1, 9, 8}, 48, 48, 3, 2, 1, 6},
};

/* Full of NaN, which shows in the result if it is read or left. */
static void *poisoned(size_t bytes)
{
    void *memory = NULL;
    assert_int_equal(posix_memalign(&memory, TENSOR_ALIGNMENT, bytes ? bytes : 1), 0);
    return memset(memory, 0xff, bytes);
}

/* bf16 holds its values exactly, whatever its type. */
static Tensor random_tensor(Shape shape, DType type, Random *random)
{
    Tensor tensor = {poisoned((size_t)shape_count(shape) * dtype_bytes(type)), type, shape};
    for (int64_t i = 0; i < shape_count(shape); i++)
        element_set(&tensor, i, float_from_bf16(float_to_bf16((float)random_uniform(random, -1, 1))));
    return tensor;
}

static Call call_for(const Layer *layer, size_t direction, DType type)
{
    Call call = {.kind = directions[direction].kind, .params.conv.groups = layer->groups};
    Window *window = &call.params.conv.window;
    Shape shapes[TENSORS] = {SHAPE(layer->samples, 0, 0, 0, layer->channels),
                             SHAPE(layer->filters, 0, 0, 0, layer->channels / layer->groups),
                             SHAPE(layer->samples, 0, 0, 0, layer->filters)};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        bool flat = axis == AXIS_DEPTH && layer->size[axis] == 1;
        window->kernel[axis] = flat ? 1 : layer->kernel;
        window->stride[axis] = flat ? 1 : layer->stride;
        window->padding[axis] = flat ? 0 : layer->padding;
        shapes[X].dims[axis + 1] = layer->size[axis];
        shapes[W].dims[axis + 1] = window->kernel[axis];
        shapes[Y].dims[axis + 1] =
            (layer->size[axis] + 2 * window->padding[axis] - window->kernel[axis]) / window->stride[axis] + 1;
    }
    Random random = {direction, 0};
    for (int i = 0; i < TENSORS; i++)
        call.operands[directions[direction].operands[i]] =
            random_tensor(shapes[i], i == W ? DTYPE_F32 : type, &random);
    return call;
}

/* Returns the result, whose data is NULL if the method declines. */
static Tensor by_method(Call call, int result, const char *method, int threads)
{
    const BackendTable *table = cpu_backend();
    Backend *backend;
    EXPECT_OK(table->open(&(BackendOptions){.threads = threads}, &backend));
    Job job = {.call = call, .method = method};
    Tensor *tensor = &job.call.operands[result];
    tensor->data = NULL;
    EXPECT_OK(table->kernels[call.kind].prepare(backend, &job));
    if (strcmp(job.method, method) == 0) {
        tensor->data = poisoned(tensor_bytes(tensor));
        job.scratch = poisoned(job.scratch_bytes);
        EXPECT_OK(table->kernels[call.kind].run(backend, &job));
        free(job.scratch);
    }
    table->close(backend);
    return *tensor;
}

static double relative_error(const Tensor *result, const Tensor *expected)
{
    double errors = 0;
    double squares = 0;
    for (int64_t i = 0; i < tensor_count(expected); i++) {
        double wanted = element_get(expected, i);
        errors += pow(element_get(result, i) - wanted, 2);
        squares += wanted * wanted;
    }
    return sqrt(errors / squares);
}

/* Returns whether the method takes the call. */
static bool check_method(const Layer *layer, const Call *call, int result, const char *method,
                         const Tensor *expected)
{
    Tensor shared = by_method(*call, result, method, 3);
    if (!shared.data)
        return false;
    Tensor alone = by_method(*call, result, method, 1);
    double error = relative_error(&alone, expected) + relative_error(&shared, expected);
    if (!(error < tolerance_for(expected->type)))
        fail_msg("%s, %s by %s: the error is %g", layer->name, call_name(call->kind), method, error);
    if (!text_after(method, "onednn") && memcmp(alone.data, shared.data, tensor_bytes(expected)) != 0)
        fail_msg("%s, %s by %s: the number of threads changes the result", layer->name, call_name(call->kind),
                 method);
    free(alone.data);
    free(shared.data);
    return true;
}

/* Returns a bit for each fast method that takes the layer. */
static unsigned check(const Layer *layer, size_t direction, DType type, const char *instruction_set)
{
    Call call = call_for(layer, direction, type);
    int result = directions[direction].operands[directions[direction].result];
    setenv(INSTRUCTION_SET_VARIABLE, "baseline", 1);
    Tensor expected = by_method(call, result, METHOD_PLAIN, 1);
    setenv(INSTRUCTION_SET_VARIABLE, instruction_set, 1);
    Tensor plain = by_method(call, result, METHOD_PLAIN, 3);
    if (memcmp(plain.data, expected.data, tensor_bytes(&expected)) != 0)
        fail_msg("%s, %s: the threads or the instructions change the plain result", layer->name,
                 call_name(call.kind));

    unsigned takers = 0;
    const char *method = NULL;
    for (int i = 0; (method = cpu_backend()->fast_method(call.kind, i)); i++)
        takers |= (unsigned)check_method(layer, &call, result, method, &expected) << i;
    if (takers == 0)
        fail_msg("%s, %s: no fast method takes it", layer->name, call_name(call.kind));
    free(plain.data);
    free(expected.data);
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        free(call.operands[i].data);
    return takers;
}

static void every_method_matches_the_plain_one(void **state)
{
    setenv(INSTRUCTION_SET_VARIABLE, *state, 1);
    Processor processor;
    if (processor_detect(&processor) != STATUS_OK)
        skip();
    assert_string_equal(processor.instruction_set, *state);
    unsigned takers = 0;
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        for (size_t direction = 0; direction < COUNT_OF(directions); direction++)
            takers |= check(&layers[i], direction, DTYPE_F32, *state) |
                      check(&layers[i], direction, DTYPE_BF16, *state);

    const char *method = NULL;
    for (int i = 0; (method = cpu_backend()->fast_method(CALL_CONV, i)); i++) {
        bool idle = (strcmp(method, "onednn_bf16") == 0 && !processor.bf16) ||
                    (strcmp(method, "unfolded") == 0 && strcmp(*state, "baseline") == 0);
        if (!idle && !(takers >> i & 1))
            fail_msg("%s takes none of the layers", method);
    }
}

static bool chooses_plain(const char *variable)
{
    setenv(PLAIN_VARIABLE, variable, 1);
    Backend *backend;
    EXPECT_OK(cpu_backend()->open(&(BackendOptions){.threads = 1}, &backend));
    unsetenv(PLAIN_VARIABLE);
    Job job = {.call = call_for(&layers[0], 0, DTYPE_F32)};
    EXPECT_OK(backend->table->kernels[job.call.kind].prepare(backend, &job));
    backend->table->close(backend);
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        free(job.call.operands[i].data);
    return strcmp(job.method, METHOD_PLAIN) == 0;
}

static void the_variable_leaves_the_candidates_out(void **state)
{
    (void)state;
    assert_true(chooses_plain("1"));
    assert_false(chooses_plain("0"));
    assert_false(chooses_plain(""));
}

static void an_unknown_instruction_set_is_refused(void **state)
{
    (void)state;
    setenv(INSTRUCTION_SET_VARIABLE, "mmx", 1);
    Backend *backend;
    EXPECT_FAILURE(cpu_backend()->open(&(BackendOptions){.threads = 1}, &backend), STATUS_BAD_INPUT,
                   INSTRUCTION_SET_VARIABLE " is \"mmx\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_variable_leaves_the_candidates_out),
        {"baseline", every_method_matches_the_plain_one, .initial_state = "baseline"},
        {"avx2", every_method_matches_the_plain_one, .initial_state = "avx2"},
        {"avx512", every_method_matches_the_plain_one, .initial_state = "avx512"},
        {"avx512_bf16", every_method_matches_the_plain_one, .initial_state = "avx512_bf16"},
        cmocka_unit_test(an_unknown_instruction_set_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
