/* Layer norm. A row is read once, and stays in the cache for all its passes. The rows are cut into bands by
 * shape alone, and each band has its own sums for the gradients of gamma and beta. */
#include "trainer/calls/norm_maths.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/matrix.h"
#include "trainer/cpu/kernels/scratch.h"

enum { MOST_BANDS = 256 };

typedef struct {
    const Call *call;
    int64_t rows;
    int width;
    int padded; /* to whole vectors, with zeros */
    int64_t band_rows;
    int64_t bands;
    float *gamma; /* these two: padded, and there even if the operand is absent */
    float *beta;
    PerThread room; /* for two matrices of rows that are taken together */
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
    bands.room = scratch_per_thread(scratch, 2 * matrix_room(rows_together(bands.width), bands.width));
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

static void normalize_rows(const Bands *bands, Part rows)
{
    const Tensor *operands = bands->call->operands;
    const Matrix x = matrix_rows(matrix_of_rows(&operands[LAYER_NORM_X]), rows);
    const Matrix y = matrix_rows(matrix_of_rows(&operands[LAYER_NORM_Y]), rows);
    const Matrix held = matrix_in(per_thread_own(bands->room), x.rows, x.columns);
    const float *gamma = bands->gamma;
    const float *beta = bands->beta;
    float statistics[MOST_ROWS_TOGETHER][ROW_STATISTICS];
    for (int64_t row = 0; row < x.rows; row++) {
        Vector totals = {0};
        FOR_VECTORS(i, count, x.columns, {
            Vector values = matrix_load(&x, row, i, count);
            vector_store(matrix_floats(&held, row) + i, values);
            totals += values;
        });
        statistics[row][ROW_MEAN] = vector_total(totals) / (float)x.columns;
    }
    for (int64_t row = 0; row < x.rows; row++) {
        Vector squares = {0};
        FOR_VECTORS(i, count, x.columns, {
            Vector values = vector_load(matrix_floats(&held, row) + i);
            Vector distances = vector_blend(values - statistics[row][ROW_MEAN], count, (Vector){0});
            squares += distances * distances;
        });
        float variance = vector_total(squares) / (float)x.columns;
        statistics[row][ROW_INVERSE_STD] = 1 / sqrtf(variance + bands->call->params.layer_norm.epsilon);
    }
    for (int64_t row = 0; row < x.rows; row++) {
        const float mean = statistics[row][ROW_MEAN];
        const float inverse_std = statistics[row][ROW_INVERSE_STD];
        FOR_VECTORS(i, count, x.columns, {
            Vector values = vector_load(matrix_floats(&held, row) + i);
            FOR_LANES (lane)
                values[lane] = norm_affine(norm_standardize(values[lane], mean, inverse_std), gamma[i + lane],
                                           beta[i + lane]);
            matrix_store(&y, row, i, count, values);
        });
    }
    float *kept = operands[LAYER_NORM_STATISTICS].data;
    if (kept)
        memcpy(kept + rows.first * ROW_STATISTICS, statistics, (size_t)rows.count * sizeof statistics[0]);
}

static void forward_task(const void *context, int64_t band)
{
    const Bands *bands = context;
    FOR_ROWS_TOGETHER (rows, part_of(bands->rows, bands->band_rows, band), bands->width)
        normalize_rows(bands, rows);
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

/* Beyond a row's end dy and gamma are 0, and with them all that is summed. */
static void differentiate_rows(const Bands *bands, Part rows, float *dgamma, float *dbeta)
{
    const Tensor *operands = bands->call->operands;
    const Matrix dy = matrix_rows(matrix_of_rows(&operands[LAYER_NORM_BACKWARD_DY]), rows);
    const Matrix x = matrix_rows(matrix_of_rows(&operands[LAYER_NORM_BACKWARD_X]), rows);
    const Matrix all_dz = matrix_in(per_thread_own(bands->room), x.rows, x.columns);
    const Matrix all_xhat = matrix_in(matrix_floats(&all_dz, x.rows), x.rows, x.columns);
    const float *gamma = bands->gamma;
    const float *statistics =
        (const float *)operands[LAYER_NORM_BACKWARD_STATISTICS].data + rows.first * ROW_STATISTICS;
    float means[MOST_ROWS_TOGETHER][SUM_ROWS];
    for (int64_t row = 0; row < x.rows; row++) {
        const float mean = statistics[row * ROW_STATISTICS + ROW_MEAN];
        const float inverse_std = statistics[row * ROW_STATISTICS + ROW_INVERSE_STD];
        Vector sums[SUM_ROWS] = {0};
        FOR_VECTORS(i, count, x.columns, {
            Vector slopes = matrix_load(&dy, row, i, count);
            Vector xhat = matrix_load(&x, row, i, count);
            FOR_LANES (lane)
                xhat[lane] = norm_standardize(xhat[lane], mean, inverse_std);
            Vector dz = slopes * vector_load(gamma + i);
            vector_store(dgamma + i, vector_load(dgamma + i) + slopes * xhat);
            vector_store(dbeta + i, vector_load(dbeta + i) + slopes);
            vector_store(matrix_floats(&all_dz, row) + i, dz);
            vector_store(matrix_floats(&all_xhat, row) + i, xhat);
            sums[SUM_DZ] += dz;
            sums[SUM_DZ_XHAT] += dz * xhat;
        });
        means[row][SUM_DZ] = vector_total(sums[SUM_DZ]) / (float)x.columns;
        means[row][SUM_DZ_XHAT] = vector_total(sums[SUM_DZ_XHAT]) / (float)x.columns;
    }
    if (!tensor_present(&operands[LAYER_NORM_BACKWARD_DX]))
        return;
    const Matrix dx = matrix_rows(matrix_of_rows(&operands[LAYER_NORM_BACKWARD_DX]), rows);
    for (int64_t row = 0; row < x.rows; row++) {
        const float inverse_std = statistics[row * ROW_STATISTICS + ROW_INVERSE_STD];
        const float *xhat = matrix_floats(&all_xhat, row);
        FOR_VECTORS(i, count, x.columns, {
            Vector values = vector_load(matrix_floats(&all_dz, row) + i);
            FOR_LANES (lane)
                values[lane] = norm_backward(values[lane], xhat[i + lane], inverse_std, means[row][SUM_DZ],
                                             means[row][SUM_DZ_XHAT]);
            matrix_store(&dx, row, i, count, values);
        });
    }
}

static void backward_task(const void *context, int64_t band)
{
    const Bands *bands = context;
    float *dgamma = bands->sums + band * 2 * bands->padded;
    memset(dgamma, 0, 2 * (size_t)bands->padded * sizeof(float));
    FOR_ROWS_TOGETHER (rows, part_of(bands->rows, bands->band_rows, band), bands->width)
        differentiate_rows(bands, rows, dgamma, dgamma + bands->padded);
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
