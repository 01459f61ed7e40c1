/* Cases of the weights for resizing: k outputs of c inputs. */
#include "trainer/selftest/cases.h"

static const Size sizes[] = {{.k = 7, .c = 4}, {.k = 16, .c = 37}, {.k = 1, .c = 5}, {.k = 9, .c = 1}, {0}};

static const ResamplingParams variants[] = {
    {.filter = RESAMPLE_NEAREST},
    {.filter = RESAMPLE_NEAREST_CENTRE, .factor = 2},
    {.filter = RESAMPLE_LINEAR, .corners = true},
    {.filter = RESAMPLE_LINEAR, .antialias = true},
    {.filter = RESAMPLE_CUBIC},
    {.filter = RESAMPLE_CUBIC, .antialias = true},
    {.filter = RESAMPLE_AREA},
};

static bool choose(Call *call, const Size *size, int choice)
{
    (void)size;
    call->params.resampling = variants[choice];
    return true;
}

static double tent_or_spline(const ResamplingParams *params, double x)
{
    double a = params->antialias ? -0.5 : -0.75;
    x = fabs(x);
    if (params->filter == RESAMPLE_LINEAR)
        return fmax(0, 1 - x);
    return x <= 1 ? (a + 2) * pow(x, 3) - (a + 3) * pow(x, 2) + 1 : x < 2 ? a * (x - 1) * pow(x - 2, 2) : 0;
}

/* Before the row is scaled to a sum of 1. `in` may lie beyond the edges. */
static double share_of(const ResamplingParams *params, double inputs, double outputs, int in, int out)
{
    double step = params->factor > 0 ? 1 / params->factor : inputs / outputs;
    if (params->filter == RESAMPLE_AREA)
        return in + 1 > out * inputs / outputs && in < (out + 1) * inputs / outputs;
    if (params->filter < RESAMPLE_LINEAR)
        return in == fmin(floor((out + (params->filter == RESAMPLE_NEAREST ? 0 : 0.5)) * step), inputs - 1);
    double centre = params->corners ? out * (inputs - 1) / fmax(outputs - 1, 1) : (out + 0.5) * step - 0.5;
    if (params->antialias)
        return in < 0 || in >= inputs ? 0 : tent_or_spline(params, (in - centre) / fmax(step, 1));
    return tent_or_spline(params, in - centre);
}

static void reference(const Call *call, double *const v[])
{
    enum { REACH = 2 };
    const int64_t *dims = call->operands[RESAMPLING_WEIGHTS].shape.dims;
    int inputs = (int)dims[1];
    for (int out = 0; out < dims[0]; out++) {
        double *row = v[RESAMPLING_WEIGHTS] + out * dims[1];
        double total = 0;
        for (int in = -REACH; in < inputs + REACH; in++) {
            double share = share_of(&call->params.resampling, inputs, (double)dims[0], in, out);
            row[in < 0 ? 0 : in < inputs ? in : inputs - 1] += share;
            total += share;
        }
        for (int in = 0; in < inputs; in++)
            row[in] /= total;
    }
}

/* clang-format off */
const Case resampling_cases[] = {
    {CALL_RESAMPLING, sizes, .choices = COUNT_OF(variants), .choose = choose, .reference = reference,
     .operands = {[RESAMPLING_WEIGHTS] = {AS_F32, "kc"}}},
    {0},
};
/* clang-format on */
