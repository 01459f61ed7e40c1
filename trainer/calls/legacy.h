/* Calls that CALL_EXPRESSION and CALL_UNIFORM can stand in for. No other call depends on them. */
#ifndef TRAINER_CALLS_LEGACY_H
#define TRAINER_CALLS_LEGACY_H

#include "trainer/calls/common.h"

/* y = activation(a + b), all fp32 or all T. */
enum { ADD_A, ADD_B, ADD_Y };

/* y = activation(x), in fp32 or T. */
enum { ACTIVATE_X, ACTIVATE_Y };

/* dx = dy * activation', the slope being told from exactly one of x? and y?. */
enum { ACTIVATE_BACKWARD_DY, ACTIVATE_BACKWARD_X, ACTIVATE_BACKWARD_Y, ACTIVATE_BACKWARD_DX };

/* y = x / (1 - rate) where random_unit(random_at(random_at(keys[n], salt), i)) >= rate, otherwise 0. keys is
 * i64 [N], and i counts the elements within sample n, or is 0 for `whole_samples`. It is its own backward. */
enum { DROPOUT_X, DROPOUT_KEYS, DROPOUT_Y };
typedef struct {
    float rate;
    uint32_t salt;
    bool whole_samples;
} DropoutParams;

/* Functions of one element, a, or of two. legacy_maths.h lists them again, with their arithmetic. */
typedef enum {
    MAP_AFFINE, /* scale * a + shift */
    MAP_ABS,
    MAP_SQUARE,
    MAP_ROUND,    /* ties go to even */
    MAP_AT_LEAST, /* max(a, bound); below the bound, a gradient passes if it would raise a */
    MAP_SOFTPLUS,
    MAP_TANH,
    MAP_LEAKY_RELU,    /* a, or a / 100 from 0 down */
    MAP_NEGATIVE_PART, /* 0, or a from 0 down */
    MAP_MISH,
    MAP_CELU,               /* with alpha = 1 */
    MAP_SQUARED_DIFFERENCE, /* from here on they take b too */
    MAP_TIMES_ROOT,         /* a * sqrt(b) */
    MAP_OVER_ROOT,          /* a / sqrt(b) */
    MAP_GAUSSIAN_BITS,      /* -log2(1e-6 + the mass of N(0, b^2) between a - 1/2 and a + 1/2) */
} MapKind;

typedef struct {
    MapKind kind;
    float scale;
    float shift;
    float bound;
} MapParams;

PORTABLE bool map_is_binary(MapKind kind)
{
    return kind >= MAP_SQUARED_DIFFERENCE;
}

/* y = f(a, b?), and da? and db? = dy times its derivatives; all fp32 or all T.
 * da may be dy or a, and db may be b. */
enum { MAP_A, MAP_B, MAP_Y };
enum { MAP_BACKWARD_DY, MAP_BACKWARD_A, MAP_BACKWARD_B, MAP_BACKWARD_DA, MAP_BACKWARD_DB };

/* With the channels of x and of up to three more parts laid end to end, y[c] = that[first_channel + c], or 0
 * beyond either end. So it concatenates, slices and pads, and is its own backward. All fp32 or all T. */
enum { SPLICE_X, SPLICE_PARTS = 4, SPLICE_Y = SPLICE_PARTS };

/* y = x + random_unit(random_at(random_at(keys[n], salt), i)) - 1/2, with keys and i as in dropout. */
enum { NOISE_X, NOISE_KEYS, NOISE_Y };

/* y = the mean of x [C, C] and its transpose. It is its own backward. */
enum { SYMMETRIZE_X, SYMMETRIZE_Y };

/* These two are each other's backward. Both see their large operands as [N, S, C], whatever their shapes,
 * and between them serve global pooling, channel gates, bias gradients and loss means. */
typedef struct {
    int64_t n;
    int64_t s;
    int64_t c;
    float scale;
    bool accumulate; /* CALL_SPATIAL_SUM only: add to y */
} SpatialParams;

