/* The plain method for convolutions: a thread for each element of the result, which adds up its terms as the
 * definition gives them. It is what cuDNN's engines are checked against, and serves where none is right. */
#include "trainer/cuda/convolution.cuh"

namespace
{

/* The sum of `count` products, whose factors lie so many elements apart. */
template <typename A, typename B>
DEVICE float dot(const void *a, int64_t a_at, int64_t a_step, const void *b, int64_t b_at, int64_t b_step,
                 int count)
{
    float sum = 0;
    for (int i = 0; i < count; i++)
        sum += load<A>(a, a_at + i * a_step)[0] * load<B>(b, b_at + i * b_step)[0];
    return sum;
}

DEVICE int group_outputs(const Convolution &conv)
{
    return conv.output.channels / (conv.input.channels / conv.group_inputs);
}

struct Forward {
    Convolution conv;

    template <typename P> DEVICE void at(int64_t i) const
    {
        int outputs = conv.output.channels;
        int k = static_cast<int>(i % outputs);
        int first = k / group_outputs(conv) * conv.group_inputs;
        Place place = volume_place(&conv.output, i / outputs);
        float sum = 0;
        visit_taps<true>(conv, place, [&](int d, int h, int w, int64_t tap) {
            int64_t row = volume_row(&conv.input, place.sample, d, h, w);
            sum += dot<P, Wide<P>>(conv.x, row * conv.input.channels + first, 1, conv.scratch,
                                   tap * conv.group_inputs * outputs + k, outputs, conv.group_inputs);
        });
        store<P>(conv.y, i, {{sum}});
    }
};

struct BackwardData {
    Convolution conv;

    template <typename P> DEVICE void at(int64_t i) const
    {
        int c = static_cast<int>(i % conv.input.channels);
        int64_t first = c / conv.group_inputs * group_outputs(conv);
        int64_t weight = first * conv.filter_size() + c % conv.group_inputs;
        Place place = volume_place(&conv.input, i / conv.input.channels);
        float sum = 0;
        visit_taps<false>(conv, place, [&](int d, int h, int w, int64_t tap) {
            int64_t row = volume_row(&conv.output, place.sample, d, h, w);
            sum += dot<P, P>(conv.y, row * conv.output.channels + first, 1, conv.w,
                             weight + tap * conv.group_inputs, conv.filter_size(), group_outputs(conv));
        });
        store<P>(conv.x, i, {{sum}});
    }
};

/* Over [slices, weights]. The slices take turns at the lines of dy. */
struct BackwardWeights {
    Convolution conv;
    int64_t slices;

    template <typename P> DEVICE void at(int64_t i) const
    {
        const Window &window = conv.window;
        const Volume filter = {0, {window.kernel[0], window.kernel[1], window.kernel[2]}, 0};
        Place tap = volume_place(&filter, i % conv.weights() / conv.group_inputs);
        int k = tap.sample;
        int c = k / group_outputs(conv) * conv.group_inputs + static_cast<int>(i % conv.group_inputs);

        /* The outputs of a line at which this tap is within the input. */
        int width = conv.output.size[AXIS_WIDTH];
        int stride = window.stride[AXIS_WIDTH];
        int shift = window_origin(&window, AXIS_WIDTH, 0) + tap.at[AXIS_WIDTH];
        int first = shift < 0 ? (stride - 1 - shift) / stride : 0;
        int end = (conv.input.size[AXIS_WIDTH] - shift + stride - 1) / stride;
        int count = (end < width ? end : width) - first;

        float sum = 0;
        for (int64_t line = i / conv.weights(); line < volume_lines(&conv.output); line += slices) {
            Place place = volume_place(&conv.output, line * width);
            int d = window_origin(&window, AXIS_DEPTH, place.at[AXIS_DEPTH]) + tap.at[AXIS_DEPTH];
            int h = window_origin(&window, AXIS_HEIGHT, place.at[AXIS_HEIGHT]) + tap.at[AXIS_HEIGHT];
            if (!volume_has_line(conv.input, d, h))
                continue;
            int64_t row = volume_row(&conv.input, place.sample, d, h, first * stride + shift);
            sum += dot<P, P>(conv.x, row * conv.input.channels + c, stride * conv.input.channels, conv.y,
                             (line * width + first) * conv.output.channels + k, conv.output.channels, count);
        }
        conv.scratch[i] = sum;
    }
};

/* As launch_elements, with room for the registers that these take. */
template <typename P, typename Operation>
__global__ void __launch_bounds__(THREADS, 2)
    direct_kernel(const __grid_constant__ Operation operation, int64_t count)
{
    if (thread_index() < count)
        operation.template at<P>(thread_index());
}

template <typename Operation> Status launch_direct(Backend *backend, int64_t count, Operation operation)
{
    return with_type(operation.conv.type, [&](auto pack) {
        return launch(backend, direct_kernel<Single<decltype(pack)>, Operation>, threads_for(count),
                      operation, count);
    });
}

int64_t slices_of(Backend *backend, const Convolution &conv)
{
    return std::min(divide_up(resident_threads(backend), conv.weights()), volume_lines(&conv.output));
}

} // namespace

Status gpu_direct_prepare(Backend *backend, Job *job)
{
    Convolution conv = convolution_of(job);
    int64_t copies =
        job->call.kind == CALL_CONV_BACKWARD_WEIGHTS ? slices_of(backend, conv) : job->call.kind == CALL_CONV;
    job->scratch_bytes = copies * conv.weights() * sizeof(float);
    return STATUS_OK;
}

Status gpu_direct(Backend *backend, const Job *job)
{
    Convolution conv = convolution_of(job);
    int64_t count = tensor_count(conv_operand(&job->call, conv_result(job->call.kind)));
    if (job->call.kind == CALL_CONV) {
        TRY(transpose_weights(backend, conv));
        return launch_direct(backend, count, Forward{conv});
    }
    if (job->call.kind == CALL_CONV_BACKWARD_DATA)
        return launch_direct(backend, count, BackwardData{conv});
    int64_t slices = slices_of(backend, conv);
    TRY(launch_direct(backend, slices * count, BackwardWeights{conv, slices}));
    return merge_slices(backend, slices, count, conv.scratch,
                        StoreGradient{static_cast<float *>(conv.w), job->call.params.conv.accumulate});
}
