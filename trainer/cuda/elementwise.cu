/* Arithmetic element by element: sums, activations, dropout and the normalisation of images. */
#include "trainer/cuda/launch.cuh"

#include "trainer/calls/dropout.h"
#include "trainer/calls/input.h"

namespace
{

struct Add {
    const void *a;
    const void *b; /* may be absent */
    void *y;
    Activation activation;

    template <typename P> DEVICE void at(int64_t i) const
    {
        P first = fetch<P>(a, i);
        P second = fetch_optional<P>(b, i);
        store<P>(y, i, activate(activation, b ? unpack(first) + unpack(second) : unpack(first)));
    }
};

struct ActivateBackward {
    const void *dy;
    const void *x;
    const void *y;
    void *dx;
    Activation activation;

    template <typename P> DEVICE void at(int64_t i) const
    {
        Values<P> above = load<P>(dy, i);
        Values<P> known = load<P>(x ? x : y, i);
        store<P>(dx, i,
                 x ? slope_from_input(activation, above, known)
                   : slope_from_output(activation, above, known));
    }
};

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

struct Dropout {
    const void *x;
    const int64_t *keys;
    void *y;
    int64_t sample_size;
    DropoutParams params;

    template <typename P> DEVICE void at(int64_t i) const
    {
        Values<P> values = load<P>(x, i);
        SampleCursor cursor(i, sample_size);
        uint64_t key = 0;
        EACH (j, P::WIDTH) {
            if (j == 0 || cursor.index == 0)
                key = dropout_key(params, keys[cursor.sample]);
            values[j] = dropout_apply(params, key, cursor.index, values[j]);
            cursor.advance(sample_size);
        }
        store<P>(y, i, values);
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

Status gpu_add(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[ADD_Y];
    return launch_over(backend, y,
                       Add{operand(job, ADD_A), operand(job, ADD_B), y->data, job->call.params.activation});
}

Status gpu_activate(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[ACTIVATE_Y];
    return launch_over(backend, y,
                       Add{operand(job, ACTIVATE_X), nullptr, y->data, job->call.params.activation});
}

Status gpu_activate_backward(Backend *backend, const Job *job)
{
    const Tensor *dx = &job->call.operands[ACTIVATE_BACKWARD_DX];
    return launch_over(backend, dx,
                       ActivateBackward{operand(job, ACTIVATE_BACKWARD_DY), operand(job, ACTIVATE_BACKWARD_X),
                                        operand(job, ACTIVATE_BACKWARD_Y), dx->data,
                                        job->call.params.activation});
}

Status gpu_dropout(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[DROPOUT_Y];
    return launch_over(backend, y,
                       Dropout{operand(job, DROPOUT_X), operand<int64_t>(job, DROPOUT_KEYS), y->data,
                               sample_size(y), job->call.params.dropout});
}

Status gpu_normalize_input(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[NORMALIZE_Y];
    return launch_over(backend, y,
                       NormalizeInput{operand(job, NORMALIZE_X), operand<float>(job, NORMALIZE_SHIFT),
                                      y->data, sample_size(y), static_cast<int>(tensor_channels(y)),
                                      job->call.params.normalize});
}
