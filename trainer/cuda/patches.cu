/* A convolution whose windows tile the image, as a vision transformer's first does, is a matrix product once
 * each window's pixels lie together. cuDNN is several times slower on one of so few channels. */
#include "trainer/cuda/convolution.cuh"

namespace
{

/* A line is one row of a window. From [bands, down, across, line] to [bands, across, down, line]. */
struct GatherPatches {
    const void *x;
    void *patches;
    int down;
    int across;
    int line;

    template <typename P> DEVICE void at(int64_t i) const
    {
        int from = static_cast<int>(i) / line;
        int row = from / across;
        int to = (row / down * across + from % across) * down + row % down;
        put(patches, i + (to - from) * line, fetch<P>(x, i));
    }
};

} // namespace

bool gpu_patches_takes(const Gpu *, const Call *call)
{
    Convolution conv = convolution_of(call, nullptr);
    const Window &window = conv.window;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if (window.stride[axis] != window.kernel[axis] || window.padding[axis] != 0 ||
            conv.input.size[axis] % window.kernel[axis] != 0)
            return false;
    return call->kind != CALL_CONV_BACKWARD_DATA && call->params.conv.groups == 1 && conv.taps > 1 &&
           window.kernel[AXIS_DEPTH] == 1 && tensor_count(conv_operand(call, SIDE_X)) <= INT32_MAX;
}

Status gpu_patches_prepare(Backend *, Job *job)
{
    job->scratch_bytes = tensor_bytes(conv_operand(&job->call, SIDE_X));
    return STATUS_OK;
}

Status gpu_patches(Backend *backend, const Job *job)
{
    Convolution conv = convolution_of(job);
    const Tensor *x = conv_operand(&job->call, SIDE_X);
    GatherPatches gather = {conv.x, job->scratch, conv.window.kernel[AXIS_HEIGHT],
                            conv.output.size[AXIS_WIDTH],
                            conv.window.kernel[AXIS_WIDTH] * conv.input.channels};
    TRY(with_channels(conv.type, gather.line, [&](auto pack) {
        return launch_each<decltype(pack)>(backend, tensor_count(x), gather);
    }));
    return gpu_multiply_rows(backend, &job->call, job->scratch);
}
