/* Random numbers, a run of one sample's at a time, so that its key is found once and the rest is vectors. */
#include "base/random.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/span.h"

static void draw_span(const void *context, Span span)
{
    const Call *call = context;
    const uint64_t *keys = call->operands[UNIFORM_KEYS].data;
    const int64_t sample_size =
        tensor_count(&call->operands[UNIFORM_Y]) / tensor_count(&call->operands[UNIFORM_KEYS]);
    for (int64_t at = span.offset, count = 0; at < span.offset + span.count; at += count) {
        const uint64_t key = random_at(keys[at / sample_size], call->params.salt);
        const int64_t first = at % sample_size;
        float *y = (float *)call->operands[UNIFORM_Y].data + at;
        count = lesser(sample_size - first, span.offset + span.count - at);
        FOR_EACH (i, (int)count)
            y[i] = random_unit(random_at(key, (uint64_t)(first + i)));
    }
}

Status run_vector_uniform(const Job *job)
{
    span_for_all(tensor_count(&job->call.operands[UNIFORM_Y]), draw_span, &job->call);
    return STATUS_OK;
}
