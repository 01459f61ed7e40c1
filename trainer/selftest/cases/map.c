/* Cases of the element-wise functions and of the entropy models. */
#include "trainer/calls/map.h"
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

/* From 0.1 to 8, so that the grid's values lie within a Gaussian as well as far out in its tails. */
static double content_deviation(Random *random, const Size *size)
{
    (void)size;
    return exp(random_uniform(random, log(0.1), log(8)));
}

/* What softplus makes of a parameter, and what tanh does. */
static double content_matrix(Random *random, const Size *size)
{
    return content_positive(random, size) / 3;
}

static double content_factor(Random *random, const Size *size)
{
    return content_smooth(random, size) / 2;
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

static bool choose_density(Call *call, const Size *size, int choice)
{
    static const int widths[DENSITY_TABLES] = {DENSITY_MATRICES, DENSITY_BIASES, DENSITY_FACTORS};
    (void)choice;
    bool forward = call->kind == CALL_DENSITY_BITS;
    for (int i = 0; i < DENSITY_TABLES; i++) {
        call->operands[(forward ? DENSITY_BITS_MATRICES : DENSITY_BACKWARD_MATRICES) + i].shape =
            SHAPE(size->c, widths[i]);
        if (!forward)
            call->operands[DENSITY_BACKWARD_DMATRICES + i].shape =
                SHAPE(size->n * size->h * size->w, size->c * widths[i]);
    }
    return true;
}

/* clang-format off */
const Case map_cases[] = {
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

    {CALL_DENSITY_BITS, latent_sizes, .choose = choose_density, .tolerance = MASS_TOLERANCE, .operands = {
        [DENSITY_BITS_Z] = {AS_F32, "nhwc", content_grid},
        [DENSITY_BITS_MATRICES] = {AS_F32, "c", content_matrix},
        [DENSITY_BITS_BIASES] = {AS_F32, "c"},
        [DENSITY_BITS_FACTORS] = {AS_F32, "c", content_factor},
        [DENSITY_BITS_Y] = {AS_F32, "nhwc"}}},

    {CALL_DENSITY_BITS_BACKWARD, latent_sizes, .choose = choose_density, .tolerance = MASS_TOLERANCE, .operands = {
        [DENSITY_BACKWARD_DY] = {AS_F32, "nhwc"},
        [DENSITY_BACKWARD_Z] = {AS_F32, "nhwc", content_grid},
        [DENSITY_BACKWARD_MATRICES] = {AS_F32, "c", content_matrix},
        [DENSITY_BACKWARD_BIASES] = {AS_F32, "c"},
        [DENSITY_BACKWARD_FACTORS] = {AS_F32, "c", content_factor},
        [DENSITY_BACKWARD_DZ] = {AS_F32, "nhwc"},
        [DENSITY_BACKWARD_DMATRICES] = {AS_F32, "c"},
        [DENSITY_BACKWARD_DBIASES] = {AS_F32, "c"},
        [DENSITY_BACKWARD_DFACTORS] = {AS_F32, "c"}}},
    {0},
};
/* clang-format on */
