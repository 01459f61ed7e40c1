/* Convolutions of random shapes by each method of the CPU backend, against the references.
 *
 * oneDNN picks among many kernels by shape, type, thread count and processor, and some of them have been
 * wrong. An argument sets the number of shapes, for a longer search on a new processor or oneDNN. */
#include "tests/support/expect.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "tests/support/directions.h"
#include "tests/support/reference.h"
#include "trainer/cpu/convolution.h"
#include "trainer/selftest/cases.h"
#include "trainer/selftest/rig.h"

enum { MOST_THREADS = 4, MOST_PRODUCTS = 4000000 };

static int shapes_wanted = 150;

static int between(Random *random, int least, int most)
{
    return least + (int)(random_next(random) % (uint64_t)(most - least + 1));
}

/* Whole vectors of each width, and parts of one. */
static int draw_channels(Random *random)
{
    static const int usual[] = {1, 2, 3, 4, 8, 16, 24, 32, 48, 64};
    return between(random, 0, 3) ? usual[between(random, 0, COUNT_OF(usual) - 1)] : between(random, 1, 80);
}

static Convolution draw_convolution(Random *random)
{
    static const int kernels[] = {1, 1, 3, 3, 5, 7};
    Convolution conv = {.groups = between(random, 0, 4) ? 1 : draw_channels(random)};
    conv.x.samples = conv.y.samples = between(random, 1, 9);
    conv.x.channels = conv.groups == 1 ? draw_channels(random) : conv.groups << 2 * between(random, 0, 2);
    conv.y.channels = conv.groups == 1 ? draw_channels(random) : conv.x.channels;
    bool flat = between(random, 0, 3) > 0;
    bool even = between(random, 0, 1);
    int kernel = kernels[between(random, 0, COUNT_OF(kernels) - 1)];
    int stride = between(random, 1, 2);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        bool deep = axis == AXIS_DEPTH;
        conv.window.kernel[axis] = deep ? (!flat && kernel > 1 ? 3 : 1) : kernel;
        conv.window.stride[axis] = deep ? between(random, 1, flat ? 1 : stride) : stride;
        conv.window.padding[axis] = conv.window.kernel[axis] / 2;
        conv.x.size[axis] = deep && flat ? 1 : between(random, 1, deep ? 4 : 20) << even;
        conv.y.size[axis] = (conv.x.size[axis] - 1) / conv.window.stride[axis] + 1;
    }
    return conv;
}

/* Any valid shape: each axis has a window of its own, and a group any number of inputs and outputs. */
static Convolution draw_odd_convolution(Random *random)
{
    Convolution conv = {.groups = between(random, 0, 1) ? 1 : between(random, 2, 16)};
    conv.x.samples = conv.y.samples = between(random, 1, 9);
    conv.x.channels = conv.groups * (conv.groups <= 3 ? draw_channels(random) : between(random, 1, 5));
    conv.y.channels = conv.groups * (conv.groups <= 3 ? draw_channels(random) : between(random, 1, 5));
    if (between(random, 0, 4) == 0)
        conv.groups = conv.y.channels = conv.x.channels;
    bool flat = between(random, 0, 1);
    bool one_tap = between(random, 0, 2) == 0; /* oneDNN has other kernels for these */
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        bool absent = flat && axis == AXIS_DEPTH;
        int kernel = conv.window.kernel[axis] = absent || one_tap ? 1 : between(random, 1, 4);
        int stride = conv.window.stride[axis] = absent ? 1 : between(random, 1, 4);
        int padding = conv.window.padding[axis] = absent || one_tap ? 0 : between(random, 0, kernel);
        int least = kernel > 2 * padding ? kernel - 2 * padding : 1;
        conv.x.size[axis] = absent ? 1 : between(random, least, 12);
        conv.y.size[axis] = (conv.x.size[axis] + 2 * padding - kernel) / stride + 1;
    }
    return conv;
}

static Shape shape_of(int count, const int size[SPATIAL_AXES], int channels)
{
    return SHAPE(count, size[0], size[1], size[2], channels);
}

/* Its values are eighths, which every type holds exactly. */
static Tensor random_tensor(Shape shape, DType type, Random *random)
{
    Tensor tensor = {memory_new((size_t)shape_count(shape), sizeof(float)), type, shape};
    for (int64_t i = 0; i < shape_count(shape); i++)
        element_set(&tensor, i, between(random, -8, 8) / 8.0);
    return tensor;
}

/* In fp32, which holds these sums of eighths exactly. The caller frees the data. */
static Tensor reference_result(Call call, int operand)
{
    Tensor *result = &call.operands[operand];
    *result = (Tensor){memory_new((size_t)tensor_count(result), sizeof(float)), DTYPE_F32, result->shape};
    EXPECT_OK(reference_oracle().compute(NULL, &call));
    return *result;
}

static Status compare(const Tensor *result, const Tensor *expected)
{
    double errors = 0;
    double squares = 1;
    for (int64_t i = 0; i < tensor_count(result); i++) {
        errors += pow(element_get(result, i) - element_get(expected, i), 2);
        squares += pow(element_get(expected, i), 2);
    }
    double error = sqrt(errors / squares);
    double tolerance = result->type == DTYPE_F32 ? 1e-5 : 0x1p-8;
    return error < tolerance ? STATUS_OK : FAIL(STATUS_FAILED, "the error is %g", error);
}

