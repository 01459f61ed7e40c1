/* The loss of clips against their masks. Both methods find the hardness of the last pixel of each frame that
 * is kept, tally the frame, and then give a thread to each clip. */
#include "trainer/cuda/columns.cuh"

#include "trainer/calls/mask_loss_maths.h"

namespace
{

struct MaskLoss {
    const float *logits;
    const uint8_t *truth;
    float *loss;
    float *slope;
    Overlap *overlaps;
    int pixels;
    int kept;
};

struct Tally {
    float loss;
    Overlap overlap;
};

DEVICE Tally merge(Tally a, Tally b)
{
    return {a.loss + b.loss, {a.overlap.both + b.overlap.both, a.overlap.either + b.overlap.either}};
}

/* Calls visit(i) for this thread's pixels of the frame, which has so many blocks. */
template <typename Visit>
DEVICE void visit_pixels(const MaskLoss &in, int64_t frame, int block, int blocks, Visit visit)
{
    for (int64_t i = block * THREADS + threadIdx.x; i < in.pixels; i += blocks * THREADS)
        visit(frame * in.pixels + i);
}

/* Writes the slopes of those pixels, and gives every thread the block's tally. */
DEVICE Tally tally_pixels(const MaskLoss &in, int64_t frame, int block, int blocks, Cut cut)
{
    Tally tally = {};
    visit_pixels(in, frame, block, blocks, [&](int64_t i) {
        float logit = in.logits[i];
        int truth = in.truth[i];
        float weight = cut_weight(cut, logit, truth);
        tally = merge(tally, {weight * pixel_loss(logit, truth), pixel_overlap(logit, truth)});
        if (in.slope)
            in.slope[i] = weight * pixel_slope(logit, truth);
    });
    return merge_block(tally);
}

struct StoreTally {
    MaskLoss in;

    DEVICE void operator()(int64_t frame, Tally tally) const
    {
        in.loss[frame] = tally.loss;
        in.overlaps[frame] = tally.overlap;
    }
};

/* ---- The plain method: a block for each frame ---- */

struct Count {
    int pixels;
};

DEVICE Count merge(Count a, Count b)
{
    return {a.pixels + b.pixels};
}

DEVICE int count_as_hard(const MaskLoss &in, uint32_t hardness)
{
    Count count = {};
    visit_pixels(in, blockIdx.x, 0, 1,
                 [&](int64_t i) { count.pixels += pixel_hardness(in.logits[i], in.truth[i]) >= hardness; });
    return merge_block(count).pixels;
}

/* Bit by bit. */
DEVICE Cut find_cut(const MaskLoss &in)
{
    if (in.kept == in.pixels)
        return cut_at(0, in.kept, 0, in.kept);
    uint32_t hardness = 0;
    for (uint32_t bit = 1U << 31; bit; bit >>= 1)
        if (count_as_hard(in, hardness | bit) >= in.kept)
            hardness |= bit;
    int harder = count_as_hard(in, hardness + 1);
    return cut_at(hardness, in.kept, harder, count_as_hard(in, hardness));
}

__global__ void __launch_bounds__(THREADS) frame_kernel(MaskLoss in)
{
    Tally tally = tally_pixels(in, blockIdx.x, 0, 1, find_cut(in));
    if (threadIdx.x == 0)
        StoreTally{in}(blockIdx.x, tally);
}

/* ---- By radix selection: a byte at a time, from a histogram that many blocks fill. The grid is frames (x)
 * by slices (y). Counts are whole numbers, so the order in which they are added does not show. ---- */

constexpr int DIGIT_BITS = 8;
constexpr int DIGITS = 32 / DIGIT_BITS;
constexpr int BINS = 1 << DIGIT_BITS;
constexpr int LEAST_THREAD_PIXELS = 2;
static_assert(BINS == THREADS, "a thread has a bin");

/* It starts as zeros. */
struct Search {
    uint32_t hardness; /* its digits so far */
    int harder;        /* pixels, by those digits */
    int tied;
    int bins[BINS];
};

struct Selection {
    MaskLoss in;
    Grid grid;
    Search *searches;
    Tally *partials;
};

__global__ void __launch_bounds__(THREADS) histogram_kernel(MaskLoss in, Search *searches, int shift)
{
    __shared__ int bins[BINS];
    Search &search = searches[blockIdx.x];
    uint32_t found = search.hardness;
    bins[threadIdx.x] = 0;
    __syncthreads();
    visit_pixels(in, blockIdx.x, blockIdx.y, gridDim.y, [&](int64_t i) {
        uint32_t digit = (pixel_hardness(in.logits[i], in.truth[i]) ^ found) >> shift;
        if (digit < BINS)
            atomicAdd(&bins[digit], 1);
    });
    __syncthreads();
    if (bins[threadIdx.x] > 0)
        atomicAdd(&search.bins[threadIdx.x], bins[threadIdx.x]);
}

/* Leaves the bins empty for the next digit. */
__global__ void __launch_bounds__(THREADS) digit_kernel(Search *searches, int kept, int shift)
{
    __shared__ int bins[BINS];
    Search &search = searches[blockIdx.x];
    int own = bins[threadIdx.x] = search.bins[threadIdx.x];
    int harder = search.harder;
    search.bins[threadIdx.x] = 0;
    __syncthreads();
    for (unsigned bin = threadIdx.x + 1; bin < BINS; bin++)
        harder += bins[bin];
    if (harder >= kept || harder + own < kept)
        return;
    search.hardness |= threadIdx.x << shift;
    search.harder = harder;
    search.tied = own;
}

__global__ void __launch_bounds__(THREADS) slice_kernel(MaskLoss in, const Search *searches, Tally *partials)
{
    const Search &search = searches[blockIdx.x];
    int as_hard = in.kept == in.pixels ? in.kept : search.harder + search.tied;
    Tally tally = tally_pixels(in, blockIdx.x, blockIdx.y, gridDim.y,
                               cut_at(search.hardness, in.kept, search.harder, as_hard));
    if (threadIdx.x == 0)
        partials[blockIdx.y * gridDim.x + blockIdx.x] = tally;
}

/* ---- What both begin and end with ---- */

struct ClipOverlap {
    const Overlap *overlaps;
    float *overlap;
    int frames;

