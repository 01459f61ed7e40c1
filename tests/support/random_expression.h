/* Expressions with random steps, layouts and contents, and the comparison of two ways to compute one. */
#ifndef TESTS_SUPPORT_RANDOM_EXPRESSION_H
#define TESTS_SUPPORT_RANDOM_EXPRESSION_H

#include "trainer/backend.h"

typedef struct {
    uint64_t seed;
    int64_t most_points; /* up to 2^18 */
    /* Only small whole numbers arise, so that any order of a sum gives the same. Otherwise any formula may
     * come, and with it infinities and NaNs. */
    bool exact;
} ExpressionDraw;

typedef struct {
    Backend *backend;
    const char *method;
} Contender;

/* Fails if the two give different values, or either writes where it should not. `taken` goes up by one if the
 * first did take its method. */
Status random_expression_compare(ExpressionDraw draw, Contender first, Contender second, int *taken);

#endif
