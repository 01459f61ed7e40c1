/* Two methods for depthwise convolutions over three axes, for which cuDNN's first choice, and at times its
 * only one, is its unspecialised engine. In both, a thread keeps to one pack of channels. */
#include "trainer/cuda/convolution.cuh"

namespace
{

bool is_3d_depthwise(const Call *call)
{
    return conv_problem(call).axes == SPATIAL_AXES && convolution_of(call, nullptr).is_depthwise();
}

/* ---- Gathering: a thread for each pack of the result. It suits the data gradient of a strided convolution,
 * where few taps reach any one position. ---- */

template <typename P, bool FORWARD>
__global__ void __launch_bounds__(THREADS, 3) gather_kernel(Convolution conv)
{
    const Volume &result = FORWARD ? conv.output : conv.input;
    const Volume &source = FORWARD ? conv.input : conv.output;
    Site<P> site(result);
    if (site.place.sample >= result.samples)
        return;
    Values<P> sum = {};
    visit_taps<FORWARD>(conv, site.place, [&](int d, int h, int w, int64_t tap) {
        sum = sum + load<P>(FORWARD ? conv.x : conv.y, site.in(source, d, h, w)) *
                        load<Wide<P>>(conv.scratch, tap * result.channels + site.channel);
    });
    store<P>(FORWARD ? conv.y : conv.x, site.at, sum);
}

/* ---- Sliding, for 3 x 3 x 3 taps: a thread moves along a line of the output with the window and the weights
 * in its registers. Each step reads only the inputs that are new to the window, and the lines that a block
 * walks are neighbours, which find most of those in its cache. ---- */

constexpr int SIDE = 3;
constexpr int LINES = SIDE * SIDE;
constexpr int TAPS = LINES * SIDE;

/* A pack is one word, or 27 of them would not fit. */
template <typename P> using Word = Pack<P::TYPE, 4 / P::ELEMENT_BYTES>;
using SlidePace = Pace<1, 1>;

/* Calls use(at, window) for each position of the line, with `at` the pack's place in the output. */
template <typename P, int STRIDE, typename Use>
DEVICE void slide(const Convolution &conv, int64_t line, int64_t channel, Use use)
{
    const Volume &input = conv.input;
    int width = conv.output.size[AXIS_WIDTH];
    Place place = volume_place(&conv.output, line * width);
    int d = window_origin(&conv.window, AXIS_DEPTH, place.at[AXIS_DEPTH]);
    int h = window_origin(&conv.window, AXIS_HEIGHT, place.at[AXIS_HEIGHT]);
    int64_t corner = volume_row(&input, place.sample, d, h, 0) * input.channels + channel;
    unsigned inside = 0;
    EACH (i, LINES)
        inside |= unsigned{volume_has_line(input, d + i / SIDE, h + i % SIDE)} << i;

    P window[TAPS] = {};
    auto enter = [&](int w) {
        unsigned present = w >= 0 && w < input.size[AXIS_WIDTH] ? inside : 0;
        EACH (i, LINES) {
            int64_t offset = volume_row(&input, 0, i / SIDE, i % SIDE, w) * input.channels;
            EACH (j, SIDE - 1)
                window[i * SIDE + j] = window[i * SIDE + j + 1];
            window[i * SIDE + SIDE - 1] = present >> i & 1 ? fetch<P>(conv.x, corner + offset) : P{};
        }
    };
    int next = window_origin(&conv.window, AXIS_WIDTH, 0);
    EACH (i, SIDE - STRIDE)
        enter(next++);
    for (int out = 0; out < width; out++) {
        EACH (i, STRIDE)
            enter(next++);
        use((line * width + out) * input.channels + channel, window);
    }
}

template <typename P, int STRIDE>
__global__ void __launch_bounds__(THREADS, SlidePace::RESIDENT)
    slide_kernel(Convolution conv, Columns columns, bool mirrored)
{
    Column<P> column(columns);
    if (!column.exists())
        return;
    Values<P> weights[TAPS];
    EACH (tap, TAPS)
        weights[tap] = column.table_row(conv.scratch, mirrored ? TAPS - 1 - tap : tap);
    for (int64_t line = column.first_step(); line < columns.rows; line += gridDim.y * blockDim.y)
        slide<P, STRIDE>(conv, line, column.channel, [&](int64_t at, const P(&window)[TAPS]) {
            Values<P> sum = {};
            EACH (tap, TAPS)
                sum = sum + unpack(window[tap]) * weights[tap];
            store<P>(conv.y, at, sum);
        });
}

/* Each thread leaves its sums in the scratch, which is [walkers, taps, channels]. */
template <typename P, int STRIDE>
__global__ void __launch_bounds__(THREADS, SlidePace::RESIDENT)
    slide_weights_kernel(Convolution conv, Columns columns)
{
    Column<P> column(columns);
    if (!column.exists())
        return;
    Values<P> sums[TAPS] = {};
    for (int64_t line = column.first_step(); line < columns.rows; line += gridDim.y * blockDim.y)
        slide<P, STRIDE>(conv, line, column.channel, [&](int64_t at, const P(&window)[TAPS]) {
            Values<P> dy = load<P>(conv.y, at);
            EACH (tap, TAPS)
                sums[tap] = sums[tap] + unpack(window[tap]) * dy;
        });
    EACH (tap, TAPS)
        store<Wide<P>>(conv.scratch, (column.first_step() * TAPS + tap) * columns.channels + column.channel,
                       sums[tap]);
}

/* With a stride of 1, the data gradient is a convolution of dy whose taps run backwards. */
Convolution sliding_of(const Job *job)
{
    Convolution conv = convolution_of(job);
    if (job->call.kind == CALL_CONV_BACKWARD_DATA) {
        std::swap(conv.input, conv.output);
        std::swap(conv.x, conv.y);
        for (int &padding : conv.window.padding)
            padding = SIDE - 1 - padding;
    }
    return conv;
}

/* Twice the blocks that are sure to fit, as two often do. */
template <typename P> Tiling tile_lines(Backend *backend, const Convolution &conv)
{
    return tile<P, Pace<2 * SlidePace::RESIDENT, 1>>(backend, 1, volume_lines(&conv.output),
                                                     conv.output.channels);
}

template <typename P, int STRIDE>
Status run_sliding(Backend *backend, const Job *job, const Convolution &conv)
{
    Tiling tiling = tile_lines<P>(backend, conv);
    if (job->call.kind != CALL_CONV_BACKWARD_WEIGHTS) {
        TRY(transpose_weights(backend, conv));
        return launch(backend, slide_kernel<P, STRIDE>, tiling.grid, conv, tiling.columns,
                      job->call.kind != CALL_CONV);
    }
    TRY(launch(backend, slide_weights_kernel<P, STRIDE>, tiling.grid, conv, tiling.columns));
    return merge_filters(backend, job, conv, tiling.walkers());
}

} // namespace

