/* 5 x 5 convolutions of stride 2, as 3 x 3 convolutions of stride 1 that Winograd's algorithm can take.
 *
 * Each block of 2 x 2 pixels becomes one pixel with four times the channels, in the image and in the filters
 * alike. That makes 36 taps of 25, and the algorithm then needs the multiplications of 9. */
#include "base/memory.h"
#include "trainer/cpu/kernels/convolvers.h"
#include "trainer/cpu/kernels/factors.h"

enum { BLOCK = 2, KERNEL = 5, RGB_RUN = BLOCK * 3 };
/* A block's channels are padded to a multiple of this, which Winograd's method takes on any processor. */
enum { CHANNEL_MULTIPLE = 16 };

/* Images or filters, plain and in blocks. Blocks have zeros beyond an odd side and in spare channels. */
typedef struct {
    Volume shape;
    float *plain;
    float *blocks;
    bool gathers; /* from `plain` to `blocks` */
} Regrouping;

static Volume in_blocks(Volume volume)
{
    volume.size[AXIS_HEIGHT] = (int)divide_up(volume.size[AXIS_HEIGHT], BLOCK);
    volume.size[AXIS_WIDTH] = (int)divide_up(volume.size[AXIS_WIDTH], BLOCK);
    volume.channels = (int)round_up((size_t)volume.channels * BLOCK * BLOCK, CHANNEL_MULTIPLE);
    return volume;
}

/* An RGB image has runs too short to be worth a call of memcpy. */
INLINE void copy_run(float *to, const float *from, int count)
{
    if (count == RGB_RUN)
        memcpy(to, from, RGB_RUN * sizeof(float));
    else
        memcpy(to, from, (size_t)count * sizeof(float));
}

/* One line of blocks. */
static void regroup_task(const void *context, int64_t line)
{
    const Regrouping *job = context;
    Volume blocked = in_blocks(job->shape);
    int height = job->shape.size[AXIS_HEIGHT];
    int top = (int)(line % blocked.size[AXIS_HEIGHT]) * BLOCK;
    int run = BLOCK * job->shape.channels;
    int64_t length = (int64_t)job->shape.size[AXIS_WIDTH] * job->shape.channels;
    int64_t blocked_length = (int64_t)blocked.size[AXIS_WIDTH] * blocked.channels;
    if (job->gathers && (top + BLOCK > height || BLOCK * length != blocked_length))
        memset(job->blocks + line * blocked_length, 0, (size_t)blocked_length * sizeof(float));

    for (int y = top; y < top + BLOCK && y < height; y++) {
        float *plain = job->plain + (line / blocked.size[AXIS_HEIGHT] * height + y) * length;
        float *block = job->blocks + line * blocked_length + (y - top) * run;
        for (int64_t at = 0; at < length; at += run, block += blocked.channels)
            copy_run(job->gathers ? block : plain + at, job->gathers ? plain + at : block,
                     (int)lesser(run, length - at));
    }
}

static void regroup(const Regrouping *job)
{
    parallel_for(job->shape.samples * divide_up(job->shape.size[AXIS_HEIGHT], BLOCK), regroup_task, job);
}

static Regrouping regrouping_of(Volume shape, float *plain, bool gathers, Scratch *scratch)
{
    Volume blocked = in_blocks(shape);
    return (Regrouping){shape, plain, scratch_take(scratch, volume_rows(&blocked) * blocked.channels),
                        gathers};
}

static Convolution over_blocks(const Convolution *conv)
{
    return (Convolution){
        conv->kind, in_blocks(conv->x), conv->y, {{1, 3, 3}, {1, 1, 1}, {0, 1, 1}}, conv->groups};
}

/* Pairs of bf16 multiply twice as fast, which outweighs what this saves. */
bool polyphase_takes(const Call *call)
{
    static const Window halving = {{1, KERNEL, KERNEL}, {1, BLOCK, BLOCK}, {0, KERNEL / 2, KERNEL / 2}};
    Convolution conv = convolution_of(call);
    Convolution inner = over_blocks(&conv);
    return memcmp(&conv.window, &halving, sizeof halving) == 0 && convolution_is_flat(&conv) &&
           winograd_applies(&inner) && !factors_pair(call_precision(call));
}

void polyphase_convolve(const Convolution *conv, const ConvolutionData *data, Scratch *scratch)
{
    Volume filters = {.samples = conv->y.channels, .size = {1, KERNEL, KERNEL}, .channels = conv->x.channels};
    const Regrouping parts[] = {
        regrouping_of(conv->x, data->x, conv->kind != CALL_CONV_BACKWARD_DATA, scratch),
        regrouping_of(filters, data->w, conv->kind != CALL_CONV_BACKWARD_WEIGHTS, scratch)};
    for (size_t i = 0; scratch->memory && i < COUNT_OF(parts); i++)
        if (parts[i].gathers)
            regroup(&parts[i]);
    Convolution inner = over_blocks(conv);
    winograd_convolve(&inner, &(ConvolutionData){parts[0].blocks, parts[1].blocks, .y = data->y}, scratch);
    for (size_t i = 0; scratch->memory && i < COUNT_OF(parts); i++)
        if (!parts[i].gathers)
            regroup(&parts[i]);
}
