/* Cases of trainer/calls/legacy.h. */
#include "trainer/calls/legacy_maths.h"
#include "trainer/selftest/cases.h"

/* A mass is a difference of two probabilities, each of which has fp32's error. */
#define MASS_TOLERANCE 5e-5

#define LISTED(kind) kind,
static const MapKind map_kinds[] = {FOR_MAP_KINDS(LISTED)};
enum { MAP_KINDS = COUNT_OF(map_kinds) };

static const Size latent_sizes[] = {
    {.n = 2, .h = 3, .w = 2, .c = 5},
    {.n = 1, .h = 2, .w = 2, .c = 32},
    {.n = 1, .h = 1, .w = 1, .c = 1},
    {.n = 3, .h = 5, .w = 3, .c = 19},
    {0},
};

static const Size embedding_sizes[] = {
    {.n = 3, .h = 7, .c = 19},
    {.n = 8, .h = 8, .c = 32},
    {.n = 1, .h = 2, .c = 2},
    {.n = 300, .h = 410, .c = 128},
    {0},
};

static const Size logit_sizes[] = {
    {.n = 7, .c = 5},    {.n = 16, .c = 64},  {.n = 1, .c = 1},  {.n = 1, .c = 2},
    {.n = 3, .c = 1003}, {.n = 301, .c = 17}, {.n = 40, .c = 1}, {0},
};

/* Parts have c or k channels. */
static const Size splice_sizes[] = {
    {.n = 3, .h = 3, .w = 5, .c = 7, .k = 2},
    {.n = 2, .h = 5, .w = 3, .c = 32, .k = 8},
    {.n = 1, .c = 1, .k = 1},
    {.n = 2, .d = 2, .h = 3, .w = 3, .c = 16, .k = 3},
    {.n = 2, .h = 23, .w = 19, .c = 40, .k = 24},
    {0},
};

enum { JOIN, CUT, PAD, CUT_ONE, SPLICE_CHOICES };

static bool choose_channels(Call *call, const Size *size, int choice)
{
    int64_t joined = 0;
    for (int part = 0; part < SPLICE_PARTS; part++)
        joined += tensor_present(&call->operands[part]) ? tensor_channels(&call->operands[part]) : 0;
    const int firsts[] = {[JOIN] = 0, [CUT] = size->k, [PAD] = -size->k, [CUT_ONE] = size->c - 1};
    const int64_t counts[] = {[JOIN] = joined, [CUT] = size->c, [PAD] = joined + 3L * size->k, [CUT_ONE] = 1};
    Shape *shape = &call->operands[SPLICE_Y].shape;
    shape->dims[shape->rank - 1] = counts[choice];
    call->params.first_channel = firsts[choice];
    return true;
}

static bool choose_activation(Call *call, const Size *size, int choice)
{
    (void)size;
    call->params.activation = (Activation)choice;
    return true;
}

static bool choose_slope(Call *call, const Size *size, int choice)
{
    bool from_x = tensor_present(&call->operands[ACTIVATE_BACKWARD_X]);
    bool from_y = tensor_present(&call->operands[ACTIVATE_BACKWARD_Y]);
    return choose_activation(call, size, choice) && from_x != from_y &&
           !(from_y && choice == ACTIVATION_SILU);
}

static void arrange_slope(const Call *call, Random *random, int choice)
{
    (void)random;
    arrange_activated(&call->operands[ACTIVATE_BACKWARD_Y], (Activation)choice);
}

static bool choose_dropout(Call *call, const Size *size, int choice)
{
    (void)size;
    call->params.dropout = (DropoutParams){
        .rate = choice / 2 ? 0.4F : 0, .salt = 0x80000001U + (uint32_t)choice, .whole_samples = choice % 2};
    return true;
}

/* From 0.1 to 8, so that the grid's values lie within a Gaussian as well as far out in its tails. */
static double content_deviation(Random *random, const Size *size)
{
    (void)size;
    return exp(random_uniform(random, log(0.1), log(8)));
}