/* y[n, c] = scale * the sum over s of x[n, s, c] * other?[n, s, c].
 * other is of x's type, and y of that or fp32. */
enum { SPATIAL_SUM_X, SPATIAL_SUM_OTHER, SPATIAL_SUM_Y };

/* y[n, s, c] = scale * factor[n, c] * x?[n, s, c].
 * x is of y's type and may be y; factor is of that type or fp32. */
enum { SPATIAL_SCALE_FACTOR, SPATIAL_SCALE_X, SPATIAL_SCALE_Y };

/* Binary cross-entropy with logits, element by element; targets are fp32, and a negative one gives zeros. */
enum { BCE_LOSS_LOGITS, BCE_LOSS_TARGETS, BCE_LOSS_LOSS, BCE_LOSS_SLOPE };

/* Each row of y is that of x, scaled to the length params.value. */
enum { UNIT_ROWS_X, UNIT_ROWS_Y };
enum { UNIT_BACKWARD_DY, UNIT_BACKWARD_X, UNIT_BACKWARD_DX };

/* clang-format off */
#define LEGACY_PARAMS      \
    Activation activation; \
    DropoutParams dropout; \
    int first_channel;     \
    MapParams map;         \
    SpatialParams spatial;

#define LEGACY_CALLS(ROW, PORTABLE_ROW)                                                                     \
    ROW(CALL_ADD, add, IN("a"), IN("b"), OUT("y", .over = BIT(ADD_A) | BIT(ADD_B)))                         \
    ROW(CALL_ACTIVATE, activate, IN("x"), OUT("y", .over = BIT(ACTIVATE_X)))                                \
    ROW(CALL_ACTIVATE_BACKWARD, activate_backward, IN("dy"), IN("x"), IN("y"),                              \
        OUT("dx", .over = BIT(ACTIVATE_BACKWARD_DY) | BIT(ACTIVATE_BACKWARD_X) | BIT(ACTIVATE_BACKWARD_Y))) \
    ROW(CALL_DROPOUT, dropout, IN("x"), IN("keys"), OUT("y", .over = BIT(DROPOUT_X)))                       \
    ROW(CALL_SPLICE, splice, IN("x"), IN("x2"), IN("x3"), IN("x4"), OUT("y"))                               \
    ROW(CALL_MAP, map, IN("a"), IN("b"), OUT("y", .over = BIT(MAP_A) | BIT(MAP_B)))                         \
    ROW(CALL_MAP_BACKWARD, map_backward, IN("dy"), IN("a"), IN("b"),                                        \
        OUT("da", .over = BIT(MAP_BACKWARD_DY) | BIT(MAP_BACKWARD_A)),                                      \
        OUT("db", .over = BIT(MAP_BACKWARD_B)))                                                             \
    ROW(CALL_NOISE, noise, IN("x"), IN("keys"), OUT("y", .over = BIT(NOISE_X)))                             \
    ROW(CALL_SYMMETRIZE, symmetrize, IN("x"), OUT("y"))                                                     \
    ROW(CALL_SPATIAL_SUM, spatial_sum, IN("x"), IN("other"), OUT("y", .reads = params->spatial.accumulate)) \
    ROW(CALL_SPATIAL_SCALE, spatial_scale, IN("factor"), IN("x"), OUT("y", .over = BIT(SPATIAL_SCALE_X)))   \
    ROW(CALL_BCE_LOSS, bce_loss, IN("logits"), IN("targets"), OUT("loss"), OUT("slope"))                    \
    ROW(CALL_UNIT_ROWS, unit_rows, IN("x"), OUT("y"))                                                       \
    ROW(CALL_UNIT_ROWS_BACKWARD, unit_rows_backward, IN("dy"), IN("x"), OUT("dx"))
/* clang-format on */

#endif
