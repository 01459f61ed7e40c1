/* Joining, cutting and padding along the channels. */
#include "trainer/cuda/launch.cuh"

#include <numeric>

namespace
{

struct Splice {
    const void *parts[SPLICE_PARTS];
    int widths[SPLICE_PARTS]; /* 0 for a part that is absent */
    void *y;
    int channels;
    int first;

    template <typename P> DEVICE void at(int64_t i) const
    {
        int64_t row = i / channels;
        int channel = static_cast<int>(i - row * channels) + first;
        P pack = {};
        EACH (part, SPLICE_PARTS) {
            if (channel >= 0 && channel < widths[part])
                pack = fetch<P>(parts[part], row * widths[part] + channel);
            channel -= widths[part];
        }
        put(y, i, pack);
    }
};

} // namespace

Status gpu_splice(Backend *backend, const Job *job)
{
    const Tensor *y = &job->call.operands[SPLICE_Y];
    Splice splice = {{}, {}, y->data, static_cast<int>(tensor_channels(y)), job->call.params.first_channel};
    int common = std::gcd(splice.channels, splice.first); /* no pack may straddle a seam */
    for (int part = 0; part < SPLICE_PARTS; part++) {
        const Tensor *x = &job->call.operands[part];
        splice.parts[part] = x->data;
        splice.widths[part] = tensor_present(x) ? static_cast<int>(tensor_channels(x)) : 0;
        common = std::gcd(common, splice.widths[part]);
    }
    return with_channels(y->type, common, [&](auto pack) {
        return launch_each<decltype(pack)>(backend, tensor_count(y), splice);
    });
}
