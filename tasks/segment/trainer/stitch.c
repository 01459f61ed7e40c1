/* The running sums of a video's open frames. */
#include "tasks/segment/trainer/stitch.h"

#include <stdlib.h>
#include <string.h>

#include "trainer/calls/activation.h"
#include "trainer/calls/calls.h"

static size_t scaled_pixels(const Clip *clip)
{
    return (size_t)clip->scaled[0] * (size_t)clip->scaled[1];
}

/* The frames at the start of a clip that the one before has left open. None if that was left out. */
static int frames_carried(const Clip *before, const Clip *clip)
{
    bool follows = before->video == clip->video && before->first + before->closed == clip->first &&
                   memcmp(before->scaled, clip->scaled, sizeof clip->scaled) == 0;
    return follows ? before->frames - before->closed : 0;
}

static void add_plane(const Clip *clip, const float *logits, float *sums)
{
    size_t stride = (size_t)clip_padded(clip->scaled[1]);
    logits += (size_t)clip_margin(clip->scaled[0]) * stride + (size_t)clip_margin(clip->scaled[1]);
    for (int y = 0; y < clip->scaled[0]; y++, logits += stride, sums += clip->scaled[1])
        for (int x = 0; x < clip->scaled[1]; x++)
            sums[x] += sigmoid(logits[x]);
}

void stitcher_add(Stitcher *stitcher, const Clip *clip, const float *logits)
{
    size_t pixels = scaled_pixels(clip);
    size_t padded = clip_padded_pixels(clip);
    int carried = frames_carried(&stitcher->latest, clip);
    stitcher->latest = *clip;
    stitcher->sums =
        memory_grow(stitcher->sums, &stitcher->capacity, (size_t)clip->length * pixels, sizeof(float));
    stitcher->enlarged = memory_grow(stitcher->enlarged, &stitcher->enlarged_capacity, clip_pixels(clip),
                                     sizeof(float) + sizeof(uint8_t));
    for (int number = 0; number < clip->frames; number++) {
        int place = (clip->first + number) % clip->length;
        float *sums = stitcher->sums + (size_t)place * pixels;
        if (number >= carried) {
            memset(sums, 0, pixels * sizeof(float));
            stitcher->counts[place] = 0;
        }
        add_plane(clip, logits + (size_t)(clip->length - clip->frames + number) * padded, sums);
        stitcher->counts[place]++;
    }
}

/* By the nearest pixel. */
static void enlarge(const Clip *clip, const float *sums, float factor, float *out)
{
    int *columns = memory_new((size_t)clip->size[1], sizeof *columns);
    for (int x = 0; x < clip->size[1]; x++)
        columns[x] = clip_nearest(x, clip->size[1], clip->scaled[1]);
    for (int y = 0; y < clip->size[0]; y++, out += clip->size[1]) {
        const float *line =
            sums + (size_t)clip_nearest(y, clip->size[0], clip->scaled[0]) * (size_t)clip->scaled[1];
        for (int x = 0; x < clip->size[1]; x++)
            out[x] = factor * line[columns[x]];
    }
    free(columns);
}

Stitched stitcher_frame(const Stitcher *stitcher, const Clip *clip, int number)
{
    size_t pixels = clip_pixels(clip);
    int place = (clip->first + number) % clip->length;
    float *probabilities = stitcher->enlarged;
    uint8_t *mask = (uint8_t *)(probabilities + pixels);
    enlarge(clip, stitcher->sums + (size_t)place * scaled_pixels(clip), 1 / (float)stitcher->counts[place],
            probabilities);
    for (size_t i = 0; i < pixels; i++)
        mask[i] = probabilities[i] > 0.5F ? MASK_OBJECT : MASK_BACKGROUND;
    const ClipFrame *file = (const ClipFrame *)clip_part(clip, CLIP_FRAMES) + number;
    const uint8_t *truth = (const uint8_t *)clip_part(clip, CLIP_TRUTH) + (size_t)number * pixels;
    return (Stitched){clip, number, file, probabilities, mask, file->has_truth ? truth : NULL};
}

void stitcher_free(Stitcher *stitcher)
{
    free(stitcher->sums);
    free(stitcher->enlarged);
    *stitcher = (Stitcher){0};
}
