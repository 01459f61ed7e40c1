/* References for sparse tensors, picking rows and contrast. Sparse operands come cut to their live rows. */
#include <math.h>

#include "tests/support/reference.h"

/* Calls for each product of a sparse convolution: where its x, weight and y lie. */
typedef void SparseTerm(double *const v[], int64_t x, int64_t w, int64_t y);

static void for_sparse_terms(const Call *call, double *const v[], const Tensor *y, SparseTerm *term)
{
    const double *table = v[SPARSE_CONV_TABLE];
    SparseParams params = call->params.sparse;
    int64_t taps = table ? tensor_channels(&call->operands[SPARSE_CONV_TABLE]) : 1;
    int64_t inputs = tensor_channels(&call->operands[SPARSE_CONV_X]);
    int64_t outputs = tensor_channels(y);
    for (int64_t pair = 0; pair < tensor_rows(y) * taps; pair++) {
        int64_t source = table ? (int64_t)table[pair] : pair;
        int64_t tap = params.mirrored ? taps - 1 - pair % taps : pair % taps;
        for (int64_t k = 0; source >= 0 && k < outputs; k++)
            for (int64_t c = 0; c < inputs; c++)
                term(v, source * inputs + c,
                     params.transposed ? (c * taps + tap) * outputs + k : (k * taps + tap) * inputs + c,
                     pair / taps * outputs + k);
    }
}

static void forward_term(double *const v[], int64_t x, int64_t w, int64_t y)
{
    v[SPARSE_CONV_Y][y] += v[SPARSE_CONV_X][x] * v[SPARSE_CONV_W][w];
}

static void weights_term(double *const v[], int64_t x, int64_t w, int64_t y)
{
    v[SPARSE_WEIGHTS_DW][w] += v[SPARSE_WEIGHTS_X][x] * v[SPARSE_WEIGHTS_DY][y];
}

void reference_sparse_conv(const Call *call, double *const v[])
{
    for_sparse_terms(call, v, &call->operands[SPARSE_CONV_Y], forward_term);
}

void reference_sparse_conv_weights(const Call *call, double *const v[])
{
    for_sparse_terms(call, v, &call->operands[SPARSE_WEIGHTS_DY], weights_term);
}

void reference_picking(const Call *call, double *const v[])
{
    bool gathers = call->kind == CALL_GATHER;
    const Tensor *index = &call->operands[GATHER_INDEX];
    const Tensor *sources = &call->operands[gathers ? GATHER_X : SCATTER_Y];
    int64_t channels = tensor_channels(sources);
    for (int64_t entry = 0; entry < tensor_count(index); entry++) {
        int64_t picked = entry / index->shape.dims[2];
        int64_t source =
            picked / index->shape.dims[1] * sources->shape.dims[1] + (int64_t)v[GATHER_INDEX][entry];
        double weight = v[GATHER_WEIGHTS] ? v[GATHER_WEIGHTS][entry] : 1;
        for (int64_t c = 0; c < channels; c++)
            v[GATHER_Y][(gathers ? picked : source) * channels + c] +=
                weight * v[GATHER_X][(gathers ? source : picked) * channels + c];
    }
}

void reference_segment_max(const Call *call, double *const v[])
{
    const Tensor *y = &call->operands[SEGMENT_MAX_Y];
    int64_t channels = tensor_channels(y);
    int64_t length = tensor_rows(&call->operands[SEGMENT_MAX_X]) / tensor_rows(y);
    for (int64_t segment = 0, first = 0, end = 0; segment < tensor_rows(y); segment++, first = end) {
        end = v[SEGMENT_MAX_LIVE] ? (int64_t)v[SEGMENT_MAX_LIVE][segment] : first + length;
        for (int64_t c = 0; c < channels; c++) {
            const double *x = v[SEGMENT_MAX_X] + c;
            int64_t best = first;
            for (int64_t row = first; row < end; row++)
                if (x[row * channels] > x[best * channels] || isnan(x[row * channels]))
                    best = row;
            v[SEGMENT_MAX_Y][segment * channels + c] = x[best * channels];
            if (v[SEGMENT_MAX_ARGMAX])
                v[SEGMENT_MAX_ARGMAX][segment * channels + c] = (double)best;
        }
    }
}

void reference_segment_max_backward(const Call *call, double *const v[])
{
    const Tensor *dy = &call->operands[SEGMENT_BACKWARD_DY];
    for (int64_t i = 0; i < tensor_count(dy); i++)
        v[SEGMENT_BACKWARD_DX][(int64_t)v[SEGMENT_BACKWARD_ARGMAX][i] * tensor_channels(dy) +
                               i % tensor_channels(dy)] = v[SEGMENT_BACKWARD_DY][i];
}

void reference_average(const Call *call, double *const v[])
{
    for (int64_t i = 0; v[AVERAGE_SKIP][0] == 0 && i < tensor_count(&call->operands[AVERAGE_Y]); i++)
        v[AVERAGE_Y][i] += (1.0 - call->params.value) * (v[AVERAGE_X][i] - v[AVERAGE_Y][i]);
}

void reference_enqueue(const Call *call, double *const v[])
{
    const Tensor *x = &call->operands[ENQUEUE_X];
    int64_t earlier = ((int64_t)v[ENQUEUE_UPDATES][0] - 1) * tensor_rows(x);
    for (int64_t row = 0; v[ENQUEUE_SKIP][0] == 0 && row < tensor_rows(x); row++)
        memcpy(v[ENQUEUE_QUEUE] +
                   (earlier + row) % tensor_rows(&call->operands[ENQUEUE_QUEUE]) * tensor_channels(x),
               v[ENQUEUE_X] + row * tensor_channels(x), (size_t)tensor_channels(x) * sizeof(double));
}
