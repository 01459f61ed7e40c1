/* The kernels of trainer/calls/legacy.h. */
#include "trainer/cuda/columns.cuh"

#include <numeric>

#include "trainer/calls/legacy_maths.h"

namespace
{

struct Add {
    const void *a;
    const void *b; /* may be absent */
    void *y;
    Activation activation;

    template <typename P> DEVICE void at(int64_t i) const
    {
        P first = fetch<P>(a, i);
        P second = fetch_optional<P>(b, i);
        store<P>(y, i, activate(activation, b ? unpack(first) + unpack(second) : unpack(first)));
    }
};

struct ActivateBackward {
    const void *dy;
    const void *x;
    const void *y;
    void *dx;
    Activation activation;

    template <typename P> DEVICE void at(int64_t i) const
    {
        Values<P> above = load<P>(dy, i);
        Values<P> known = load<P>(x ? x : y, i);
        store<P>(dx, i,
                 x ? slope_from_input(activation, above, known)
                   : slope_from_output(activation, above, known));
    }
};

/* Follows a pack's elements, which may run on into the next sample, with one division for all. */
struct SampleCursor {
    int64_t sample;
    int64_t index;

    DEVICE SampleCursor(int64_t at, int64_t sample_size) : sample(at / sample_size), index(at % sample_size)
    {
    }

    DEVICE void advance(int64_t sample_size)
    {
        if (++index == sample_size) {
            index = 0;
            sample++;
        }
    }
};

struct Dropout {
    const void *x;
    const int64_t *keys;
    void *y;
    int64_t sample_size;
    DropoutParams params;

    template <typename P> DEVICE void at(int64_t i) const
    {
        Values<P> values = load<P>(x, i);
        SampleCursor cursor(i, sample_size);
        uint64_t key = 0;
        EACH (j, P::WIDTH) {
            if (j == 0 || cursor.index == 0)
                key = dropout_key(params, keys[cursor.sample]);
            values[j] = dropout_apply(params, key, cursor.index, values[j]);
            cursor.advance(sample_size);
        }
        store<P>(y, i, values);
    }
};

int64_t sample_size(const Tensor *tensor)
{
    return tensor_count(tensor) / std::max<int64_t>(tensor->shape.dims[0], 1);
}

struct Splice {
    const void *parts[SPLICE_PARTS];
    int widths[SPLICE_PARTS]; /* 0 for a part that is absent */
    void *y;
    int channels;
    int first;

