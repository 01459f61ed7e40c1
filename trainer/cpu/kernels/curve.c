/* Fitting the curves, once for the process. */
#include "trainer/cpu/kernels/curve.h"

#include <pthread.h>

#include "base/memory.h"

/* Where all of them have reached their limits exactly. */
static const float FAR_AWAY = 100;

static const struct {
    Element element;
    Formula formula;
    float (*factor)(float);
    float piece_width;
} designs[] = {
    {ELEMENT_GELU, FORMULA_Y, normal_below, 0.375F},
    {ELEMENT_GELU, FORMULA_DA, gelu_slope, 0.375F},
    {ELEMENT_SILU, FORMULA_Y, sigmoid, 1},
    {ELEMENT_SILU, FORMULA_DA, silu_slope, 1},
};

static Curve curves[COUNT_OF(designs)];

/* The polynomial in the offset from `middle`, in widths, that meets the function at Chebyshev's nodes. */
static void fit_piece(float (*function)(float), double middle, double width, double terms[CURVE_TERMS])
{
    static const double nodes[CURVE_TERMS] = {-0.48296, -0.35355, -0.12941, 0.12941, 0.35355, 0.48296};
    for (int i = 0; i < CURVE_TERMS; i++)
        terms[i] = function((float)(middle + width * nodes[i]));
    /* Newton's divided differences, and then his form multiplied out. */
    for (int order = 1; order < CURVE_TERMS; order++)
        for (int i = CURVE_TERMS - 1; i >= order; i--)
            terms[i] = (terms[i] - terms[i - 1]) / (nodes[i] - nodes[i - order]);
    for (int node = CURVE_TERMS - 2; node >= 0; node--)
        for (int i = node; i < CURVE_TERMS - 1; i++)
            terms[i] -= nodes[node] * terms[i + 1];
}

static void fit_curves(void)
{
    for (size_t i = 0; i < COUNT_OF(designs); i++) {
        double width = designs[i].piece_width;
        curves[i].pieces_per_unit = (float)(1 / width);
        for (int piece = 0; piece < CURVE_PIECES; piece++) {
            double terms[CURVE_TERMS] = {designs[i].factor(piece == 0 ? -FAR_AWAY : FAR_AWAY)};
            if (piece > 0 && piece < CURVE_PIECES - 1)
                fit_piece(designs[i].factor, (piece - (CURVE_PIECES - 1) / 2.0) * width, width, terms);
            for (int power = 0; power < CURVE_TERMS; power++)
                curves[i].terms[power][piece / LANES][piece % LANES] = (float)terms[power];
        }
    }
}

const Curve *curve_of(Element element, Formula formula, DType precision)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    for (size_t i = 0; HAS_CURVES && precision != DTYPE_F32 && i < COUNT_OF(designs); i++)
        if (designs[i].element == element && designs[i].formula == formula) {
            pthread_once(&once, fit_curves);
            return &curves[i];
        }
    return NULL;
}
