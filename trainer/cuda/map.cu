/* Functions of one or two tensors, element by element, and the small operations of entropy models. */
#include "trainer/cuda/launch.cuh"

#include "trainer/calls/map.h"

namespace
{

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

struct DensityInputs {
    const float *z;
    Density tables;
    int64_t count;
    int64_t channels;
};

__global__ void __launch_bounds__(THREADS) density_kernel(DensityInputs in, float *y)
{
    int64_t i = thread_index();
    if (i < in.count)
        y[i] = density_bits(density_at(in.tables, i % in.channels), in.z[i]);
}

__global__ void __launch_bounds__(THREADS)
    density_backward_kernel(DensityInputs in, const float *dy, float *dz, Density gradients)
{
    int64_t i = thread_index();
    if (i < in.count)
        dz[i] = density_bits_backward(density_at(in.tables, i % in.channels), in.z[i], dy[i],
                                      density_at(gradients, i));
}

/* The three tables are neighbours among the operands. */
Density density_operands(const Job *job, int first)
{
    return {operand<float>(job, first), operand<float>(job, first + 1), operand<float>(job, first + 2)};
}

DensityInputs density_inputs(const Job *job, int z, int matrices)
{
    const Tensor *latents = &job->call.operands[z];
    return {operand<float>(job, z), density_operands(job, matrices), tensor_count(latents),
            tensor_channels(latents)};
}

} // namespace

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

Status gpu_density_bits(Backend *backend, const Job *job)
{
    DensityInputs in = density_inputs(job, DENSITY_BITS_Z, DENSITY_BITS_MATRICES);
    return launch(backend, density_kernel, threads_for(in.count), in, operand<float>(job, DENSITY_BITS_Y));
}

Status gpu_density_bits_backward(Backend *backend, const Job *job)
{
    DensityInputs in = density_inputs(job, DENSITY_BACKWARD_Z, DENSITY_BACKWARD_MATRICES);
    return launch(backend, density_backward_kernel, threads_for(in.count), in,
                  operand<float>(job, DENSITY_BACKWARD_DY), operand<float>(job, DENSITY_BACKWARD_DZ),
                  density_operands(job, DENSITY_BACKWARD_DMATRICES));
}
