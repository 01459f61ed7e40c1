/* Tabulates distribution functions.
 *
 * C libraries differ in the last bit of exp and its kin, and one slot more or less would spoil all that is
 * decoded after it. So this file uses only the four operations that IEEE 754 fixes, none of them fused. Any
 * change to its arithmetic is a new version of the file format. */
#include "tasks/compress/trainer/codec/distributions.h"

#include <float.h>

#include "base/memory.h"
#include "trainer/calls/calls.h"

_Static_assert(FLT_EVAL_METHOD != 2, "doubles must be rounded after each operation");

enum {
    FLOOR_SLOTS = 17, /* for every value: the 1e-6 that training adds to each probability */
    MARGIN = 32,      /* values beyond the bulk on each side, so that outliers seldom need the escape */
    REACH = 4096,     /* the bulk lies within this of 0 */
    SERIES_TERMS = 20,
};

static const double LN_2 = 0.6931471805599453;
static const double TAIL = 1e-7; /* the mass on each side of the bulk */

/* A NaN gives `low`. */
static double clamp(double x, double low, double high)
{
    return x > high ? high : x > low ? x : low;
}

static double exact_exp(double x)
{
    x = clamp(x, -700, 700);
    int64_t power = (int64_t)(x / LN_2);
    double rest = x - (double)power * LN_2;
    double sum = 1;
    for (int n = SERIES_TERMS; n > 0; n--)
        sum = 1 + sum * rest * (1.0 / n);
    uint64_t bits = (uint64_t)(power + DBL_MAX_EXP - 1) << (DBL_MANT_DIG - 1);
    double scale;
    memcpy(&scale, &bits, sizeof scale);
    return sum * scale;
}

static double exact_sigmoid(double x)
{
    return 1 / (1 + exact_exp(-x));
}

static double exact_tanh(double x)
{
    return 2 * exact_sigmoid(2 * x) - 1;
}

/* By log(1 + e) = 2 artanh(e / (2 + e)). */
static double exact_softplus(double x)
{
    double e = exact_exp(x > 0 ? -x : x);
    double ratio = e / (2 + e);
    double sum = 0;
    for (int n = SERIES_TERMS; n >= 0; n--)
        sum = 1.0 / (2 * n + 1) + sum * ratio * ratio;
    return (x > 0 ? x : 0) + 2 * ratio * sum;
}

typedef double Cumulative(const void *model, double x);

/* The least value from -REACH to REACH whose upper edge has at least `mass` below it, or else REACH. */
static int32_t quantile(Cumulative *cumulative, const void *model, double mass)
{
    int32_t low = -REACH;
    for (int32_t high = REACH; low < high;) {
        int32_t middle = low + (high - low) / 2;
        if (cumulative(model, middle + 0.5) >= mass)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static Distribution tabulate(Cumulative *cumulative, const void *model)
{
    int32_t first = quantile(cumulative, model, TAIL);
    int32_t last = quantile(cumulative, model, 1 - TAIL);
    Distribution table = {.least = first - MARGIN, .count = last - first + 1 + 2 * MARGIN};
    table.starts = memory_new((size_t)table.count + 1, sizeof *table.starts);
    double shared = RANS_TOTAL - FLOOR_SLOTS * (table.count + 1);
    double before = clamp(cumulative(model, first - 0.5), 0, 1);
    double mass = 0;
    for (int32_t i = 1; i <= table.count; i++) {
        int32_t value = table.least + i - 1;
        if (value >= first && value <= last)
            mass = clamp(cumulative(model, value + 0.5) - before, mass, 1);
        table.starts[i] = (uint32_t)(mass * shared) + (uint32_t)i * FLOOR_SLOTS;
    }
    return table;
}

/* By the series 1/2 + density(t) (t + t^3 / 3 + t^5 / (3 * 5) + ...). */
static double gaussian_cumulative(const void *deviation, double x)
{
    double t = clamp(x / *(const double *)deviation, -6, 6);
    double term = t;
    double sum = t;
    for (int n = 3; term * term > 1e-24 * sum * sum; n += 2) {
        term *= t * t / n;
        sum += term;
    }
    return 0.5 + 0.3989422804014327 * exact_exp(-t * t / 2) * sum;
}

Distribution distribution_gaussian(double deviation)
{
    return tabulate(gaussian_cumulative, &deviation);
}

typedef struct {
    double matrices[DENSITY_MATRICES];
    double biases[DENSITY_BIASES];
    double factors[DENSITY_FACTORS];
} Learned;

/* The network of CALL_DENSITY_BITS. */
static double learned_cumulative(const void *model, double x)
{
    const Learned *learned = model;
    const double *weight = learned->matrices;
    double values[DENSITY_DEPTH + 1][DENSITY_WIDTH] = {{x}};
    for (int unit = 0;; unit++) {
        int layer = unit / DENSITY_WIDTH;
        double sum = learned->biases[unit];
        for (int i = 0; i < (layer == 0 ? 1 : DENSITY_WIDTH); i++)
            sum += *weight++ * values[layer][i];
        if (layer == DENSITY_DEPTH)
            return exact_sigmoid(sum);
        values[layer + 1][unit % DENSITY_WIDTH] = sum + learned->factors[unit] * exact_tanh(sum);
    }
}

Distribution distribution_learned(const float *matrices, const float *biases, const float *factors)
{
    Learned learned;
    for (int i = 0; i < DENSITY_MATRICES; i++)
        learned.matrices[i] = exact_softplus(matrices[i]);
    for (int i = 0; i < DENSITY_BIASES; i++)
        learned.biases[i] = biases[i];
    for (int i = 0; i < DENSITY_FACTORS; i++)
        learned.factors[i] = exact_tanh(factors[i]);
    return tabulate(learned_cumulative, &learned);
}
