/* The costly parts of GELU and SiLU as piecewise polynomials, for results that end up in 16 bits.
 *
 * Each is fitted to its formula in calls/elements.h, from which it differs by less than 2e-6. The pieces'
 * coefficients are looked up within registers, so only the widest vectors hold enough of them. */
#ifndef TRAINER_CPU_KERNELS_CURVE_H
#define TRAINER_CPU_KERNELS_CURVE_H

#include "trainer/calls/elements.h"
#include "trainer/cpu/kernels/vector.h"

enum { HAS_CURVES = LANES == 16, CURVE_PIECES = 2 * LANES, CURVE_TERMS = 6 };

/* The pieces are equally wide and lie around 0. The first and the last are constant, and reach to infinity.
 */
typedef struct {
    Vector terms[CURVE_TERMS][2]; /* from the constant up */
    float pieces_per_unit;
} Curve;

/* What the formula multiplies a by, or for a gradient dy. NULL if there is no curve for it. */
const Curve *curve_of(Element element, Formula formula, DType precision);

/* A NaN stays a NaN. */
INLINE Vector curve_at(const Curve *curve, Vector x)
{
    const float rounder = 12582912.0F; /* 1.5 * 2^23: adding it leaves an integer in the low bits */
    const float last = CURVE_PIECES - 1;
    Vector place =
        vector_lesser(vector_of(last), vector_greater((Vector){0}, x * curve->pieces_per_unit + last / 2));
    Vector shifted = place + rounder;
    Vector offset = place - (shifted - rounder);
    Vector sum = {0};
    FOR_UNROLLED (int power = CURVE_TERMS - 1; power >= 0; power--) {
        Vector term = vector_shuffle(curve->terms[power][0], curve->terms[power][1], (VectorWords)shifted);
        sum = power == CURVE_TERMS - 1 ? term : sum * offset + term;
    }
    return sum;
}

#endif
