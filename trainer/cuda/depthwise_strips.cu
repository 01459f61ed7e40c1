/* Depthwise convolutions of a square filter that keep the size of their images.
 *
 * A thread has one channel, or two of a small filter, and walks down a strip of the image with the whole
 * filter in its registers. So each input is read once for all the sums that it takes part in. */
#include "trainer/cuda/convolution.cuh"
#include "trainer/cuda/tail.cuh"

namespace
{

/* The columns of a strip. The maps of a network for 224 pixels are whole multiples. */
constexpr int SPAN = 7;

/* That leaves a thread 168 registers. */
using StripPace = Pace<3, 1, THREADS / 2>;

template <typename P, int SIDE> using Channels = Pack<P::TYPE, SIDE == 3 ? 2 : 1>;

/* A thread's strips are the `rows` of its Columns. */
template <typename P, int SIDE> struct Strip {
    static constexpr int REACH = SIDE / 2;
    static constexpr int INPUTS = SPAN + SIDE - 1;

    int64_t corner; /* these three in bytes: of the strip in any of the images, of a pixel and of a row */
    int pixel;
    int line;
    int height;
    unsigned inside = 0; /* a bit for each column, from REACH before the strip on, that the image has */

    DEVICE Strip(const Volume &volume, const Column<P> &column, int number)
        : pixel(volume.channels * P::ELEMENT_BYTES), line(volume.size[AXIS_WIDTH] * pixel),
          height(volume.size[AXIS_HEIGHT])
    {
        int width = volume.size[AXIS_WIDTH];
        int across = (width + SPAN - 1) / SPAN;
        int left = number % across * SPAN;
        corner = volume_row(&volume, number / across, 0, 0, left) * pixel + column.channel * P::ELEMENT_BYTES;
        EACH (j, INPUTS)
            inside |= unsigned{left + j >= REACH && left + j - REACH < width} << j;
    }

    DEVICE const char *start(const void *image, int h) const
    {
        return advance(static_cast<const char *>(image) + corner, h, line);
    }

    /* Row h of an image, or zeros if it has none: the strip's own columns, with MARGIN more on either side.
     */
    template <int MARGIN> struct Row {
        P packs[SPAN + 2 * MARGIN];

        DEVICE void widen(Values<P> (&values)[SPAN + 2 * MARGIN]) const
        {
            EACH (j, SPAN + 2 * MARGIN)
                values[j] = unpack(packs[j]);
        }
    };

    template <int MARGIN> DEVICE Row<MARGIN> read(const void *image, int h) const
    {
        const char *own = start(image, h);
        unsigned present = h < height ? inside : 0;
        Row<MARGIN> row;
        EACH (j, SPAN + 2 * MARGIN) {
            const char *from = advance(own, j - MARGIN, pixel);
            row.packs[j] = present >> (j + REACH - MARGIN) & 1 ? fetch<P>(from, 0) : P{};
        }
        return row;
    }

    DEVICE void write(void *image, int h, const Values<P> (&values)[SPAN]) const
    {
        const char *own = start(image, h);
        EACH (j, SPAN) {
            char *to = advance(own, j, pixel);
            P pack = round_to<P>(values[j]);
            if (inside >> (j + REACH) & 1)
                put(to, 0, pack);
        }
    }
};

/* The block reads its filters together, since those of neighbouring threads lie far apart. */
template <typename P, int TAPS>
DEVICE void read_filter(const Convolution &conv, const Column<P> &column, bool mirrored,
                        Values<P> (&filter)[TAPS])
{
    __shared__ float filters[TILE_PACKS * P::WIDTH * TAPS];
    int64_t first = (column.channel - threadIdx.x * P::WIDTH) * TAPS;
    for (unsigned i = threadIdx.y * blockDim.x + threadIdx.x; i < blockDim.x * P::WIDTH * TAPS;
         i += blockDim.x * blockDim.y)
        filters[mirrored ? i / TAPS * TAPS + TAPS - 1 - i % TAPS : i] =
            first + i < conv.weights() ? load<Single<P>>(conv.w, first + i)[0] : 0;
    __syncthreads();
    EACH (tap, TAPS)
        EACH (i, P::WIDTH)
            filter[tap][i] = filters[(threadIdx.x * P::WIDTH + i) * TAPS + tap];
}

/* Before input row h, sums[r] is what has been added so far to output row h - REACH + r. */
template <typename P, int SIDE>
__global__ void __launch_bounds__(StripPace::BLOCK, StripPace::RESIDENT)
    strips_kernel(const __grid_constant__ Convolution conv, Columns columns, const float *biases,
                  bool mirrored)
{
    using Own = Strip<P, SIDE>;
    Column<P> column(columns);
    Values<P> filter[SIDE * SIDE];
    read_filter(conv, column, mirrored, filter);
    if (!column.exists())
        return;
    Values<P> bias = biases ? column.table_row(biases, 0) : Values<P>{};
    int height = conv.input.size[AXIS_HEIGHT];
    for (auto number = static_cast<int>(column.first_step()); number < columns.rows;
         number += gridDim.y * blockDim.y) {
        Own strip(conv.input, column, number);
        Values<P> sums[SIDE - 1][SPAN];
        EACH (r, SIDE - 1)
            EACH (j, SPAN)
                sums[r][j] = bias;
        auto next = strip.template read<Own::REACH>(conv.x, 0);
        for (int h = 0; h < height; h++) {
            Values<P> x[Own::INPUTS];
            next.widen(x);
            next = strip.template read<Own::REACH>(conv.x, h + 1);
            EACH (r, SIDE) {
                Values<P> row[SPAN];
                EACH (j, SPAN) {
                    row[j] = r < SIDE - 1 ? sums[r % (SIDE - 1)][j] : bias;
                    EACH (tap, SIDE)
                        row[j] = row[j] + x[j + tap] * filter[(SIDE - 1 - r) * SIDE + tap];
                    if (r > 0)
                        sums[(r + SIDE - 2) % (SIDE - 1)][j] = row[j];
                }
                if (r == 0 && h >= Own::REACH)
                    strip.write(conv.y, h - Own::REACH, row);
            }
        }
        EACH (r, Own::REACH)
            if (height + r >= Own::REACH)
                strip.write(conv.y, height - Own::REACH + r, sums[r]);
    }
}

/* With input row h, window[r] is row h - REACH + r of dy. Each thread leaves its sums in the scratch, which
 * is [walkers, taps, channels]. */
template <typename P, int SIDE>
__global__ void __launch_bounds__(StripPace::BLOCK, StripPace::RESIDENT)
    strip_weights_kernel(const __grid_constant__ Convolution conv, Columns columns)
{
    using Own = Strip<P, SIDE>;
    Column<P> column(columns);
    if (!column.exists())
        return;
    Values<P> sums[SIDE * SIDE] = {};
    int height = conv.input.size[AXIS_HEIGHT];
    for (auto number = static_cast<int>(column.first_step()); number < columns.rows;
         number += gridDim.y * blockDim.y) {
        Own strip(conv.input, column, number);
        Values<P> window[SIDE][SPAN] = {};
        EACH (h, Own::REACH)
            strip.template read<0>(conv.y, h).widen(window[Own::REACH + 1 + h]);
        auto next_x = strip.template read<Own::REACH>(conv.x, 0);
        auto next_dy = strip.template read<0>(conv.y, Own::REACH);
        for (int h = 0; h < height; h++) {
            EACH (r, SIDE - 1)
                EACH (j, SPAN)
                    window[r][j] = window[r + 1][j];
            Values<P> x[Own::INPUTS];
            next_x.widen(x);
            next_dy.widen(window[SIDE - 1]);
            next_x = strip.template read<Own::REACH>(conv.x, h + 1);
            next_dy = strip.template read<0>(conv.y, h + 1 + Own::REACH);
            EACH (r, SIDE)
                EACH (j, SPAN)
                    EACH (tap, SIDE)
                        sums[(SIDE - 1 - r) * SIDE + tap] =
                            sums[(SIDE - 1 - r) * SIDE + tap] + x[j + tap] * window[r][j];
        }
    }
    EACH (tap, SIDE * SIDE)
        store<Wide<P>>(conv.scratch,
                       (column.first_step() * SIDE * SIDE + tap) * columns.channels + column.channel,
                       sums[tap]);
}

int64_t strips_of(const Volume &volume)
{
    return volume.samples * divide_up(volume.size[AXIS_WIDTH], SPAN);
}

/* Calls function(pack, side, tiling) for the instance that suits the convolution. */
template <typename Function>
Status with_instance(Backend *backend, const Convolution &conv, Function function)
{
    return with_type(conv.type, [&](auto full) {
        auto with_side = [&](auto side) {
            using P = Channels<decltype(full), decltype(side)::VALUE>;
            return function(P{}, side,
                            tile<P, StripPace>(backend, 1, strips_of(conv.input), conv.input.channels));
        };
        int side = conv.window.kernel[AXIS_WIDTH];
        return side == 3   ? with_side(Constant<3>{})
               : side == 5 ? with_side(Constant<5>{})
                           : with_side(Constant<7>{});
    });
}

} // namespace