    template <typename P> DEVICE void at(int64_t clip) const
    {
        overlap[clip] = clip_overlap(overlaps + clip * frames, frames);
    }
};

int64_t frames_of(const Job *job)
{
    return tensor_count(&job->call.operands[MASK_LOSS_LOSS]);
}

MaskLoss mask_loss_of(const Job *job, Scratch &scratch)
{
    return {operand<float>(job, MASK_LOSS_LOGITS),
            operand<uint8_t>(job, MASK_LOSS_TRUTH),
            operand<float>(job, MASK_LOSS_LOSS),
            operand<float>(job, MASK_LOSS_SLOPE),
            scratch.take<Overlap>(frames_of(job)),
            static_cast<int>(tensor_channels(&job->call.operands[MASK_LOSS_LOGITS])),
            job->call.params.kept_pixels};
}

Selection selection_of(Backend *backend, const Job *job, Scratch &scratch)
{
    MaskLoss in = mask_loss_of(job, scratch);
    Grid grid = blocks_for(frames_of(job));
    grid.blocks.y =
        static_cast<unsigned>(std::min(divide_up(resident_threads(backend), frames_of(job) * THREADS),
                                       divide_up(in.pixels, LEAST_THREAD_PIXELS * THREADS)));
    return {in, grid, scratch.take<Search>(frames_of(job)),
            scratch.take<Tally>(frames_of(job) * grid.blocks.y)};
}

Status finish_clips(Backend *backend, const Job *job, const MaskLoss &in)
{
    const Tensor *loss = &job->call.operands[MASK_LOSS_LOSS];
    return launch_singly(backend, tensor_rows(loss),
                         ClipOverlap{in.overlaps, operand<float>(job, MASK_LOSS_OVERLAP),
                                     static_cast<int>(tensor_channels(loss))});
}

} // namespace

Status gpu_mask_loss_prepare(Backend *, Job *job)
{
    job->scratch_bytes = frames_of(job) * sizeof(Overlap);
    return STATUS_OK;
}

Status gpu_mask_loss(Backend *backend, const Job *job)
{
    Scratch scratch = {job->scratch};
    MaskLoss in = mask_loss_of(job, scratch);
    TRY(launch(backend, frame_kernel, blocks_for(frames_of(job)), in));
    return finish_clips(backend, job, in);
}

Status gpu_radix_mask_loss_prepare(Backend *backend, Job *job)
{
    Scratch scratch = {nullptr};
    selection_of(backend, job, scratch);
    job->scratch_bytes = scratch.bytes;
    return STATUS_OK;
}

Status gpu_radix_mask_loss(Backend *backend, const Job *job)
{
    Scratch scratch = {job->scratch};
    auto [in, grid, searches, partials] = selection_of(backend, job, scratch);
    TRY(gpu_set_bytes(backend, searches, 0, frames_of(job) * sizeof(Search)));
    for (int digit = DIGITS - 1; digit >= 0 && in.kept < in.pixels; digit--) {
        TRY(launch(backend, histogram_kernel, grid, in, searches, digit * DIGIT_BITS));
        TRY(launch(backend, digit_kernel, blocks_for(frames_of(job)), searches, in.kept, digit * DIGIT_BITS));
    }
    TRY(launch(backend, slice_kernel, grid, in, searches, partials));
    TRY(merge_slices(backend, grid.blocks.y, frames_of(job), partials, StoreTally{in}));
    return finish_clips(backend, job, in);
}
