/* The loss of clips against their masks, a frame to a task. */
#include "trainer/calls/mask_loss_maths.h"

#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/span.h"

typedef struct {
    const float *logits;
    const uint8_t *truth;
    int pixels;
} Frame;

static int count_as_hard(const Frame *frame, uint32_t hardness)
{
    int count = 0;
#pragma omp simd reduction(+ : count)
    for (int i = 0; i < frame->pixels; i++)
        count += pixel_hardness(frame->logits[i], frame->truth[i]) >= hardness;
    return count;
}

/* Finds the hardness of the last pixel that is kept, bit by bit. */
static Cut find_cut(const Frame *frame, int kept)
{
    if (kept == frame->pixels)
        return cut_at(0, kept, 0, kept);
    uint32_t hardness = 0;
    for (uint32_t bit = 1U << 31; bit; bit >>= 1)
        if (count_as_hard(frame, hardness | bit) >= kept)
            hardness |= bit;
    return cut_at(hardness, kept, count_as_hard(frame, hardness + 1), count_as_hard(frame, hardness));
}

static Overlap find_overlap(const Frame *frame)
{
    int both = 0;
    int either = 0;
#pragma omp simd reduction(+ : both, either)
    for (int i = 0; i < frame->pixels; i++) {
        both += pixel_overlap(frame->logits[i], frame->truth[i]).both;
        either += pixel_overlap(frame->logits[i], frame->truth[i]).either;
    }
    return (Overlap){both, either};
}

static void frame_task(const void *context, int64_t index)
{
    const Job *job = context;
    const Tensor *operands = job->call.operands;
    int pixels = (int)tensor_channels(&operands[MASK_LOSS_LOGITS]);
    const float *logits = (const float *)operands[MASK_LOSS_LOGITS].data + index * pixels;
    const uint8_t *truth = (const uint8_t *)operands[MASK_LOSS_TRUTH].data + index * pixels;
    Frame frame = {logits, truth, pixels};
    Cut cut = find_cut(&frame, job->call.params.kept_pixels);

    SpanBuffer sums = {0};
    FOR_PARTS (part, pixels) {
        const float *x = logits + part.offset;
        const uint8_t *t = truth + part.offset;
        FOR_EACH (i, part.count)
            sums.values[i] += cut_weight(cut, x[i], t[i]) * pixel_loss(x[i], t[i]);
    }
    double loss = 0;
    for (int i = 0; i < SPAN_CAPACITY; i++)
        loss += sums.values[i];
    ((float *)operands[MASK_LOSS_LOSS].data)[index] = (float)loss;
    ((Overlap *)job->scratch)[index] = find_overlap(&frame);

    if (tensor_present(&operands[MASK_LOSS_SLOPE])) {
        float *slope = (float *)operands[MASK_LOSS_SLOPE].data + index * pixels;
        FOR_EACH (i, pixels)
            slope[i] = cut_weight(cut, logits[i], truth[i]) * pixel_slope(logits[i], truth[i]);
    }
}

size_t measure_mask_loss(const Call *call)
{
    return (size_t)tensor_count(&call->operands[MASK_LOSS_LOSS]) * sizeof(Overlap);
}

Status run_mask_loss(const Job *job)
{
    const Tensor *loss = &job->call.operands[MASK_LOSS_LOSS];
    parallel_for(tensor_count(loss), frame_task, job);
    int frames = (int)tensor_channels(loss);
    float *overlap = job->call.operands[MASK_LOSS_OVERLAP].data;
    for (int64_t clip = 0; clip < tensor_rows(loss); clip++)
        overlap[clip] = clip_overlap((const Overlap *)job->scratch + clip * frames, frames);
    return STATUS_OK;
}
