/* The maximum over runs of rows, and its gradient. */
#include "trainer/cuda/columns.cuh"

#include "trainer/calls/points_maths.h"
#include "trainer/calls/window.h"

namespace
{

struct Maxima {
    void *x; /* or dx */
    void *y; /* or dy */
    int32_t *argmax;
    Segments segments;
    int64_t channels;
};

/* Over y. */
struct FindMaxima : Maxima {
    template <typename P> DEVICE void at(int64_t i) const
    {
        int64_t winner = segment_start(&segments, i / channels);
        int64_t end = segment_start(&segments, i / channels + 1);
        float best = -INFINITY;
        for (int64_t row = winner; row < end; row++) {
            float value = load<P>(x, row * channels + i % channels)[0];
            winner = pool_displaces(value, best) ? row : winner;
            best = pool_displaces(value, best) ? value : best;
        }
        store<P>(y, i, {{best}});
        if (argmax)
            argmax[i] = static_cast<int32_t>(winner);
    }
};

/* Over dx. */
struct ReturnToMaxima : Maxima {
    DEVICE int64_t segment_of(int64_t row) const
    {
        if (!segments.ends)
            return row / segments.length;
        int64_t low = 0;
        for (int64_t high = segments.count; low < high;) {
            int64_t middle = (low + high) / 2;
            if (segments.ends[middle] <= row)
                low = middle + 1;
            else
                high = middle;
        }
        return low;
    }

    template <typename P> DEVICE void at(int64_t i) const
    {
        int64_t row = i / channels;
        int64_t segment = segment_of(row);
        if (segment == segments.count)
            return;
        int64_t source = segment * channels + i % channels;
        Values<P> dx = load<P>(y, source);
        EACH (j, P::WIDTH)
            dx[j] = argmax[source + j] == row ? dx[j] : 0;
        store<P>(x, i, dx);
    }
};

Maxima maxima_of(const Job *job, const Tensor *x, const Tensor *y, int argmax, int live)
{
    return {x->data,
            y->data,
            operand<int32_t>(job, argmax),
            {operand<int32_t>(job, live), tensor_rows(x) / tensor_rows(y), tensor_rows(y)},
            tensor_channels(y)};
}

Maxima forward_maxima(const Job *job)
{
    const Tensor *operands = job->call.operands;
    return maxima_of(job, &operands[SEGMENT_MAX_X], &operands[SEGMENT_MAX_Y], SEGMENT_MAX_ARGMAX,
                     SEGMENT_MAX_LIVE);
}

/* ---- In slices, which take turns at a segment's rows, so that a few long segments still fill the card ----
 */

constexpr int LEAST_SLICE_ROWS = 16;

struct Winner {
    float value;
    int32_t after; /* the row after its own, and 0 while there is none */
};

DEVICE Winner merge(Winner a, Winner b)
{
    Winner earlier = a.after < b.after ? a : b;
    Winner later = a.after < b.after ? b : a;
    return earlier.after == 0 || pool_displaces(later.value, earlier.value) ? later : earlier;
}

template <typename P> struct StoreWinner {
    Maxima maxima;

    DEVICE void operator()(int64_t i, Winner winner) const
    {
        store<Single<P>>(maxima.y, i, {{winner.value}});
        if (maxima.argmax)
            maxima.argmax[i] = winner.after - 1;
    }
};

/* Over [slices, segments, channels]. A single slice needs no partials. */
struct FindInSlices : Maxima {
    int64_t slices;
    Winner *partials;

    template <typename P> DEVICE void at(int64_t i) const
    {
        int64_t segment = i / channels % segments.count;
        int64_t channel = i % channels;
        int64_t end = segment_start(&segments, segment + 1);
        Winner winners[P::WIDTH] = {};
        for (int64_t row = segment_start(&segments, segment) + i / channels / segments.count; row < end;
             row += slices) {
            Values<P> values = load<P>(x, row * channels + channel);
            EACH (j, P::WIDTH)
                winners[j] = merge(winners[j], {values[j], static_cast<int32_t>(row + 1)});
        }
        EACH (j, P::WIDTH)
            if (slices == 1)
                StoreWinner<P>{*this}(i + j, winners[j]);
            else
                partials[i + j] = winners[j];
    }
};

int64_t slices_of(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[SEGMENT_MAX_Y];
    int64_t room = resident_threads(backend) * PACK_BYTES / static_cast<int64_t>(tensor_bytes(y));
    return std::max<int64_t>(std::min(room, forward_maxima(job).segments.length / LEAST_SLICE_ROWS), 1);
}

} // namespace

Status gpu_segment_max(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[SEGMENT_MAX_Y];
    return launch_elements(backend, y->type, tensor_count(y), FindMaxima{forward_maxima(job)});
}

Status gpu_sliced_max_prepare(Backend *backend, Job *job)
{
    int64_t slices = slices_of(backend, job);
    job->scratch_bytes =
        slices > 1 ? slices * tensor_count(&job->call.operands[SEGMENT_MAX_Y]) * sizeof(Winner) : 0;
    return STATUS_OK;
}

Status gpu_sliced_max(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[SEGMENT_MAX_Y];
    FindInSlices find = {forward_maxima(job), slices_of(backend, job), static_cast<Winner *>(job->scratch)};
    TRY(launch_rows(backend, y, find.slices * tensor_rows(y), find));
    if (find.slices == 1)
        return STATUS_OK;
    return with_type(y->type, [&](auto pack) {
        return merge_slices(backend, find.slices, tensor_count(y), find.partials,
                            StoreWinner<decltype(pack)>{find});
    });
}

Status gpu_segment_max_backward(Backend *backend, const Job *job)
{
    const Tensor *dx = &job->call.operands[SEGMENT_BACKWARD_DX];
    return launch_rows(backend, dx, tensor_rows(dx),
                       ReturnToMaxima{maxima_of(job, dx, &job->call.operands[SEGMENT_BACKWARD_DY],
                                                SEGMENT_BACKWARD_ARGMAX, SEGMENT_BACKWARD_LIVE)});
}