static bool choose_map(Call *call, const Size *size, int choice)
{
    (void)size;
    MapKind kind = map_kinds[choice];
    call->params.map = (MapParams){kind, .scale = -1.5F, .shift = 0.3F, .bound = 0.5F};
    if (call->kind == CALL_MAP)
        return tensor_present(&call->operands[MAP_B]) == map_is_binary(kind);
    bool has_db = tensor_present(&call->operands[MAP_BACKWARD_DB]);
    return tensor_present(&call->operands[MAP_BACKWARD_B]) == map_is_binary(kind) &&
           (has_db ? map_is_binary(kind) : tensor_present(&call->operands[MAP_BACKWARD_DA]));
}

static bool choose_spatial(Call *call, const Size *size, int choice)
{
    int large = call->kind == CALL_SPATIAL_SUM ? SPATIAL_SUM_X : SPATIAL_SCALE_Y;
    int64_t space = tensor_rows(&call->operands[large]) / size->n;
    call->params.spatial = (SpatialParams){
        .n = size->n, .s = space, .c = size->c, .scale = 1.5F / sqrtf((float)space), .accumulate = choice};
    return true;
}

static double content_target(Random *random, const Size *size)
{
    (void)size;
    static const double targets[] = {-1, 1, 1, 0, 0, 0, 0, 0};
    return targets[random_below(random, COUNT_OF(targets))];
}

static double content_soft_target(Random *random, const Size *size)
{
    return random_below(random, 4) == 0 ? random_uniform(random, 0, 1) : content_target(random, size);
}

static void arrange_bce(const Call *call, Random *random, int choice)
{
    (void)random;
    const Tensor *logits = &call->operands[BCE_LOSS_LOGITS];
    for (int64_t i = 0; choice && i < tensor_count(logits); i++)
        element_set(logits, i, 12 * element_get(logits, i));
}

