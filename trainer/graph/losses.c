/* The losses: each is one operation on fp32 logits, in a layer named "loss". */
#include <math.h>

#include "trainer/graph/layers.h"

static Value begin_loss(Value logits, const char *kind, Shape shape)
{
    layer_begin(scope(scope_root(logits->graph), "loss"), "%s", kind);
    return layer_end(value_new(logits->graph, DTYPE_F32, shape));
}

Value cross_entropy(Value logits, Value labels, LossParams params, Value *hits)
{
    Value loss = begin_loss(logits, "cross-entropy", labels->shape);
    *hits = value_like(loss);
    EMIT(logits->graph, CALL_SOFTMAX_LOSS, .params.loss = params,
         .operands = {[SOFTMAX_LOSS_LOGITS] = logits,
                      [SOFTMAX_LOSS_LABELS] = labels,
                      [SOFTMAX_LOSS_LOSS] = loss,
                      [SOFTMAX_LOSS_HITS] = *hits});
    return loss;
}

Value binary_cross_entropy(Value logits, Value targets)
{
    Value loss = begin_loss(logits, "binary cross-entropy", logits->shape);
    EMIT(logits->graph, CALL_BCE_LOSS,
         .operands = {[BCE_LOSS_LOGITS] = logits, [BCE_LOSS_TARGETS] = targets, [BCE_LOSS_LOSS] = loss});
    return loss;
}

Value mask_loss(Value logits, Value truth, double hardest, Value *overlap)
{
    const int64_t *dims = logits->shape.dims;
    int64_t pixels = value_count(logits) / (dims[0] * dims[1]);
    Shape frames = SHAPE(dims[0], dims[1], pixels);
    Value loss = begin_loss(logits, "binary cross-entropy", SHAPE(dims[0], dims[1]));
    *overlap = value_new(logits->graph, DTYPE_F32, SHAPE(dims[0]));
    EMIT(logits->graph, CALL_MASK_LOSS, .params.kept_pixels = (int)fmax(1, hardest * (double)pixels),
         .operands = {[MASK_LOSS_LOGITS] = reshape(logits, frames),
                      [MASK_LOSS_TRUTH] = reshape(truth, frames),
                      [MASK_LOSS_LOSS] = loss,
                      [MASK_LOSS_OVERLAP] = *overlap});
    return loss;
}

Value two_way_loss(Value logits, Value targets, LossParams params)
{
    Value loss = begin_loss(logits, "two-way loss", SHAPE(1));
    EMIT(logits->graph, CALL_TWO_WAY_LOSS, .params.loss = params,
         .operands = {
             [TWO_WAY_LOSS_LOGITS] = logits, [TWO_WAY_LOSS_TARGETS] = targets, [TWO_WAY_LOSS_LOSS] = loss});
    return loss;
}

Value centre_loss(Value logits, Value targets, Value census, CentreParams params)
{
    Value loss = begin_loss(logits, "focal and L1 losses", logits->shape);
    EMIT(logits->graph, CALL_CENTRE_LOSS, .params.centre = params,
         .operands = {[CENTRE_LOSS_LOGITS] = logits,
                      [CENTRE_LOSS_TARGETS] = targets,
                      [CENTRE_LOSS_LOSS] = loss,
                      [CENTRE_LOSS_CENSUS] = census});
    return loss;
}