bool gpu_depthwise_strips_takes(const Gpu *, const Call *call)
{
    Convolution conv = convolution_of(call, nullptr);
    const Window &window = conv.window;
    int side = window.kernel[AXIS_WIDTH];
    for (int axis = AXIS_HEIGHT; axis <= AXIS_WIDTH; axis++)
        if (window.kernel[axis] != side || window.stride[axis] != 1 || window.padding[axis] != side / 2)
            return false;
    return conv.is_depthwise() && (side == 3 || side == 5 || side == 7) && conv.input.channels % 2 == 0 &&
           conv.taps == side * side && conv.input.size[AXIS_DEPTH] == 1 &&
           conv.output.size[AXIS_DEPTH] == 1 &&
           tensor_count(conv_operand(call, SIDE_X)) / conv.input.size[AXIS_HEIGHT] <= INT32_MAX / SPAN;
}

Status gpu_depthwise_strips_prepare(Backend *backend, Job *job)
{
    Convolution conv = convolution_of(job);
    TRY(with_instance(backend, conv, [&](auto, auto, const Tiling &tiling) {
        if (job->call.kind == CALL_CONV_BACKWARD_WEIGHTS)
            job->scratch_bytes = tiling.walkers() * conv.weights() * sizeof(float);
        return STATUS_OK;
    }));
    return gpu_finish_conv_prepare(backend, job);
}