/* Passes if the method declines. */
static Status check_method(Backend *backend, const Call *call, const char *method, int result,
                           const Tensor *expected)
{
    Rig rig;
    Status status = rig_open(&rig, backend, call, NULL, method);
    bool taken = status == STATUS_OK && strcmp(rig.job.method, method) == 0;
    for (int run = 0; taken && run < 2 && status == STATUS_OK; run++)
        status = rig_run(&rig);
    if (taken && status == STATUS_OK) {
        rig_collect(&rig);
        status = compare(&call->operands[result], expected);
    }
    rig_close(&rig);
    return status == STATUS_OK ? status : FAIL(status, "by %s, %s", method, error_message());
}

static Status check(Backend *backend, const Convolution *conv, size_t direction, DType type)
{
    Random random = {direction, 0};
    const Tensor tensors[TENSORS] = {
        random_tensor(shape_of(conv->x.samples, conv->x.size, conv->x.channels), type, &random),
        random_tensor(shape_of(conv->y.channels, conv->window.kernel, conv->x.channels / conv->groups),
                      DTYPE_F32, &random),
        random_tensor(shape_of(conv->y.samples, conv->y.size, conv->y.channels), type, &random)};
    Call call = {.kind = directions[direction].kind,
                 .params.conv = {.window = conv->window, .groups = conv->groups}};
    for (int i = 0; i < TENSORS; i++)
        call.operands[directions[direction].operands[i]] = tensors[i];
    int result = directions[direction].operands[directions[direction].result];
    Tensor expected = reference_result(call, result);
    Status status = check_method(backend, &call, METHOD_PLAIN, result, &expected);
    const char *method = NULL;
    for (int i = 0; status == STATUS_OK && (method = backend->table->fast_method(call.kind, i)); i++)
        status = check_method(backend, &call, method, result, &expected);
    free(expected.data);
    for (int i = 0; i < TENSORS; i++)
        free(tensors[i].data);
    return status;
}

/* Returns the number of directions that failed. */
static int check_directions(const Convolution *conv, int threads, DType type)
{
    Backend *backend;
    EXPECT_OK(cpu_backend()->open(&(BackendOptions){.threads = threads}, &backend));
    int failures = 0;
    for (size_t direction = 0; direction < COUNT_OF(directions); direction++) {
        if (check(backend, conv, direction, type) == STATUS_OK)
            continue;
        failures++;
        const Window *window = &conv->window;
        print_error(
            "%s of %dx%dx%dx%dx%d to %d channels, kernel %dx%dx%d, stride %dx%dx%d, padding %dx%dx%d, "
            "%d groups, %d threads: %s\n",
            call_name(directions[direction].kind), conv->x.samples, conv->x.size[0], conv->x.size[1],
            conv->x.size[2], conv->x.channels, conv->y.channels, window->kernel[0], window->kernel[1],
            window->kernel[2], window->stride[0], window->stride[1], window->stride[2], window->padding[0],
            window->padding[1], window->padding[2], conv->groups, threads, error_message());
    }
    cpu_backend()->close(backend);
    return failures;
}

typedef struct {
    DType type;
    Convolution (*draw)(Random *random);
} Search;

static void random_shapes_match_the_reference(void **state)
{
    const Search *search = *state;
    Random random = {random_at(search->type, (uint64_t)shapes_wanted), 0};
    int failures = 0;
    for (int done = 0; done < shapes_wanted;) {
        Convolution conv = search->draw(&random);
        if (volume_rows(&conv.y) * convolution_weights(&conv) <= MOST_PRODUCTS)
            failures += check_directions(&conv, 1 + done++ % MOST_THREADS, search->type);
    }
    assert_int_equal(failures, 0);
}

/* Shapes that a search has shown oneDNN 2.6 to get wrong. */
static void known_faults_are_avoided(void **state)
{
    (void)state;
    static const Convolution faulty[] = {
        {.x = {9, {1, 8, 8}, 1}, {9, {1, 2, 8}, 32}, {{1, 1, 1}, {1, 4, 1}, {0, 0, 0}}, 1},
        {.x = {2, {3, 1, 3}, 16}, {2, {3, 1, 1}, 48}, {{4, 1, 3}, {2, 1, 4}, {3, 0, 1}}, 1},
        {.x = {2, {2, 3, 4}, 32}, {2, {3, 2, 1}, 64}, {{4, 2, 4}, {2, 1, 3}, {3, 0, 0}}, 8},
        {.x = {2, {6, 3, 3}, 16}, {2, {3, 3, 3}, 16}, {{7, 1, 1}, {2, 1, 1}, {3, 0, 0}}, 1},
    };
    for (size_t i = 0; i < COUNT_OF(faulty); i++)
        for (int threads = 1; threads <= 2; threads++)
            assert_int_equal(check_directions(&faulty[i], threads, DTYPE_F32), 0);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        shapes_wanted = (int)strtol(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_faults_are_avoided),
        {"fp32", random_shapes_match_the_reference, .initial_state = &(Search){DTYPE_F32, draw_convolution}},
        {"bf16", random_shapes_match_the_reference, .initial_state = &(Search){DTYPE_BF16, draw_convolution}},
        {"odd fp32", random_shapes_match_the_reference,
         .initial_state = &(Search){DTYPE_F32, draw_odd_convolution}},
        {"odd bf16", random_shapes_match_the_reference,
         .initial_state = &(Search){DTYPE_BF16, draw_odd_convolution}},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
