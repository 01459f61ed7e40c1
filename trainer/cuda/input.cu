/* Turning pixels into inputs of the network. */
#include "trainer/cuda/launch.cuh"

namespace
{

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

struct NormalizeInput {
    const void *x;
    const float *shift;
    void *y;
    int64_t sample_size;
    int channels;
    NormalizeParams params;

    template <typename P> DEVICE void at(int64_t i) const
    {
        Bytes<P> pixels = fetch<Bytes<P>>(x, i);
        Values<P> values;
        SampleCursor cursor(i, sample_size);
        int c = static_cast<int>(i % channels);
        EACH (j, P::WIDTH) {
            float offset = shift ? shift[cursor.sample * channels + c] : 0;
            values[j] =
                input_normalize(static_cast<uint8_t>(pixels.bits(j)), offset, params.mean[c], params.std[c]);
            c = c + 1 == channels ? 0 : c + 1;
            cursor.advance(sample_size);
        }
        store<P>(y, i, values);
    }
};

int64_t sample_size(const Tensor *tensor)
{
    return tensor_count(tensor) / std::max<int64_t>(tensor->shape.dims[0], 1);
}

} // namespace

Status gpu_normalize_input(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[NORMALIZE_Y];
    return launch_over(backend, y,
                       NormalizeInput{operand(job, NORMALIZE_X), operand<float>(job, NORMALIZE_SHIFT),
                                      y->data, sample_size(y), static_cast<int>(tensor_channels(y)),
                                      job->call.params.normalize});
}
