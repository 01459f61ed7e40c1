/* The losses of classification, each with its slope. */
#include <climits>

#include "trainer/cuda/launch.cuh"

#include "trainer/calls/loss_maths.h"

namespace
{

struct Pair {
    float first;
    float second;
};

DEVICE Pair merge(Pair a, Pair b)
{
    return {a.first + b.first, a.second + b.second};
}

/* ---- Softmax cross-entropy: a block for each row ---- */

/* The first greatest logit. It is empty as {-INFINITY, INT_MAX}. */
struct Peak {
    float logit;
    int index;
};

DEVICE Peak merge(Peak a, Peak b)
{
    return b.logit > a.logit || (b.logit == a.logit && b.index < a.index) ? b : a;
}

struct Softmax {
    const float *logits;
    const int32_t *labels;
    float *loss;
    float *slope;
    float *hits;
    int classes;
    float smoothing;
};

__global__ void __launch_bounds__(THREADS) softmax_kernel(Softmax in)
{
    int64_t start = static_cast<int64_t>(blockIdx.x) * in.classes;
    const float *logits = in.logits + start;
    int label = in.labels[blockIdx.x];
    bool counted = label >= 0 && label < in.classes;
    int first = static_cast<int>(threadIdx.x);

    Peak peak = {-INFINITY, INT_MAX};
    for (int k = first; k < in.classes; k += THREADS)
        peak = merge(peak, {logits[k], k});
    peak = merge_block(peak);

    Pair sums = {};
    for (int k = first; k < in.classes; k += THREADS)
        sums = merge(sums, {exponential(logits[k] - peak.logit), logits[k] - peak.logit});
    sums = merge_block(sums);

    SoftmaxRow row = {peak.logit, sums.first, sums.second, static_cast<float>(in.classes)};
    if (in.slope)
        for (int k = first; k < in.classes; k += THREADS)
            in.slope[start + k] = counted ? softmax_slope(row, logits[k], k == label, in.smoothing) : 0;
    if (first > 0)
        return;
    in.loss[blockIdx.x] = counted ? softmax_loss(row, logits[label], in.smoothing) : 0;
    if (in.hits)
        in.hits[blockIdx.x] = peak.index == label ? 1 : 0;
}

/* ---- The two-way loss: every row and column, then their means, then the slopes ---- */

struct LineWeights {
    float row_weight; /* 1 / the rows that count */
    float column_weight;
};

struct TwoWay {
    const float *logits;
    const float *targets;
    float *loss;
    float *slope;
    LineWeights *weights;
    TwoWayLine *lines; /* the rows, then the columns */
    int64_t rows;
    int64_t columns;
    LossParams params;
};

__global__ void __launch_bounds__(THREADS) two_way_lines_kernel(TwoWay in)
{
    int64_t line = thread_index();
    if (line >= in.rows + in.columns)
        return;
    bool is_row = line < in.rows;
    int64_t start = is_row ? line * in.columns : line - in.rows;
    in.lines[line] = two_way_line(in.params, in.logits + start, in.targets + start,
                                  is_row ? in.columns : in.rows, is_row ? 1 : in.columns);
}

/* The mean loss of the lines that count, and the weight of each in it. */
DEVICE Pair mean_of_lines(const TwoWayLine *lines, int64_t count)
{
    Pair total = {};
    for (int64_t line = threadIdx.x; line < count; line += THREADS)
        total = merge(total, {lines[line].loss, lines[line].counted ? 1.0F : 0.0F});
    total = merge_block(total);
    float weight = total.second > 0 ? 1 / total.second : 0;
    return {total.first * weight, weight};
}

__global__ void __launch_bounds__(THREADS) two_way_means_kernel(TwoWay in)
{
    Pair rows = mean_of_lines(in.lines, in.rows);
    Pair columns = mean_of_lines(in.lines + in.rows, in.columns);
    if (threadIdx.x > 0)
        return;
    *in.loss = rows.first + columns.first;
    *in.weights = {rows.second, columns.second};
}

__global__ void __launch_bounds__(THREADS) two_way_slopes_kernel(TwoWay in)
{
    int64_t i = thread_index();
    if (i >= in.rows * in.columns)
        return;
    const TwoWayLine *row = &in.lines[i / in.columns];
    const TwoWayLine *column = &in.lines[in.rows + i % in.columns];
    in.slope[i] = in.weights->row_weight * two_way_slope(in.params, row, in.logits[i], in.targets[i]) +
                  in.weights->column_weight * two_way_slope(in.params, column, in.logits[i], in.targets[i]);
}

} // namespace

Status gpu_softmax_loss(Backend *backend, const Job *job)
{
    const Tensor *logits = &job->call.operands[SOFTMAX_LOSS_LOGITS];
    Softmax in = {operand<float>(job, SOFTMAX_LOSS_LOGITS), operand<int32_t>(job, SOFTMAX_LOSS_LABELS),
                  operand<float>(job, SOFTMAX_LOSS_LOSS),   operand<float>(job, SOFTMAX_LOSS_SLOPE),
                  operand<float>(job, SOFTMAX_LOSS_HITS),   static_cast<int>(tensor_channels(logits)),
                  job->call.params.loss.label_smoothing};
    return launch(backend, softmax_kernel, blocks_for(tensor_rows(logits)), in);
}

Status gpu_two_way_loss_prepare(Backend *, Job *job)
{
    const Tensor *logits = &job->call.operands[TWO_WAY_LOSS_LOGITS];
    job->scratch_bytes =
        sizeof(LineWeights) + (tensor_rows(logits) + tensor_channels(logits)) * sizeof(TwoWayLine);
    return STATUS_OK;
}

Status gpu_two_way_loss(Backend *backend, const Job *job)
{
    const Tensor *logits = &job->call.operands[TWO_WAY_LOSS_LOGITS];
    auto *weights = static_cast<LineWeights *>(job->scratch);
    TwoWay in = {operand<float>(job, TWO_WAY_LOSS_LOGITS),
                 operand<float>(job, TWO_WAY_LOSS_TARGETS),
                 operand<float>(job, TWO_WAY_LOSS_LOSS),
                 operand<float>(job, TWO_WAY_LOSS_SLOPE),
                 weights,
                 reinterpret_cast<TwoWayLine *>(weights + 1),
                 tensor_rows(logits),
                 tensor_channels(logits),
                 job->call.params.loss};
    TRY(launch(backend, two_way_lines_kernel, threads_for(in.rows + in.columns), in));
    TRY(launch(backend, two_way_means_kernel, blocks_for(1), in));
    return in.slope ? launch(backend, two_way_slopes_kernel, threads_for(tensor_count(logits)), in)
                    : STATUS_OK;
}
