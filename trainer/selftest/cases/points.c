/* Cases of the operations on point clouds: sparse tensors, and picking rows. */
#include "trainer/calls/points_maths.h"
#include "trainer/selftest/cases.h"

/* clang-format off */
/* n clouds in h rows of c channels; and w rows of k channels, which see those through d taps. */
static const Size sparse_sizes[] = {
    {.n = 3, .h = 23, .c = 5, .w = 19, .k = 7, .d = 8},
    {.n = 2, .h = 40, .c = 16, .w = 33, .k = 32, .d = 3},
    {.n = 1, .h = 1, .c = 1, .w = 1, .k = 1, .d = 1},
    {.n = 4, .h = 700, .c = 3, .w = 610, .k = 8, .d = 27},
    {.n = 2, .h = 70, .c = 83, .w = 70, .k = 90, .d = 2},
    {.n = 2, .h = 420, .c = 40, .w = 400, .k = 72, .d = 3},
    {.n = 3, .h = 200, .c = 8, .w = 190, .k = 12, .d = 27},
    {0},
};

/* n clouds in h rows. */
static const Size live_sizes[] = {
    {.n = 3, .h = 45, .c = 19}, {.n = 2, .h = 30, .c = 32}, {.n = 1, .h = 1, .c = 1},
    {.n = 5, .h = 5000, .c = 8}, {.n = 4, .h = 12, .c = 1031}, {0},
};

/* In each of n samples, w rows take k of h rows each. */
static const Size picking_sizes[] = {
    {.n = 3, .h = 7, .w = 11, .k = 3, .c = 19}, {.n = 2, .h = 70, .w = 90, .k = 1, .c = 32},
    {.n = 1, .h = 1, .w = 1, .k = 1, .c = 1}, {.n = 2, .h = 5, .w = 4, .k = 2, .c = 520}, {0},
};
/* clang-format on */

/* A row of x, or none. */
static double content_neighbour(Random *random, const Size *size)
{
    return random_below(random, 3) ? (double)random_below(random, (uint64_t)size->h) : -1;
}

static double content_row(Random *random, const Size *size)
{
    return (double)random_below(random, (uint64_t)size->h);
}

/* Gives each cloud at least one row, and fills the dead rows of the inputs with NaN. */
static void arrange_live(const Call *call, Random *random, int choice)
{
    (void)choice;
    const Tensor *live = call_live(call);
    if (!live)
        return;
    int64_t capacity = INT64_MAX;
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++)
        if (call_is_sparse_in(call, operand))
            capacity = tensor_rows(&call->operands[operand]);
    int64_t end = 0;
    for (int64_t cloud = 0; cloud < tensor_count(live); cloud++) {
        int64_t room = (capacity - end) / (tensor_count(live) - cloud);
        end += room - (int64_t)random_below(random, (uint64_t)(room + 1) / 2);
        element_set(live, cloud, (double)end);
    }
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++) {
        const Tensor *tensor = &call->operands[operand];
        if (call_is_sparse_in(call, operand))
            for (int64_t i = end * tensor_channels(tensor); i < tensor_count(tensor); i++)
                element_set(tensor, i, NAN);
    }
}

/* The weights get values that T can hold, as a backend may round them. */
static void arrange_sparse_conv(const Call *call, Random *random, int choice)
{
    arrange_live(call, random, choice);
    const Tensor *w = &call->operands[SPARSE_CONV_W];
    for (int64_t i = 0; i < tensor_count(w); i++)
        element_set(w, i, element_rounded(element_get(w, i), call_precision(call)));
}

static bool choose_sparse(Call *call, const Size *size, int choice)
{
    bool forward = call->kind == CALL_SPARSE_CONV;
    call->params.sparse = (SparseParams){.transposed = forward && choice % 2,
                                         .mirrored = forward && choice / 2,
                                         .accumulate = !forward && choice};
    if (tensor_present(&call->operands[SPARSE_CONV_TABLE]))
        return true;
    call->operands[forward ? SPARSE_CONV_W : SPARSE_WEIGHTS_DW].shape = SHAPE(size->k, 1, size->c);
    return true;
}

static bool choose_relu(Call *call, const Size *size, int choice)
{
    (void)size;
    (void)choice;
    call->params.norm.activation = ACTIVATION_RELU;
    return true;
}

static void arrange_winners(const Call *call, Random *random, int choice)
{
    arrange_live(call, random, choice);
    const Tensor *argmax = &call->operands[SEGMENT_BACKWARD_ARGMAX];
    Segments segments = {call->operands[SEGMENT_BACKWARD_LIVE].data,
                         tensor_rows(&call->operands[SEGMENT_BACKWARD_DX]) / tensor_rows(argmax),
                         tensor_rows(argmax)};
    for (int64_t i = 0; i < tensor_count(argmax); i++) {
        int64_t first = segment_start(&segments, i / tensor_channels(argmax));
        int64_t end = segment_start(&segments, i / tensor_channels(argmax) + 1);
        element_set(argmax, i, (double)first + (double)random_below(random, (uint64_t)(end - first)));
    }
}

