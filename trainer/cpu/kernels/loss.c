/* The losses of labels: softmax cross-entropy and the two-way loss. */
#include "trainer/calls/loss_maths.h"

#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/span.h"

static float *floats_at(const Tensor *tensor, int64_t offset)
{
    return tensor_present(tensor) ? (float *)tensor->data + offset : NULL;
}

/* ---- Softmax cross-entropy ---- */

static int first_greatest(const float *logits, int classes)
{
    int best = 0;
    for (int k = 1; k < classes; k++)
        if (logits[k] > logits[best])
            best = k;
    return best;
}

static SoftmaxRow gather_row(const float *logits, int classes, float greatest)
{
    float exponentials = 0;
    float distances = 0;
#pragma omp simd reduction(+ : exponentials, distances)
    for (int k = 0; k < classes; k++) {
        exponentials += exponential(logits[k] - greatest);
        distances += logits[k] - greatest;
    }
    return (SoftmaxRow){greatest, exponentials, distances, (float)classes};
}

static void softmax_row(const Call *call, int64_t row)
{
    const Tensor *operands = call->operands;
    int classes = (int)tensor_channels(&operands[SOFTMAX_LOSS_LOGITS]);
    int label = ((const int32_t *)operands[SOFTMAX_LOSS_LABELS].data)[row];
    const float *logits = (const float *)operands[SOFTMAX_LOSS_LOGITS].data + row * classes;
    float *loss = (float *)operands[SOFTMAX_LOSS_LOSS].data + row;
    float *slope = floats_at(&operands[SOFTMAX_LOSS_SLOPE], row * classes);
    float *hit = floats_at(&operands[SOFTMAX_LOSS_HITS], row);
    int best = first_greatest(logits, classes);
    if (hit)
        *hit = best == label ? 1 : 0;
    if (label < 0 || label >= classes) {
        *loss = label < 0 ? 0 : NAN;
        if (slope)
            memset(slope, 0, (size_t)classes * sizeof(float));
        return;
    }
    float smoothing = call->params.loss.label_smoothing;
    SoftmaxRow gathered = gather_row(logits, classes, logits[best]);
    *loss = softmax_loss(gathered, logits[label], smoothing);
    if (slope) {
        FOR_EACH (k, classes)
            slope[k] = softmax_slope(gathered, logits[k], k == label, smoothing);
    }
}

static int64_t softmax_task_rows(const Call *call)
{
    return divide_up(PARALLEL_GRAIN, tensor_channels(&call->operands[SOFTMAX_LOSS_LOGITS]));
}

static void softmax_task(const void *context, int64_t task)
{
    const Call *call = context;
    int64_t rows = softmax_task_rows(call);
    int64_t end = lesser((task + 1) * rows, tensor_rows(&call->operands[SOFTMAX_LOSS_LOGITS]));
    for (int64_t row = task * rows; row < end; row++)
        softmax_row(call, row);
}

Status run_softmax_loss(const Job *job)
{
    const Call *call = &job->call;
    parallel_for(divide_up(tensor_rows(&call->operands[SOFTMAX_LOSS_LOGITS]), softmax_task_rows(call)),
                 softmax_task, call);
    return STATUS_OK;
}

/* ---- The two-way loss ---- */

/* The rows or the columns of the logits. */
typedef struct {
    int64_t lines;
    int64_t line_stride;
    int64_t length;
    int64_t stride;
} Way;

/* Returns the mean loss of the lines that count, and adds its derivative to the slope. */
static float one_way(const Job *job, Way way)
{
    LossParams params = job->call.params.loss;
    const float *logits = job->call.operands[TWO_WAY_LOSS_LOGITS].data;
    const float *targets = job->call.operands[TWO_WAY_LOSS_TARGETS].data;
    float *slope = job->call.operands[TWO_WAY_LOSS_SLOPE].data;
    TwoWayLine *lines = job->scratch;
    double total = 0;
    int64_t counted = 0;
    for (int64_t line = 0; line < way.lines; line++) {
        int64_t first = line * way.line_stride;
        lines[line] = two_way_line(params, logits + first, targets + first, way.length, way.stride);
        total += lines[line].loss;
        counted += lines[line].counted;
    }
    float share = 1 / (float)greater(counted, 1);
    for (int64_t line = 0; slope && line < way.lines; line++)
        for (int64_t i = 0; i < way.length; i++) {
            int64_t at = line * way.line_stride + i * way.stride;
            slope[at] += share * two_way_slope(params, &lines[line], logits[at], targets[at]);
        }
    return (float)total * share;
}

size_t measure_two_way_loss(const Call *call)
{
    const Tensor *logits = &call->operands[TWO_WAY_LOSS_LOGITS];
    return (size_t)greater(tensor_rows(logits), tensor_channels(logits)) * sizeof(TwoWayLine);
}

Status run_two_way_loss(const Job *job)
{
    const Tensor *operands = job->call.operands;
    int64_t rows = tensor_rows(&operands[TWO_WAY_LOSS_LOGITS]);
    int64_t classes = tensor_channels(&operands[TWO_WAY_LOSS_LOGITS]);
    if (tensor_present(&operands[TWO_WAY_LOSS_SLOPE]))
        memset(operands[TWO_WAY_LOSS_SLOPE].data, 0, tensor_bytes(&operands[TWO_WAY_LOSS_SLOPE]));
    float by_sample =
        one_way(job, (Way){.lines = rows, .line_stride = classes, .length = classes, .stride = 1});
    float by_class =
        one_way(job, (Way){.lines = classes, .line_stride = 1, .length = rows, .stride = classes});
    *(float *)operands[TWO_WAY_LOSS_LOSS].data = by_sample + by_class;
    return STATUS_OK;
}
