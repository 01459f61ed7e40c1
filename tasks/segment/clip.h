/* A validation clip on its way from the loader to the trainer: one block of bytes, since each video has its
 * own size. A video's clips arrive in order at one rank. Each overlaps the next, and closes the frames that
 * the next does not hold. */
#ifndef TASKS_SEGMENT_CLIP_H
#define TASKS_SEGMENT_CLIP_H

#include "base/memory.h"
#include "base/settings.h"

enum {
    CLIP_SIDE_UNIT = 32, /* the network's stride: its input is padded to a multiple, evenly on both sides */
};

typedef struct {
    char path[PATH_MAX];
    int32_t name; /* where in the path the part that is relative to the data begins */
    bool has_truth;
} ClipFrame;

/* The head of the block. The parts follow it. */
typedef struct {
    int32_t video; /* counted within the split */
    int32_t video_frames;
    int32_t first;  /* frame of the video */
    int32_t frames; /* 0 if the clip is left out. If less than `length`, copies of the first go before them */
    int32_t closed; /* of those frames, from the first on */
    int32_t length;
    int32_t size[2];   /* height and width of the video */
    int32_t scaled[2]; /* and as the network sees it, before padding */
} Clip;

typedef enum {
    CLIP_FRAMES,   /* ClipFrame [length], for the closed frames */
    CLIP_IMAGE,    /* u8 [length, padded height, padded width, 3] */
    CLIP_GUIDANCE, /* u8 [length, padded height, padded width], 0 or 255 */
    CLIP_TRUTH,    /* MaskValue [length, height, width], for the closed frames that have one */
    CLIP_END,
} ClipPart;

static inline int clip_padded(int64_t side)
{
    return (int)round_up((size_t)side, CLIP_SIDE_UNIT);
}

static inline int clip_margin(int64_t side)
{
    return (clip_padded(side) - (int)side) / 2;
}

static inline size_t clip_pixels(const Clip *clip)
{
    return (size_t)clip->size[0] * (size_t)clip->size[1];
}

static inline size_t clip_padded_pixels(const Clip *clip)
{
    return (size_t)clip_padded(clip->scaled[0]) * (size_t)clip_padded(clip->scaled[1]);
}

static inline size_t clip_offset(const Clip *clip, ClipPart part)
{
    size_t padded = clip_padded_pixels(clip);
    const size_t frame_bytes[] = {sizeof(ClipFrame), 3 * padded, padded, clip_pixels(clip)};
    size_t offset = sizeof *clip;
    for (ClipPart earlier = 0; earlier < part; earlier++)
        offset += (size_t)clip->length * frame_bytes[earlier];
    return offset;
}

static inline void *clip_part(const Clip *clip, ClipPart part)
{
    return (char *)clip + clip_offset(clip, part);
}

/* The one of `to` places whose span holds the centre of a place among `from`. */
static inline int clip_nearest(int64_t place, int64_t from, int64_t to)
{
    return (int)((2 * place + 1) * to / (2 * from));
}

#endif
