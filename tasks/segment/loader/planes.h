/* A clip's planes in a batch, and what augmentation does to all of them alike. */
#ifndef TASKS_SEGMENT_LOADER_PLANES_H
#define TASKS_SEGMENT_LOADER_PLANES_H

#include "loader/sampler.h"
#include "tasks/segment/loader/framing.h"
#include "tasks/segment/loader/videos.h"

/* Each part has its own draws, so that turning one on leaves the others as they were. */
typedef enum {
    CLIP_DRAWS_FRAMES,
    CLIP_DRAWS_CROP,
    CLIP_DRAWS_MOTION,
    CLIP_DRAWS_COLOUR,
    CLIP_DRAWS_CHANNELS,
} ClipDraws;

Random clip_draws(const Settings *settings, const Draw *draw, ClipDraws kind);

/* For each track that is not NULL, `length` planes that hold the framing's crop and its padding. */
typedef struct {
    int length;
    Framing framing;
    uint8_t *tracks[VIDEO_TRACKS];
} ClipPlanes;

/* Without its padding. A mask has one byte a pixel. */
Image clip_plane(const ClipPlanes *planes, Track track, int place);

/* Makes everything black, and background. */
void clip_clear(const ClipPlanes *planes);

/* Takes one frame out of the loss. */
void clip_ignore(const ClipPlanes *planes, int place);

/* Copies one frame to all places before it. */
void clip_repeat(const ClipPlanes *planes, int place);

/* Makes a clip of a still: each frame becomes the first, moved by one more random affine than the last. */
void clip_animate(const ClipPlanes *planes, const Settings *settings, const Draw *draw);

void clip_recolour(const ClipPlanes *planes, const Settings *settings, const Draw *draw);

#endif