/* The data gradient is a convolution of dy whose taps run backwards. */
Status gpu_depthwise_strips(Backend *backend, const Job *job)
{
    Convolution conv = convolution_of(job);
    CallKind kind = job->call.kind;
    if (kind == CALL_CONV_BACKWARD_DATA)
        std::swap(conv.x, conv.y);
    Job rest = *job;
    if (kind != CALL_CONV_BACKWARD_WEIGHTS)
        rest.call.operands[kind == CALL_CONV ? int{CONV_BIAS} : int{CONV_BACKWARD_DATA_BIAS}] = {};
    Status status = with_instance(backend, conv, [&](auto pack, auto side, const Tiling &tiling) {
        using P = decltype(pack);
        constexpr int SIDE = decltype(side)::VALUE;
        if (kind != CALL_CONV_BACKWARD_WEIGHTS)
            return launch(backend, strips_kernel<P, SIDE>, tiling.grid, conv, tiling.columns,
                          tail_of(&job->call).bias, kind != CALL_CONV);
        TRY(launch(backend, strip_weights_kernel<P, SIDE>, tiling.grid, conv, tiling.columns));
        return merge_filters(backend, job, conv, tiling.walkers());
    });
    return status == STATUS_OK ? gpu_finish_conv(backend, &rest) : status;
}
