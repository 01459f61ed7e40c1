/* Moves a stem's input and weights into a padded or folded form (problem.h), and their gradients back. */
#include "trainer/cuda/launch.cuh"

namespace
{

/* Every form has a multiple of this many channels. */
constexpr int FOLDED_WIDTH = 4;

constexpr int MOST_FOLDED_CHANNELS = 16;

/* There are fewer than 2^31 packs (form_takes). Samples and their depth count as one axis. */
struct Fold {
    Folding folding;
    const void *plain;
    void *folded;
    Divisor packs, width, height; /* of the folded form */
    struct Source {
        int h, w, channel; /* relative to a pixel's corner; the channel is negative for padding */
    } sources[MOST_FOLDED_CHANNELS];

    Fold(const Folding &how, const void *from, void *to)
        : folding(how), plain(from), folded(to), packs(Divisor::of(how.folded.channels / FOLDED_WIDTH)),
          width(Divisor::of(how.folded.size[AXIS_WIDTH])), height(Divisor::of(how.folded.size[AXIS_HEIGHT]))
    {
        for (int i = 0; i < MOST_FOLDED_CHANNELS; i++) {
            int pixel = i / how.plain.channels;
            sources[i] = {pixel / how.fold - how.padding[AXIS_HEIGHT],
                          pixel % how.fold - how.padding[AXIS_WIDTH],
                          pixel < how.fold * how.fold ? i % how.plain.channels : -1};
        }
    }

    template <typename P> DEVICE void at(int64_t i) const
    {
        const Volume &from = folding.plain;
        auto rest = static_cast<uint32_t>(i / P::WIDTH);
        int first = packs.take_remainder(rest) * P::WIDTH;
        int left = width.take_remainder(rest) * folding.fold;
        int top = height.take_remainder(rest) * folding.fold;
        P pack = {};
        EACH (j, P::WIDTH) {
            Source source = sources[first + j];
            int h = top + source.h;
            int w = left + source.w;
            int64_t row = (int64_t{rest} * from.size[AXIS_HEIGHT] + h) * from.size[AXIS_WIDTH] + w;
            if (source.channel >= 0 && h >= 0 && h < from.size[AXIS_HEIGHT] && w >= 0 &&
                w < from.size[AXIS_WIDTH])
                pack.set_bits(j, fetch<Single<P>>(plain, row * from.channels + source.channel).bits(0));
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
