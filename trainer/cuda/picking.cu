/* Picking rows by an index, and its transpose. Every result has one thread that owns it, so no float is added
 * atomically. */
#include "trainer/cuda/launch.cuh"

namespace
{

/* In the plain scatter, a thread reads a sample's whole index and owns one in this many of its rows. */
constexpr int STRIPES = 64;

struct Picking {
    const void *x;
    const int32_t *index;
    const float *weights;
    void *y;
    int64_t source_rows; /* of one sample */
    int64_t picked_rows;
    int64_t terms;
    int64_t channels;

    DEVICE float weight(int64_t entry) const
    {
        return weights ? weights[entry] : 1;
    }
};

struct Gather : Picking {
    template <typename P> DEVICE void at(int64_t i) const
    {
        int64_t row = i / channels;
        int64_t first = row / picked_rows * source_rows * channels + (i - row * channels);
        Values<P> sum = {};
        for (int64_t entry = row * terms; entry < (row + 1) * terms; entry++)
            sum = sum + repeat<P::WIDTH>(weight(entry)) * load<P>(x, first + index[entry] * channels);
        store<P>(y, i, sum);
    }
};

/* Over [samples, STRIPES, channels]. */
struct Scatter : Picking {
    float *sums;

    template <typename P> DEVICE void at(int64_t i) const
    {
        int64_t sample = i / channels / STRIPES;
        int stripe = static_cast<int>(i / channels % STRIPES);
        int64_t channel = i % channels;
        auto place = [&](int64_t row) { return (sample * source_rows + row) * channels + channel; };
        for (int64_t row = stripe; row < source_rows; row += STRIPES)
            store<Wide<P>>(sums, place(row), {});
        for (int64_t entry = sample * picked_rows * terms; entry < (sample + 1) * picked_rows * terms;
             entry++) {
            if (index[entry] % STRIPES != stripe)
                continue;
            Values<P> term = repeat<P::WIDTH>(weight(entry)) * load<P>(x, entry / terms * channels + channel);
            store<Wide<P>>(sums, place(index[entry]), load<Wide<P>>(sums, place(index[entry])) + term);
        }
        for (int64_t row = stripe; row < source_rows; row += STRIPES)
            store<P>(y, place(row), load<Wide<P>>(sums, place(row)));
    }
};

/* For a scatter too, whose operands have the same places. `sources` has the rows that the index names. */
Picking picking_of(const Job *job, const Tensor *sources)
{
    const int64_t *dims = job->call.operands[GATHER_INDEX].shape.dims;
    return {operand(job, GATHER_X),
            operand<int32_t>(job, GATHER_INDEX),
            operand<float>(job, GATHER_WEIGHTS),
            operand(job, GATHER_Y),
            tensor_rows(sources) / dims[0],
            dims[1],
            dims[2],
            tensor_channels(sources)};
}

/* ---- Scattering as a gather, by a list for each row of y of the entries that name it. Integer atomics fill
 * the lists in any order; sorting each then gives its sum the order of the index. ---- */

struct Inverse : Picking {
    Scratch scratch;
    int32_t *counts; /* for each row of y, and then their sum so far */
    int32_t *starts;
    int32_t *turns; /* for each entry: how many came to its list before it */
    int32_t *unsorted;
    int32_t *sorted;

    explicit Inverse(const Job *job)
        : Picking(picking_of(job, &job->call.operands[SCATTER_Y])), scratch{job->scratch}
    {
        int64_t rows = tensor_rows(&job->call.operands[SCATTER_Y]);
        counts = scratch.take<int32_t>(rows + 1);
        starts = scratch.take<int32_t>(rows);
        for (int32_t **list : {&turns, &unsorted, &sorted})
            *list = scratch.take<int32_t>(tensor_count(&job->call.operands[SCATTER_INDEX]));
    }

    DEVICE int64_t row_of(int64_t entry) const
    {
        return entry / (picked_rows * terms) * source_rows + index[entry];
    }
};

struct CountEntries : Inverse {
    template <typename P> DEVICE void at(int64_t entry) const
    {
        turns[entry] = atomicAdd(&counts[row_of(entry)], 1);
    }
};

struct PlaceLists : Inverse {
    int32_t *placed;

    template <typename P> DEVICE void at(int64_t row) const
    {
        starts[row] = atomicAdd(placed, counts[row]);
    }
};

struct FillLists : Inverse {
    template <typename P> DEVICE void at(int64_t entry) const
    {
        unsorted[starts[row_of(entry)] + turns[entry]] = static_cast<int32_t>(entry);
    }
};

/* Lists are short, so each entry counts those that belong before it. */
struct SortLists : Inverse {
    template <typename P> DEVICE void at(int64_t entry) const
    {
        int64_t row = row_of(entry);
        int32_t place = starts[row];
        for (int32_t i = starts[row], end = i + counts[row]; i < end; i++)
            place += unsorted[i] < entry;
        sorted[place] = static_cast<int32_t>(entry);
    }
};

struct SumLists : Inverse {
    template <typename P> DEVICE void at(int64_t i) const
    {
        int64_t row = i / channels;
        Values<P> sum = {};
        for (int32_t at = starts[row], end = at + counts[row]; at < end; at++) {
            int64_t picked = sorted[at] / static_cast<int32_t>(terms);
            sum = sum +
                  repeat<P::WIDTH>(weight(sorted[at])) * load<P>(x, picked * channels + (i - row * channels));
        }
        store<P>(y, i, sum);
    }
};

} // namespace

Status gpu_gather(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[GATHER_Y];
    return launch_rows(backend, y, tensor_rows(y), Gather{picking_of(job, &job->call.operands[GATHER_X])});
}

Status gpu_scatter_prepare(Backend *, Job *job)
{
    job->scratch_bytes = tensor_count(&job->call.operands[SCATTER_Y]) * sizeof(float);
    return STATUS_OK;
}

Status gpu_scatter(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[SCATTER_Y];
    return launch_rows(backend, y, job->call.operands[SCATTER_INDEX].shape.dims[0] * STRIPES,
                       Scatter{picking_of(job, y), static_cast<float *>(job->scratch)});
}

bool gpu_inverse_scatter_takes(const Gpu *, const Call *call)
{
    return tensor_count(&call->operands[SCATTER_INDEX]) <= INT32_MAX;
}

Status gpu_inverse_scatter_prepare(Backend *, Job *job)
{
    job->scratch_bytes = Inverse(job).scratch.bytes;
    return STATUS_OK;
}

Status gpu_inverse_scatter(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[SCATTER_Y];
    int64_t entries = tensor_count(&job->call.operands[SCATTER_INDEX]);
    Inverse inverse(job);
    TRY(gpu_set_bytes(backend, inverse.counts, 0, (tensor_rows(y) + 1) * sizeof(int32_t)));
    TRY(launch_singly(backend, entries, CountEntries{inverse}));
    TRY(launch_singly(backend, tensor_rows(y), PlaceLists{inverse, inverse.counts + tensor_rows(y)}));
    TRY(launch_singly(backend, entries, FillLists{inverse}));
    TRY(launch_singly(backend, entries, SortLists{inverse}));
    return launch_rows(backend, y, tensor_rows(y), SumLists{inverse});
}