    template <typename P> DEVICE void at(int64_t i) const
    {
        int64_t row = i / channels;
        int channel = static_cast<int>(i - row * channels) + first;
        P pack = {};
        EACH (part, SPLICE_PARTS) {
            if (channel >= 0 && channel < widths[part])
                pack = fetch<P>(parts[part], row * widths[part] + channel);
            channel -= widths[part];
        }
        put(y, i, pack);
    }
};

template <MapKind KIND> struct Map {
    const void *a;
    const void *b;
    void *y;
    MapParams params;

    template <typename P> DEVICE void at(int64_t i) const
    {
        Values<P> values = load<P>(a, i);
        Values<P> others = map_is_binary(KIND) ? load<P>(b, i) : values;
        EACH (j, P::WIDTH)
            values[j] = map_apply(KIND, params, values[j], others[j]);
        store<P>(y, i, values);
    }
};

template <MapKind KIND> struct MapBackward {
    const void *dy;
    const void *a;
    const void *b;
    void *da; /* either may be absent */
    void *db;
    MapParams params;

    template <typename P> DEVICE void at(int64_t i) const
    {
        Values<P> above = load<P>(dy, i);
        Values<P> first = load<P>(a, i);
        Values<P> second = map_is_binary(KIND) ? load<P>(b, i) : first;
        EACH (j, P::WIDTH) {
            MapSlopes slopes = map_backward(KIND, params, above[j], first[j], second[j]);
            first[j] = slopes.a;
            second[j] = slopes.b;
        }
        if (da)
            store<P>(da, i, first);
        if (db)
            store<P>(db, i, second);
    }
};

/* Launches Operation<kind>{pointers..., params} over the job's first operand. */
template <template <MapKind> class Operation, typename... Pointers>
Status launch_map(Backend *backend, const Job *job, Pointers... pointers)
{
    MapParams params = job->call.params.map;
    switch (params.kind) {
#define CASE(kind) \
    case kind:     \
        return launch_over(backend, &job->call.operands[0], Operation<kind>{pointers..., params});
        FOR_MAP_KINDS(CASE)
#undef CASE
    }
    return FAIL(STATUS_FAILED, "the GPU has no such function");
}

__global__ void __launch_bounds__(THREADS) noise_kernel(const float *x, const uint64_t *keys, float *y,
                                                        int64_t count, int64_t sample_size, uint32_t salt)
{
    int64_t i = thread_index();
    if (i < count)
        y[i] = x[i] + noise_at(random_at(keys[i / sample_size], salt), i % sample_size);
}

__global__ void __launch_bounds__(THREADS) symmetrize_kernel(const float *x, float *y, int64_t side)
{
    int64_t i = thread_index();
    if (i < side * side)
        y[i] = (x[i] + x[i % side * side + i / side]) / 2;
}

using SpatialPace = Pace<3, 4>;

template <typename P>
__global__ void __launch_bounds__(THREADS, SpatialPace::RESIDENT)
    sum_kernel(Columns columns, const void *x, const void *other, float *partials)
{
    struct Row {
        P x, other;
    };
    Column<P> column(columns);
    Values<P> own = {};
    if (column.exists())
        column.template walk<SpatialPace>(
            UP,
            [&](int64_t at) {
                return Row{fetch<P>(x, at), fetch_optional<P>(other, at)};
            },
            [&](const Row &row, int64_t) {
                own = own + (other ? unpack(row.x) * unpack(row.other) : unpack(row.x));
            });
    column.contribute(own.values, partials);
}

template <typename P> struct StoreSum {
    void *y;
    SpatialParams params;

    DEVICE void operator()(int64_t index, float total) const
    {
        store<P>(y, index, {{params.scale * total + (params.accumulate ? load<P>(y, index)[0] : 0)}});
    }
};

struct ScaleOperands {
    const void *factor;
    const void *x;
    void *y;
    float scale;
    bool wide_factor;
};

template <typename P>
__global__ void __launch_bounds__(THREADS, SpatialPace::RESIDENT)
    scale_kernel(Columns columns, ScaleOperands in)
{
    Column<P> column(columns);
    if (!column.exists())
        return;
    int64_t index = column.sample * columns.channels + column.channel;
    Values<P> factor = in.wide_factor ? load<Wide<P>>(in.factor, index) : load<P>(in.factor, index);
    factor = factor * repeat<P::WIDTH>(in.scale);
    column.template walk<SpatialPace>(
        DOWN, [&](int64_t at) { return fetch_optional<P>(in.x, at); },
        [&](const P &x, int64_t at) { store<P>(in.y, at, in.x ? factor * unpack(x) : factor); });
}

/* Calls function(pack, tiling) for the job's large operand. */
template <typename Function>
Status with_tiling(Backend *backend, const Job *job, int large, Function function)
{
    const SpatialParams *params = &job->call.params.spatial;
    return with_channels(job->call.operands[large].type, params->c, [&](auto pack) {
        return function(pack, tile<decltype(pack), SpatialPace>(backend, params->n, params->s, params->c));
    });
}

struct Bce {
    const float *logits;
    const float *targets;
    float *loss;
    float *slope;

    template <typename P> DEVICE void at(int64_t i) const
    {
        float logit = logits[i];
        float target = targets[i];
        loss[i] = bce_loss(logit, target);
        if (slope)
            slope[i] = bce_slope(logit, target);
    }
};

/* A thread to a row: there are only as many as samples. */
struct UnitRows {
    const float *x;
    const float *dy; /* absent in the forward pass */
    float *result;
    int64_t channels;
    float length;

    template <typename P> DEVICE void at(int64_t row) const
    {
        int64_t first = row * channels;
        if (dy)
            unit_row_backward(length, dy + first, x + first, result + first, channels);
        else
            unit_row(length, x + first, result + first, channels);
    }
};

Status launch_unit_rows(Backend *backend, const Job *job, int x, const float *dy, int result)
{
    const Tensor *rows = &job->call.operands[x];
    return launch_singly(backend, tensor_rows(rows),
                         UnitRows{operand<float>(job, x), dy, operand<float>(job, result),
                                  tensor_channels(rows), job->call.params.value});
}

} // namespace

Status gpu_add(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[ADD_Y];
    return launch_over(backend, y,
                       Add{operand(job, ADD_A), operand(job, ADD_B), y->data, job->call.params.activation});
}

Status gpu_activate(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[ACTIVATE_Y];
    return launch_over(backend, y,
                       Add{operand(job, ACTIVATE_X), nullptr, y->data, job->call.params.activation});
}

Status gpu_activate_backward(Backend *backend, const Job *job)
{
    const Tensor *dx = &job->call.operands[ACTIVATE_BACKWARD_DX];
    return launch_over(backend, dx,
                       ActivateBackward{operand(job, ACTIVATE_BACKWARD_DY), operand(job, ACTIVATE_BACKWARD_X),
                                        operand(job, ACTIVATE_BACKWARD_Y), dx->data,
                                        job->call.params.activation});
}

