/* Bicubic resampling of a grid of vectors, one axis after the other. */
#include "base/positions.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Keys' kernel. PyTorch takes another slope with antialiasing than without. */
static double cubic(double distance, double slope)
{
    double x = fabs(distance);
    if (x < 1)
        return ((slope + 2) * x - (slope + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * slope : 0;
}

/* The share of each of `from` places in one of `to`. With antialiasing the kernel widens as the grid shrinks
 * and ends at the edges; without, the edges repeat. */
static void find_shares(int64_t place, int64_t from, int64_t to, bool antialias, double *shares)
{
    double scale = (double)from / (double)to;
    double centre = ((double)place + 0.5) * scale - 0.5;
    int64_t overhang = antialias ? 0 : 2;
    double total = 0;
    memset(shares, 0, (size_t)from * sizeof *shares);
    for (int64_t i = -overhang; i < from + overhang; i++) {
        double distance = (double)i - centre;
        double share = antialias ? cubic(distance / fmax(scale, 1), -0.5) : cubic(distance, -0.75);
        shares[i < 0 ? 0 : i < from ? i : from - 1] += share;
        total += share;
    }
    for (int64_t i = 0; i < from; i++)
        shares[i] /= total;
}

/* From [outer, from, inner] to [outer, to, inner]. */
typedef struct {
    int64_t outer;
    int64_t from;
    int64_t to;
    int64_t inner;
} Resampling;

static void resample(Resampling sizes, bool antialias, const float *source, float *target)
{
    double *shares = memory_new((size_t)sizes.from, sizeof *shares);
    memset(target, 0, (size_t)(sizes.outer * sizes.to * sizes.inner) * sizeof *target);
    for (int64_t line = 0; line < sizes.outer * sizes.to; line++) {
        find_shares(line % sizes.to, sizes.from, sizes.to, antialias, shares);
        const float *first = source + line / sizes.to * sizes.from * sizes.inner;
        for (int64_t i = 0; i < sizes.from; i++)
            for (int64_t k = 0; k < sizes.inner && shares[i] != 0; k++)
                target[line * sizes.inner + k] += (float)shares[i] * first[i * sizes.inner + k];
    }
    free(shares);
}

void positions_resize(PositionTable from, PositionTable to, int64_t channels, bool antialias)
{
    float *between = memory_new((size_t)(from.height * to.width * channels), sizeof *between);
    memcpy(to.rows, from.rows, (size_t)channels * sizeof *to.rows);
    resample((Resampling){from.height, from.width, to.width, channels}, antialias, from.rows + channels,
             between);
    resample((Resampling){1, from.height, to.height, to.width * channels}, antialias, between,
             to.rows + channels);
    free(between);
}
