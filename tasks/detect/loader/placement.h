/* The input of a detector: the whole image fitted to the network's, and in training zoomed, moved, cropped
 * and flipped, or given a quarter of a mosaic, with its boxes. */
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

enum { MOSAIC_QUARTERS = 4 };

ShrinkLimit placement_shrink_limit;

/* Stretched over the whole output. */
Placement placement_plain(void);

/* By data.fit. */
Placement placement_fit(const Settings *settings, Extent image, Extent out);

/* Goes on from the fit. `key` is the row's for RANDOM_AUGMENT. */
Placement placement_draw(const Settings *settings, uint64_t key, Placement fit);

/* One of the four parts of a mosaic, which meet near the middle of the output. */
Rect placement_quarter(uint64_t key, int quarter, Extent out);

/* The same as placement_draw for an output that is that part. The image reaches the place where they meet. */
Placement placement_draw_quarter(const Settings *settings, uint64_t key, int quarter, Placement fit,
                                 Extent out);

/* `image` is whole. What it does not cover stays as it is. */
Status placement_paint(Placement placement, Image image, Image out, Scratch *scratch);

/* Takes the scene to a frame of that extent. Boxes are clipped to what is seen of the image, and dropped if
 * that leaves no more than the part `least_visible` of them. */
void placement_move(Placement placement, Scene *scene, Extent out, double least_visible);

#endif