bool gpu_depthwise_gather_takes(const Gpu *, const Call *call)
{
    return call->kind != CALL_CONV_BACKWARD_WEIGHTS && is_3d_depthwise(call);
}

Status gpu_depthwise_gather_prepare(Backend *, Job *job)
{
    job->scratch_bytes = convolution_of(job).weights() * sizeof(float);
    return STATUS_OK;
}

Status gpu_depthwise_gather(Backend *backend, const Job *job)
{
    Convolution conv = convolution_of(job);
    bool forward = job->call.kind == CALL_CONV;
    int64_t count = tensor_count(conv_operand(&job->call, conv_result(job->call.kind)));
    TRY(transpose_weights(backend, conv));
    return with_channels(conv.type, conv.input.channels, [&](auto pack) {
        using P = decltype(pack);
        return launch(backend, forward ? gather_kernel<P, true> : gather_kernel<P, false>,
                      threads_for(count / P::WIDTH), conv);
    });
}

bool gpu_depthwise_slide_takes(const Gpu *, const Call *call)
{
    const Window &window = call->params.conv.window;
    int longest_stride = call->kind == CALL_CONV_BACKWARD_DATA ? 1 : 2;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if (window.kernel[axis] != SIDE || window.stride[axis] > longest_stride)
            return false;
    return is_3d_depthwise(call) && tensor_channels(conv_operand(call, SIDE_X)) % 2 == 0;
}

Status gpu_depthwise_slide_prepare(Backend *backend, Job *job)
{
    Convolution conv = sliding_of(job);
    return with_type(conv.type, [&](auto pack) {
        int64_t walkers = tile_lines<Word<decltype(pack)>>(backend, conv).walkers();
        job->scratch_bytes =
            (job->call.kind == CALL_CONV_BACKWARD_WEIGHTS ? walkers : 1) * conv.weights() * sizeof(float);
        return STATUS_OK;
    });
}

Status gpu_depthwise_slide(Backend *backend, const Job *job)
{
    Convolution conv = sliding_of(job);
    return with_type(conv.type, [&](auto pack) {
        using P = Word<decltype(pack)>;
        return conv.window.stride[AXIS_WIDTH] == 1 ? run_sliding<P, 1>(backend, job, conv)
                                                   : run_sliding<P, 2>(backend, job, conv);
    });
}