/* clang-format off */
const Case points_cases[] = {
    {CALL_SPARSE_CONV, sparse_sizes, .choices = 4, .choose = choose_sparse, .arrange = arrange_sparse_conv,
     .operands = {
        [SPARSE_CONV_X] = {AS_T, "hc"},
        [SPARSE_CONV_W] = {AS_F32, "kdc"},
        [SPARSE_CONV_TABLE] = {AS_I32, "wd", content_neighbour, .optional = true},
        [SPARSE_CONV_LIVE] = {AS_I32, "n", content_count},
        [SPARSE_CONV_Y] = {AS_T, "wk"}}},

    {CALL_SPARSE_CONV_WEIGHTS, sparse_sizes, .choices = 2, .choose = choose_sparse, .arrange = arrange_live,
     .operands = {
        [SPARSE_WEIGHTS_X] = {AS_T, "hc"},
        [SPARSE_WEIGHTS_DY] = {AS_T, "wk"},
        [SPARSE_WEIGHTS_TABLE] = {AS_I32, "wd", content_neighbour, .optional = true},
        [SPARSE_WEIGHTS_LIVE] = {AS_I32, "n", content_count},
        [SPARSE_WEIGHTS_DW] = {AS_F32, "kdc"}}},

    {CALL_NORM_MOMENTS, live_sizes, .arrange = arrange_live, .operands = {
        [NORM_MOMENTS_X] = {AS_T, "hc", content_positive},
        [NORM_MOMENTS_MOMENTS] = {AS_F32, "3c", .against = AGAINST_ROW},
        [NORM_MOMENTS_LIVE] = {AS_I32, "n", content_count}}},

    {CALL_NORM_APPLY, live_sizes, .choose = choose_relu, .arrange = arrange_live, .operands = {
        [NORM_APPLY_X] = {AS_T, "hc"},
        [NORM_APPLY_COEFFICIENTS] = {AS_F32, "5c"},
        [NORM_APPLY_RESIDUAL] = {AS_T, "hc", .optional = true},
        [NORM_APPLY_Y] = {AS_T, "hc"},
        [NORM_APPLY_LIVE] = {AS_I32, "n", content_count}}},

    {CALL_NORM_BACKWARD_SUMS, live_sizes, .arrange = arrange_live, .rounds_midway = true, .operands = {
        [NORM_SUMS_DY] = {AS_T, "hc", content_positive},
        [NORM_SUMS_DY2] = {AS_T, "hc", .optional = true},
        [NORM_SUMS_X] = {AS_T, "hc", content_grid},
        [NORM_SUMS_COEFFICIENTS] = {AS_F32, "5c", content_positive},
        [NORM_SUMS_SUMS] = {AS_F32, "2c", .against = AGAINST_ROW},
        [NORM_SUMS_DZ] = {AS_T, "hc", .optional = true},
        [NORM_SUMS_LIVE] = {AS_I32, "n", content_count}}},

    {CALL_NORM_BACKWARD_APPLY, live_sizes, .arrange = arrange_live, .operands = {
        [NORM_BACKWARD_DY] = {AS_T, "hc"},
        [NORM_BACKWARD_X] = {AS_T, "hc"},
        [NORM_BACKWARD_COEFFICIENTS] = {AS_F32, "5c", content_positive},
        [NORM_BACKWARD_SUMS] = {AS_F32, "2c"},
        [NORM_BACKWARD_DX] = {AS_T, "hc"},
        [NORM_BACKWARD_LIVE] = {AS_I32, "n", content_count}}},

    {CALL_GATHER, picking_sizes, .operands = {
        [GATHER_X] = {AS_T, "nhc"},
        [GATHER_INDEX] = {AS_I32, "nwk", content_row},
        [GATHER_WEIGHTS] = {AS_F32, "nwk", .optional = true},
        [GATHER_Y] = {AS_T, "nwc"}}},

    {CALL_SCATTER, picking_sizes, .operands = {
        [SCATTER_X] = {AS_T, "nwc"},
        [SCATTER_INDEX] = {AS_I32, "nwk", content_row},
        [SCATTER_WEIGHTS] = {AS_F32, "nwk", .optional = true},
        [SCATTER_Y] = {AS_T, "nhc"}}},

    {CALL_SEGMENT_MAX, live_sizes, .arrange = arrange_live, .operands = {
        [SEGMENT_MAX_X] = {AS_T, "hc", content_grid},
        [SEGMENT_MAX_LIVE] = {AS_I32, "n", content_count, .optional = true},
        [SEGMENT_MAX_Y] = {AS_T, "nc", .against = AGAINST_NOTHING},
        [SEGMENT_MAX_ARGMAX] = {AS_I32, "nc", .optional = true}}},
    {CALL_SEGMENT_MAX, live_sizes, .operands = {
        [SEGMENT_MAX_X] = {AS_T, "hc", content_some_nan},
        [SEGMENT_MAX_Y] = {AS_T, "nc", .against = AGAINST_NOTHING}}},

    {CALL_SEGMENT_MAX_BACKWARD, live_sizes, .arrange = arrange_winners, .operands = {
        [SEGMENT_BACKWARD_DY] = {AS_T, "nc"},
        [SEGMENT_BACKWARD_ARGMAX] = {AS_I32, "nc", content_count},
        [SEGMENT_BACKWARD_LIVE] = {AS_I32, "n", content_count, .optional = true},
        [SEGMENT_BACKWARD_DX] = {AS_T, "hc", .against = AGAINST_NOTHING}}},
    {0},
};
/* clang-format on */
