/* The input of a detector: the whole image stretched over the network's, and in training zoomed, moved,
 * cropped and flipped, with its boxes. */
#ifndef TASKS_DETECT_LOADER_PLACEMENT_H
#define TASKS_DETECT_LOADER_PLACEMENT_H

#include "loader/row.h"
#include "tasks/detect/boxes.h"

/* Along each axis, x first, a fraction f of the image lands at the fraction offset + scale * f of the output,
 * which is then flipped or not. */
typedef struct {
    double scale[2];
    double offset[2];
    bool flip[2];
} Placement;

ShrinkLimit placement_shrink_limit;

Placement placement_plain(void);

/* `key` is the row's for RANDOM_AUGMENT. */
Placement placement_draw(const Settings *settings, uint64_t key);

/* `image` is whole. What it does not cover is black. */
Status placement_paint(Placement placement, Image image, Image out, Scratch *scratch);

/* Takes the scene to a frame of that extent. Boxes are clipped to what is seen of the image, and dropped if
 * that leaves nothing. */
void placement_move(Placement placement, Scene *scene, Extent out);

#endif
