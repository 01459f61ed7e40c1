/* The CPU backend's own convolutions against oneDNN's, at sizes that reach each way of sharing work. */
#include "tests/support/expect.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "tests/support/directions.h"
#include "trainer/cpu/processor.h"

/* Winograd's algorithm and long sums in either order stay well below this, in relative L2. */
static const double TOLERANCE = 1e-5;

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

static Tensor random_tensor(Shape shape, Random *random)
{
    Tensor tensor = {poisoned((size_t)shape_count(shape) * sizeof(float)), DTYPE_F32, shape};
    for (int64_t i = 0; i < shape_count(shape); i++)
        ((float *)tensor.data)[i] = (float)random_uniform(random, -1, 1);
    return tensor;
}

static Call call_for(const Layer *layer, size_t direction)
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
        call.operands[directions[direction].operands[i]] = random_tensor(shapes[i], &random);
    return call;
}

/* Returns the result, and tells whether oneDNN made it. */
static float *by_backend(Call call, int result, int threads, bool *delegated)
{
    const BackendTable *table = cpu_backend();
    Backend *backend;
    EXPECT_OK(table->open(&(BackendOptions){.threads = threads}, &backend));
    call.operands[result].data = poisoned(tensor_bytes(&call.operands[result]));
    Job job = {.call = call};
    EXPECT_OK(table->kernels[call.kind].prepare(backend, &job));
    *delegated = job.plan != NULL;
    job.scratch = poisoned(job.scratch_bytes);
    EXPECT_OK(table->kernels[call.kind].run(backend, &job));
    free(job.scratch);
    table->close(backend);
    return call.operands[result].data;
}

/* Overwrites the call's result. */
static void by_library(const Call *call, const int operands[TENSORS])
{
    const Tensor *x = &call->operands[operands[X]];
    const Tensor *y = &call->operands[operands[Y]];
    Convolution conv = {call->kind, volume_of(x->shape), volume_of(y->shape), call->params.conv.window,
                        call->params.conv.groups};
    Library *library;
    EXPECT_OK(library_open(false, &library));
    const LibraryPlan *plan = library_plan(library, &conv, DTYPE_F32, DTYPE_F32);
    assert_non_null(plan);
    ConvolutionData data = {x->data, call->operands[operands[W]].data, y->data,
                            poisoned(library_scratch_bytes(plan))};
    EXPECT_OK(library_convolve(plan, &data));
    free(data.scratch);
    library_close(library);
}

static double relative_error(const float *values, const Tensor *expected)
{
    double errors = 0;
    double squares = 0;
    for (int64_t i = 0; i < tensor_count(expected); i++) {
        double wanted = ((const float *)expected->data)[i];
        errors += (values[i] - wanted) * (values[i] - wanted);
        squares += wanted * wanted;
    }
    return sqrt(errors / squares);
}

static void check(const Layer *layer, size_t direction)
{
    Call call = call_for(layer, direction);
    int result = directions[direction].operands[directions[direction].result];
    bool delegated;
    float *shared = by_backend(call, result, 3, &delegated);
    float *alone = by_backend(call, result, 1, &delegated);
    by_library(&call, directions[direction].operands);
    double error =
        relative_error(alone, &call.operands[result]) + relative_error(shared, &call.operands[result]);
    if (!(error < TOLERANCE))
        fail_msg("%s, %s: the error is %g", layer->name, call_name(call.kind), error);
    if (!delegated && memcmp(alone, shared, tensor_bytes(&call.operands[result])) != 0)
        fail_msg("%s, %s: the number of threads changes the result", layer->name, call_name(call.kind));
    free(alone);
    free(shared);
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        free(call.operands[i].data);
}

static void every_layer_matches_the_library(void **state)
{
    setenv(INSTRUCTION_SET_VARIABLE, *state, 1);
    Processor processor;
    if (processor_detect(&processor) != STATUS_OK)
        skip();
    assert_string_equal(processor.instruction_set, *state);
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        for (size_t direction = 0; direction < COUNT_OF(directions); direction++)
            check(&layers[i], direction);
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
        {"baseline", every_layer_matches_the_library, .initial_state = "baseline"},
        {"avx2", every_layer_matches_the_library, .initial_state = "avx2"},
        {"avx512", every_layer_matches_the_library, .initial_state = "avx512"},
        cmocka_unit_test(an_unknown_instruction_set_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
