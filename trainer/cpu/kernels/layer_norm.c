/* Layer norm. A row is read once, and stays in the cache for all its passes. The rows are cut into bands by
 * shape alone, and each band has its own sums for the gradients of gamma and beta. */
#include "trainer/calls/norm_maths.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/matrix.h"
#include "trainer/cpu/kernels/scratch.h"

enum { MOST_BANDS = 256, THREAD_ROWS = 3 };

typedef struct {
    const Call *call;
    int64_t rows;
    int width;
    int padded; /* to whole vectors, with zeros */
    int64_t band_rows;
    int64_t bands;
    float *gamma; /* these two: padded, and there even if the operand is absent */
    float *beta;
    PerThread room; /* for THREAD_ROWS rows */
    float *sums;    /* of each band, and then of all: a row for dgamma and one for dbeta */
} Bands;

static Bands bands_of(const Call *call, Scratch *scratch)
{
    const Tensor *like = &call->operands[0];
    Bands bands = {call, tensor_rows(like), .width = (int)tensor_channels(like)};
    bands.padded = (int)whole_vectors(bands.width);
    bands.band_rows = slice_size(bands.rows, divide_up(PARALLEL_GRAIN, bands.width), MOST_BANDS);
    bands.bands = divide_up(bands.rows, bands.band_rows);
    bands.gamma = scratch_take(scratch, bands.padded);
    bands.beta = scratch_take(scratch, bands.padded);
    bands.room = scratch_per_thread(scratch, (int64_t)THREAD_ROWS * bands.padded);
    if (call->kind == CALL_LAYER_NORM_BACKWARD)
        bands.sums = scratch_take(scratch, (bands.bands + 1) * 2 * bands.padded);
    return bands;
}

static void fill_vector(const Bands *bands, int operand, float otherwise, float *to)
{
    const float *given = bands->call->operands[operand].data;
    for (int i = 0; i < bands->padded; i++)
        to[i] = i >= bands->width ? 0 : given ? given[i] : otherwise;
}

size_t measure_layer_norm(const Call *call)
{
    Scratch scratch = {0};
    bands_of(call, &scratch);
    return scratch.used;
}

/* ---- Forward ---- */

static void forward_task(const void *context, int64_t band)
{
    const Bands *bands = context;
    const Tensor *operands = bands->call->operands;
    const Matrix x = matrix_of_rows(&operands[LAYER_NORM_X]);
    const Matrix y = matrix_of_rows(&operands[LAYER_NORM_Y]);
    const int width = bands->width;
    const float *gamma = bands->gamma;
    const float *beta = bands->beta;
    float *statistics = operands[LAYER_NORM_STATISTICS].data;
    float *values = per_thread_own(bands->room);
    float *distances = values + bands->padded;
    Part rows = part_of(bands->rows, bands->band_rows, band);
    memset(distances, 0, (size_t)bands->padded * sizeof(float));

    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        matrix_copy_row(&x, row, 0, values);
        const float mean = row_total(values, bands->padded) / (float)width;
        FOR_EACH (i, width)
            distances[i] = values[i] - mean;
        float variance = row_product(distances, distances, bands->padded) / (float)width;
        const float inverse_std = 1 / sqrtf(variance + bands->call->params.layer_norm.epsilon);
        float *result = matrix_target(&y, row, values);
        FOR_EACH (i, width)
            result[i] = norm_affine(norm_standardize(values[i], mean, inverse_std), gamma[i], beta[i]);
        matrix_write(&y, row, result);
        if (statistics) {
            statistics[row * ROW_STATISTICS + ROW_MEAN] = mean;
            statistics[row * ROW_STATISTICS + ROW_INVERSE_STD] = inverse_std;
        }
    }
}

Status run_layer_norm(const Job *job)
{
    Bands bands = bands_of(&job->call, &(Scratch){job->scratch, 0});
    fill_vector(&bands, LAYER_NORM_GAMMA, 1, bands.gamma);
    fill_vector(&bands, LAYER_NORM_BETA, 0, bands.beta);
    parallel_for(bands.bands, forward_task, &bands);
    return STATUS_OK;
}

/* ---- Backward ---- */

static void backward_task(const void *context, int64_t band)
{
    const Bands *bands = context;
    const Tensor *operands = bands->call->operands;
    const Matrix all_dy = matrix_of_rows(&operands[LAYER_NORM_BACKWARD_DY]);
    const Matrix all_x = matrix_of_rows(&operands[LAYER_NORM_BACKWARD_X]);
    Matrix all_dx = all_x;
    all_dx.data = operands[LAYER_NORM_BACKWARD_DX].data;
    const int width = bands->width;
    const float *gamma = bands->gamma;
    const float *statistics = operands[LAYER_NORM_BACKWARD_STATISTICS].data;
    float *dz = per_thread_own(bands->room);
    float *xhat = dz + bands->padded;
    float *spare = xhat + bands->padded;
    float *dgamma = bands->sums + band * 2 * bands->padded;
    float *dbeta = dgamma + bands->padded;
    Part rows = part_of(bands->rows, bands->band_rows, band);
    memset(dz, 0, 2 * (size_t)bands->padded * sizeof(float));
    memset(dgamma, 0, 2 * (size_t)bands->padded * sizeof(float));

    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const float mean = statistics[row * ROW_STATISTICS + ROW_MEAN];
        const float inverse_std = statistics[row * ROW_STATISTICS + ROW_INVERSE_STD];
        const float *dy = matrix_read(&all_dy, row, dz);
        const float *x = matrix_read(&all_x, row, xhat);
        FOR_EACH (i, width) {
            float slope = dy[i];
            xhat[i] = norm_standardize(x[i], mean, inverse_std);
            dgamma[i] += slope * xhat[i];
            dbeta[i] += slope;
            dz[i] = slope * gamma[i];
        }
        if (!all_dx.data)
            continue;
        const float mean_dz = row_total(dz, bands->padded) / (float)width;
        const float mean_dz_xhat = row_product(dz, xhat, bands->padded) / (float)width;
        float *dx = matrix_target(&all_dx, row, spare);
        FOR_EACH (i, width)
            dx[i] = norm_backward(dz[i], xhat[i], inverse_std, mean_dz, mean_dz_xhat);
        matrix_write(&all_dx, row, dx);
    }
}

static void store_gradient(const Bands *bands, int operand, const float *totals)
{
    float *gradient = bands->call->operands[operand].data;
    for (int i = 0; gradient && i < bands->width; i++)
        gradient[i] = totals[i] + (bands->call->params.layer_norm.accumulate ? gradient[i] : 0);
}

Status run_layer_norm_backward(const Job *job)
{
    Bands bands = bands_of(&job->call, &(Scratch){job->scratch, 0});
    fill_vector(&bands, LAYER_NORM_BACKWARD_GAMMA, 1, bands.gamma);
    parallel_for(bands.bands, backward_task, &bands);
    float *totals = bands.sums + bands.bands * 2 * bands.padded;
    sum_parts(bands.sums, bands.bands, 2 * (int64_t)bands.padded, totals);
    store_gradient(&bands, LAYER_NORM_BACKWARD_DGAMMA, totals);
    store_gradient(&bands, LAYER_NORM_BACKWARD_DBETA, totals + bands.padded);
    return STATUS_OK;
}
