/* What our own kernels for convolutions share. */
#ifndef TRAINER_CUDA_CONVOLUTION_CUH
#define TRAINER_CUDA_CONVOLUTION_CUH

#include "trainer/cuda/columns.cuh"
#include "trainer/cuda/site.cuh"

/* x, w and y are the input, weights and output of the forward direction, or their gradients. */
struct Convolution {
    Volume input;
    Volume output;
    Window window;
    int taps;
    int group_inputs;
    DType type;
    void *x;
    void *w;
    void *y;
    float *scratch;

    /* The weights of one output channel. */
    __host__ DEVICE int filter_size() const
    {
        return taps * group_inputs;
    }
    __host__ DEVICE int64_t weights() const
    {
        return int64_t{output.channels} * filter_size();
    }
    bool is_depthwise() const
    {
        return group_inputs == 1 && input.channels > 1 && input.channels == output.channels;
    }
};

inline Convolution convolution_of(const Call *call, void *scratch)
{
    ConvProblem problem = conv_problem(call);
    const Volume &filter = problem.volumes[SIDE_W];
    return {problem.volumes[SIDE_X],
            problem.volumes[SIDE_Y],
            problem.window,
            filter.size[0] * filter.size[1] * filter.size[2],
            filter.channels,
            problem.type,
            conv_operand(call, SIDE_X)->data,
            conv_operand(call, SIDE_W)->data,
            conv_operand(call, SIDE_Y)->data,
            static_cast<float *>(scratch)};
}

inline Convolution convolution_of(const Job *job)
{
    return convolution_of(&job->call, job->scratch);
}

struct TransposeWeights {
    Convolution conv;

    template <typename P> DEVICE void at(int64_t i) const
    {
        int outputs = conv.output.channels;
        conv.scratch[i] = load<P>(conv.w, i % outputs * conv.filter_size() + i / outputs)[0];
    }
};

/* Puts the weights in the scratch as fp32 [taps, group_inputs, outputs], where neighbouring output channels
 * find theirs side by side. */
inline Status transpose_weights(Backend *backend, const Convolution &conv)
{
    return launch_elements(backend, conv.type, conv.weights(), TransposeWeights{conv});
}

/* From [taps, channels]. */
struct StoreTransposed {
    StoreGradient gradient;
    int taps;
    int channels;

    DEVICE void operator()(int64_t i, float total) const
    {
        gradient(i % channels * taps + i / channels, total);
    }
};

/* A depthwise filter's gradient, from the parts that are in the scratch as [walkers, taps, channels]. */
inline Status merge_filters(Backend *backend, const Job *job, const Convolution &conv, int64_t walkers)
{
    StoreGradient gradient = {static_cast<float *>(conv.w), job->call.params.conv.accumulate};
    return merge_slices(backend, walkers, conv.weights(), conv.scratch,
                        StoreTransposed{gradient, conv.taps, conv.input.channels});
}

/* Calls visit(d, h, w, tap) for each position of the source that reaches `place` in the result. Going
 * forward the source is the input, and otherwise the output. */
template <bool FORWARD, typename Visit>
DEVICE void visit_taps(const Convolution &conv, const Place &place, Visit visit)
{
    Reach reach[SPATIAL_AXES];
    EACH (axis, SPATIAL_AXES)
        reach[axis] = FORWARD ? window_inputs(&conv.window, axis, place.at[axis], conv.input.size[axis])
                              : window_outputs(&conv.window, axis, place.at[axis], conv.output.size[axis]);
    visit_box(reach, [&](int d, int h, int w) {
        int64_t tap =
            FORWARD ? tap_of(conv.window, {d, h, w}, place.at) : tap_of(conv.window, place.at, {d, h, w});
        visit(d, h, w, tap);
    });
}

#endif