Status gpu_dropout(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[DROPOUT_Y];
    return launch_over(backend, y,
                       Dropout{operand(job, DROPOUT_X), operand<int64_t>(job, DROPOUT_KEYS), y->data,
                               sample_size(y), job->call.params.dropout});
}

Status gpu_splice(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[SPLICE_Y];
    Splice splice = {{}, {}, y->data, static_cast<int>(tensor_channels(y)), job->call.params.first_channel};
    int common = std::gcd(splice.channels, splice.first); /* no pack may straddle a seam */
    for (int part = 0; part < SPLICE_PARTS; part++) {
        const Tensor *x = &job->call.operands[part];
        splice.parts[part] = x->data;
        splice.widths[part] = tensor_present(x) ? static_cast<int>(tensor_channels(x)) : 0;
        common = std::gcd(common, splice.widths[part]);
    }
    return with_channels(y->type, common, [&](auto pack) {
        return launch_each<decltype(pack)>(backend, tensor_count(y), splice);
    });
}

Status gpu_map(Backend *backend, const Job *job)
{
    return launch_map<Map>(backend, job, operand(job, MAP_A), operand(job, MAP_B), operand(job, MAP_Y));
}

Status gpu_map_backward(Backend *backend, const Job *job)
{
    return launch_map<MapBackward>(backend, job, operand(job, MAP_BACKWARD_DY), operand(job, MAP_BACKWARD_A),
                                   operand(job, MAP_BACKWARD_B), operand(job, MAP_BACKWARD_DA),
                                   operand(job, MAP_BACKWARD_DB));
}

Status gpu_noise(Backend *backend, const Job *job)
{
    int64_t count = tensor_count(&job->call.operands[NOISE_X]);
    return launch(backend, noise_kernel, threads_for(count), operand<float>(job, NOISE_X),
                  operand<uint64_t>(job, NOISE_KEYS), operand<float>(job, NOISE_Y), count,
                  count / tensor_count(&job->call.operands[NOISE_KEYS]), job->call.params.salt);
}

Status gpu_symmetrize(Backend *backend, const Job *job)
{
    int64_t side = tensor_channels(&job->call.operands[SYMMETRIZE_X]);
    return launch(backend, symmetrize_kernel, threads_for(side * side), operand<float>(job, SYMMETRIZE_X),
                  operand<float>(job, SYMMETRIZE_Y), side);
}

Status gpu_spatial_sum_prepare(Backend *backend, Job *job)
{
    return with_tiling(backend, job, SPATIAL_SUM_X, [&](auto, const Tiling &tiling) {
        job->scratch_bytes = tiling.partials() * sizeof(float);
        return STATUS_OK;
    });
}

Status gpu_spatial_sum(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[SPATIAL_SUM_Y];
    auto *partials = static_cast<float *>(job->scratch);
    return with_tiling(backend, job, SPATIAL_SUM_X, [&](auto pack, const Tiling &tiling) {
        TRY(launch(backend, sum_kernel<decltype(pack)>, tiling.grid, tiling.columns,
                   operand(job, SPATIAL_SUM_X), operand(job, SPATIAL_SUM_OTHER), partials));
        return with_type(y->type, [&](auto output) {
            return merge_slices(backend, tiling, partials,
                                StoreSum<Single<decltype(output)>>{y->data, job->call.params.spatial});
        });
    });
}

Status gpu_spatial_scale(Backend *backend, const Job *job)
{
    const Tensor *factor = &job->call.operands[SPATIAL_SCALE_FACTOR];
    ScaleOperands in = {factor->data, operand(job, SPATIAL_SCALE_X), operand(job, SPATIAL_SCALE_Y),
                        job->call.params.spatial.scale, factor->type == DTYPE_F32};
    return with_tiling(backend, job, SPATIAL_SCALE_Y, [&](auto pack, const Tiling &tiling) {
        return launch(backend, scale_kernel<decltype(pack)>, tiling.grid, tiling.columns, in);
    });
}

Status gpu_bce_loss(Backend *backend, const Job *job)
{
    return launch_singly(backend, tensor_count(&job->call.operands[BCE_LOSS_LOGITS]),
                         Bce{operand<float>(job, BCE_LOSS_LOGITS), operand<float>(job, BCE_LOSS_TARGETS),
                             operand<float>(job, BCE_LOSS_LOSS), operand<float>(job, BCE_LOSS_SLOPE)});
}

Status gpu_unit_rows(Backend *backend, const Job *job)
{
    return launch_unit_rows(backend, job, UNIT_ROWS_X, nullptr, UNIT_ROWS_Y);
}

Status gpu_unit_rows_backward(Backend *backend, const Job *job)
{
    return launch_unit_rows(backend, job, UNIT_BACKWARD_X, operand<float>(job, UNIT_BACKWARD_DY),
                            UNIT_BACKWARD_DX);
}
