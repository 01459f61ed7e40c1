/* How a video's frames and masks are scaled, cropped and flipped to become the network's input. */
#ifndef TASKS_SEGMENT_LOADER_FRAMING_H
#define TASKS_SEGMENT_LOADER_FRAMING_H

#include "base/random.h"
#include "tasks/segment/loader/masks.h"

typedef struct {
    Extent full; /* of every frame */
    Extent scaled;
    Rect crop; /* of the scaled frame */
    bool flip_x;
    bool flip_y;
} Framing;

/* Opens a frame on the fetcher. */
Status framing_open(Fetcher *fetcher, int64_t file, ImageSize *size);

/* All of the frame, its short side scaled to that of data.size. */
Status framing_whole(const Settings *settings, Extent full, Framing *framing);

/* Narrows that to data.size, stretching a side that is too short. Given `random`, the crop is flipped, and
 * placed anywhere that holds as much as it can of the mask's objects; otherwise it is central. */
void framing_crop(const Settings *settings, const Mask *mask, Random *random, Framing *framing);

/* Draws the crop of a frame's file, and tells the frame's size. */
Status framing_draw_image(Fetcher *fetcher, const Framing *framing, int64_t file, Image out, ImageSize *size);

/* The same from a mask, by the nearest pixel. */
void framing_draw_mask(const Framing *framing, const Mask *mask, Image out);

#endif
