/* CenterNet's losses, on vectors. */
#include "trainer/calls/portable.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/span.h"

static void centre_span(const void *context, Span span)
{
    const Call *call = context;
    const Tensor *operands = call->operands;
    const float *logits = (const float *)operands[CENTRE_LOSS_LOGITS].data + span.offset;
    const float *targets = (const float *)operands[CENTRE_LOSS_TARGETS].data + span.offset;
    float *restrict loss = (float *)operands[CENTRE_LOSS_LOSS].data + span.offset;
    SpanBuffer unwanted;
    float *restrict slope = span_target(&operands[CENTRE_LOSS_SLOPE], span, &unwanted);
    float scale = centre_scale(operands[CENTRE_LOSS_CENSUS].data);
    CentreParams params = call->params.centre;

    for (int i = 0; i < span.count; i++) {
        CentreTerm term = focal_term(params, logits[i], targets[i], scale);
        loss[i] = term.loss;
        slope[i] = term.slope;
    }
    /* That loop vectorises because it takes every channel for heat. In the others it has rightly given zeros
     * where the target is unknown, so only the few known ones are done again. */
    int width = (int)tensor_channels(&operands[CENTRE_LOSS_LOGITS]);
    for (int cell = -(int)(span.offset % width); cell < span.count; cell += width) {
        for (int64_t i = greater(0, cell + params.heat_channels); i < lesser(cell + width, span.count); i++) {
            if (targets[i] < 0)
                continue;
            CentreTerm term = distance_term(params, logits[i], targets[i], scale);
            loss[i] = term.loss;
            slope[i] = term.slope;
        }
    }
}

Status run_vector_centre_loss(const Job *job)
{
    span_for_all(tensor_count(&job->call.operands[CENTRE_LOSS_LOGITS]), centre_span, &job->call);
    return STATUS_OK;
}
