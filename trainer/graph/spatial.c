/* Sums, means and gates. Each sees its input as [N, S, C], and sums over S or scales along it. */
#include "trainer/graph/layers.h"

/* Of x, or of its product with `other`. */
static Value sum_along(Value x, Value other, SpatialParams params, Shape shape)
{
    Value y = value_new(x->graph, DTYPE_F32, shape);
    EMIT(x->graph, CALL_SPATIAL_SUM, .params.spatial = params,
         .operands = {[SPATIAL_SUM_X] = x, [SPATIAL_SUM_OTHER] = other, [SPATIAL_SUM_Y] = y});
    return y;
}

static SpatialParams spatial_extent(Value x)
{
    int64_t samples = x->shape.dims[0];
    return (SpatialParams){.n = samples, .s = value_rows(x) / samples, .c = value_channels(x), .scale = 1};
}

Value global_mean(Scope layer, Value x)
{
    layer_begin(layer, "global mean");
    SpatialParams params = spatial_extent(x);
    params.scale = 1 / (float)params.s;
    return layer_end(sum_along(x, NULL, params, SHAPE(params.n, params.c)));
}

Value gate(Value x, Value factors)
{
    Value y = value_like(x);
    EMIT(x->graph, CALL_SPATIAL_SCALE, .params.spatial = spatial_extent(x),
         .operands = {[SPATIAL_SCALE_FACTOR] = factors, [SPATIAL_SCALE_X] = x, [SPATIAL_SCALE_Y] = y});
    return y;
}

Value sum_by_sample(Value x, double scale)
{
    int64_t samples = x->shape.dims[0];
    SpatialParams params = {.n = samples, .s = value_count(x) / samples, .c = 1, .scale = (float)scale};
    return sum_along(x, NULL, params, SHAPE(samples));
}

Value weighted_mean(Value x, double weight)
{
    int64_t count = value_count(x);
    SpatialParams params = {.n = 1, .s = count, .c = 1, .scale = (float)(weight / (double)count)};
    return sum_along(x, NULL, params, SHAPE(1));
}

Value dot_rows(Value a, Value b)
{
    SpatialParams params = {.n = value_rows(a), .s = value_channels(a), .c = 1, .scale = 1};
    return sum_along(a, b, params, SHAPE(params.n, 1));
}

Value sum_over_ranks(Value x)
{
    SpatialParams params = {.n = 1, .s = value_rows(x), .c = value_channels(x), .scale = 1};
    Value sum = sum_along(stop_gradient(x), NULL, params, SHAPE(params.c));
    if (x->graph->options.context.ranks > 1)
        EMIT(x->graph, CALL_ALL_REDUCE, .operands = {[ALL_REDUCE_X] = sum});
    return sum;
}
