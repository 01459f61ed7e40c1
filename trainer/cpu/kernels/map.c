/* Functions of one or two tensors, element by element. */
#include <assert.h>

#include "trainer/calls/map.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/span.h"

INLINE void map_values(MapKind kind, MapParams params, const float *a, const float *b, float *y, int count)
{
    FOR_EACH (i, count)
        y[i] = map_apply(kind, params, a[i], b[i]);
}

static void map_span(const void *context, Span span)
{
    const Call *call = context;
    SpanBuffer buffers[2];
    const float *a = span_read(&call->operands[MAP_A], span, &buffers[0]);
    const float *b = span_read(&call->operands[MAP_B], span, &buffers[1]);
    float *y = span_target(&call->operands[MAP_Y], span, &buffers[0]);
    switch (call->params.map.kind) {
#define CASE(kind)                                                       \
    case kind:                                                           \
        map_values(kind, call->params.map, a, b ? b : a, y, span.count); \
        break;
        FOR_MAP_KINDS(CASE)
#undef CASE
    }
    span_write(&call->operands[MAP_Y], span, y);
}

Status run_map(const Job *job)
{
    span_for_all(tensor_count(&job->call.operands[MAP_Y]), map_span, &job->call);
    return STATUS_OK;
}

typedef struct {
    const float *dy;
    const float *a;
    const float *b;
    float *da;
    float *db;
} BackwardSpans;

INLINE void map_backward_values(MapKind kind, MapParams params, BackwardSpans spans, int count)
{
    FOR_EACH (i, count) {
        MapSlopes slopes = map_backward(kind, params, spans.dy[i], spans.a[i], spans.b[i]);
        spans.da[i] = slopes.a;
        if (map_is_binary(kind))
            spans.db[i] = slopes.b;
    }
}

static void map_backward_span(const void *context, Span span)
{
    const Call *call = context;
    const Tensor *operands = call->operands;
    SpanBuffer buffers[3];
    BackwardSpans spans = {.dy = span_read(&operands[MAP_BACKWARD_DY], span, &buffers[0]),
                           .a = span_read(&operands[MAP_BACKWARD_A], span, &buffers[1]),
                           .b = span_read(&operands[MAP_BACKWARD_B], span, &buffers[2]),
                           .da = span_target(&operands[MAP_BACKWARD_DA], span, &buffers[1]),
                           .db = span_target(&operands[MAP_BACKWARD_DB], span, &buffers[2])};
    assert(spans.dy && spans.a);
    spans.b = spans.b ? spans.b : spans.a;
    switch (call->params.map.kind) {
#define CASE(kind)                                                      \
    case kind:                                                          \
        map_backward_values(kind, call->params.map, spans, span.count); \
        break;
        FOR_MAP_KINDS(CASE)
#undef CASE
    }
    span_write(&operands[MAP_BACKWARD_DA], span, spans.da);
    span_write(&operands[MAP_BACKWARD_DB], span, spans.db);
}

Status run_map_backward(const Job *job)
{
    span_for_all(tensor_count(&job->call.operands[MAP_BACKWARD_DY]), map_backward_span, &job->call);
    return STATUS_OK;
}