/* clang-format off */
const Case legacy_cases[] = {
    {CALL_ADD, activation_sizes, .choices = ACTIVATIONS, .choose = choose_activation, .operands = {
        [ADD_A] = {AS_T, "ndhwc", content_some_nan},
        [ADD_B] = {AS_T, "ndhwc"},
        [ADD_Y] = {AS_T, "ndhwc"}}},

    {CALL_ACTIVATE, activation_sizes, .choices = ACTIVATIONS, .choose = choose_activation, .operands = {
        [ACTIVATE_X] = {AS_T, "ndhwc", content_some_nan},
        [ACTIVATE_Y] = {AS_T, "ndhwc"}}},
    {CALL_ACTIVATE, small_sizes, .choices = ACTIVATIONS, .choose = choose_activation, .operands = {
        [ACTIVATE_X] = {AS_T, "ndhwc", content_extreme},
        [ACTIVATE_Y] = {AS_T, "ndhwc"}}},

    {CALL_ACTIVATE_BACKWARD, activation_sizes, .choices = ACTIVATIONS, .choose = choose_slope,
     .arrange = arrange_slope, .operands = {
        [ACTIVATE_BACKWARD_DY] = {AS_T, "ndhwc"},
        [ACTIVATE_BACKWARD_X] = {AS_T, "ndhwc", content_grid, .optional = true},
        [ACTIVATE_BACKWARD_Y] = {AS_T, "ndhwc", content_grid, .optional = true},
        [ACTIVATE_BACKWARD_DX] = {AS_T, "ndhwc"}}},
    {CALL_ACTIVATE_BACKWARD, small_sizes, .choices = ACTIVATIONS, .choose = choose_slope, .operands = {
        [ACTIVATE_BACKWARD_DY] = {AS_T, "ndhwc"},
        [ACTIVATE_BACKWARD_X] = {AS_T, "ndhwc", content_extreme},
        [ACTIVATE_BACKWARD_DX] = {AS_T, "ndhwc"}}},

    {CALL_DROPOUT, activation_sizes, .choices = 4, .choose = choose_dropout, .operands = {
        [DROPOUT_X] = {AS_T, "ndhwc"},
        [DROPOUT_KEYS] = {AS_I64, "n", content_key},
        [DROPOUT_Y] = {AS_T, "ndhwc"}}},

    {CALL_SPLICE, splice_sizes, .choices = SPLICE_CHOICES, .choose = choose_channels, .operands = {
        [SPLICE_X] = {AS_T, "ndhwc", content_some_nan},
        [SPLICE_X + 1] = {AS_T, "ndhwk", .optional = true},
        [SPLICE_X + 2] = {AS_T, "ndhwc", .optional = true},
        [SPLICE_X + 3] = {AS_T, "ndhwk", .optional = true},
        [SPLICE_Y] = {AS_T, "ndhwc", .against = AGAINST_NOTHING}}},

    {CALL_MAP, activation_sizes, .choices = MAP_KINDS, .choose = choose_map, .operands = {
        [MAP_A] = {AS_T, "ndhwc", content_some_nan},
        [MAP_B] = {AS_T, "ndhwc", content_deviation, .optional = true},
        [MAP_Y] = {AS_T, "ndhwc"}}},

    {CALL_MAP_BACKWARD, activation_sizes, .choices = MAP_KINDS, .choose = choose_map, .tolerance = MASS_TOLERANCE,
     .operands = {
        [MAP_BACKWARD_DY] = {AS_T, "ndhwc"},
        [MAP_BACKWARD_A] = {AS_T, "ndhwc", content_grid},
        [MAP_BACKWARD_B] = {AS_T, "ndhwc", content_deviation, .optional = true},
        [MAP_BACKWARD_DA] = {AS_T, "ndhwc", .optional = true},
        [MAP_BACKWARD_DB] = {AS_T, "ndhwc", .optional = true}}},

    {CALL_NOISE, activation_sizes, .params.salt = 0x80000003U, .operands = {
        [NOISE_X] = {AS_F32, "ndhwc"},
        [NOISE_KEYS] = {AS_I64, "n", content_key},
        [NOISE_Y] = {AS_F32, "ndhwc"}}},

    {CALL_SYMMETRIZE, latent_sizes, .operands = {
        [SYMMETRIZE_X] = {AS_F32, "cc"},
        [SYMMETRIZE_Y] = {AS_F32, "cc"}}},

    {CALL_SPATIAL_SUM, activation_sizes, .choices = 2, .choose = choose_spatial, .operands = {
        [SPATIAL_SUM_X] = {AS_T, "ndhwc"},
        [SPATIAL_SUM_OTHER] = {AS_T, "ndhwc", .optional = true},
        [SPATIAL_SUM_Y] = {AS_T_OR_F32, "nc"}}},

    {CALL_SPATIAL_SCALE, activation_sizes, .choose = choose_spatial, .operands = {
        [SPATIAL_SCALE_FACTOR] = {AS_T_OR_F32, "nc"},
        [SPATIAL_SCALE_X] = {AS_T, "ndhwc", .optional = true},
        [SPATIAL_SCALE_Y] = {AS_T, "ndhwc"}}},

    {CALL_BCE_LOSS, logit_sizes, .choices = 2, .arrange = arrange_bce, .operands = {
        [BCE_LOSS_LOGITS] = {AS_F32, "nc", content_grid},
        [BCE_LOSS_TARGETS] = {AS_F32, "nc", content_soft_target},
        [BCE_LOSS_LOSS] = {AS_F32, "nc"},
        [BCE_LOSS_SLOPE] = {AS_F32, "nc", .optional = true}}},

    {CALL_UNIT_ROWS, embedding_sizes, .params.value = 10, .operands = {
        [UNIT_ROWS_X] = {AS_F32, "nc"},
        [UNIT_ROWS_Y] = {AS_F32, "nc"}}},

    {CALL_UNIT_ROWS_BACKWARD, embedding_sizes, .params.value = 2, .operands = {
        [UNIT_BACKWARD_DY] = {AS_F32, "nc"},
        [UNIT_BACKWARD_X] = {AS_F32, "nc", content_positive},
        [UNIT_BACKWARD_DX] = {AS_F32, "nc"}}},
    {0},
};
/* clang-format on */
