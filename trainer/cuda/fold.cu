/* Moves a stem's input and weights into a padded or folded form (problem.h), and their gradients back. */
#include "trainer/cuda/launch.cuh"

namespace
{

/* Every form has a multiple of this many channels. */
constexpr int FOLDED_WIDTH = 4;

struct Fold {
    Folding folding;
    const void *plain;
    void *folded;

    template <typename P> DEVICE void at(int64_t i) const
    {
        const Volume &from = folding.plain;
        int fold = folding.fold;
        int first = static_cast<int>(i % folding.folded.channels);
        Place place = volume_place(&folding.folded, i / folding.folded.channels);
        P pack = {};
        EACH (j, P::WIDTH) {
            int pixel = (first + j) / from.channels;
            int h = place.at[AXIS_HEIGHT] * fold + pixel / fold - folding.padding[AXIS_HEIGHT];
            int w = place.at[AXIS_WIDTH] * fold + pixel % fold - folding.padding[AXIS_WIDTH];
            int64_t row = volume_row(&from, place.sample, place.at[AXIS_DEPTH], h, w);
            if (pixel < fold * fold && h >= 0 && h < from.size[AXIS_HEIGHT] && w >= 0 &&
                w < from.size[AXIS_WIDTH])
                pack.set_bits(
                    j, fetch<Single<P>>(plain, row * from.channels + (first + j) % from.channels).bits(0));
        }
        put(folded, i, pack);
    }
};

struct Unfold {
    Folding folding;
    const void *folded;
    void *plain;
    bool widens;
    bool accumulate;

    /* The last pixels may lie beyond every window, and then have no place in the folded form. */
    template <typename P> DEVICE void at(int64_t i) const
    {
        const Volume &from = folding.folded;
        int fold = folding.fold;
        int channels = folding.plain.channels;
        Place place = volume_place(&folding.plain, i / channels);
        int h = place.at[AXIS_HEIGHT] + folding.padding[AXIS_HEIGHT];
        int w = place.at[AXIS_WIDTH] + folding.padding[AXIS_WIDTH];
        int64_t row = volume_row(&from, place.sample, place.at[AXIS_DEPTH], h / fold, w / fold);
        Values<P> value = {};
        if (h / fold < from.size[AXIS_HEIGHT] && w / fold < from.size[AXIS_WIDTH])
            value =
                load<P>(folded, row * from.channels + (h % fold * fold + w % fold) * channels + i % channels);
        if (widens)
            store<Wide<P>>(plain, i, accumulate ? value + load<Wide<P>>(plain, i) : value);
        else
            store<P>(plain, i, value);
    }
};

} // namespace

Status gpu_fold(Backend *backend, const Folding *folding, const Tensor *plain, void *folded)
{
    return with_type(plain->type, [&](auto pack) {
        return launch_each<Pack<decltype(pack)::TYPE, FOLDED_WIDTH>>(
            backend, volume_rows(&folding->folded) * folding->folded.channels,
            Fold{*folding, plain->data, folded});
    });
}

Status gpu_unfold(Backend *backend, const Folding *folding, const void *folded, DType type,
                  const Tensor *plain, bool accumulate)
{
    return launch_elements(backend, type, tensor_count(plain),
                           Unfold{*folding, folded, plain->data, plain->type == DTYPE_F32, accumulate});
}
