/* Boxes as the loader hands them to the trainer, and the channels of the detector's maps. */
#ifndef TASKS_DETECT_BOXES_H
#define TASKS_DETECT_BOXES_H

#include <stdint.h>

#include "base/canvas.h"
#include "base/settings.h"

enum {
    BOXES_MOST = 4096,     /* of an image */
    BOXES_STRIDE = 4,      /* pixels along the side of a cell of an hourglass's map */
    BOXES_VIEW_SIDE = 800, /* the most, of the picture that `launch predict` draws on */
};

/* A cell has a heat for each class, then these. In a target, heat is 1 at a centre, and a negative value is
 * not to be learned: a box away from a centre, or heat within a crowd. */
enum { CELL_OFFSET_X, CELL_OFFSET_Y, CELL_WIDTH, CELL_HEIGHT, CELL_BOX_CHANNELS };

/* The columns of a batch's "census", which are summed over the ranks to scale the loss. */
enum { CENSUS_CENTRES, CENSUS_SAMPLES, CENSUS_COLUMNS };

/* The columns of a batch's "truth": a box, its class, and its role. The rows after the last are zero. */
enum { LISTED_CLASS = 4, LISTED_ROLE, LISTED_COLUMNS };
enum { LISTED_OBJECT = 1, LISTED_CROWD };

/* In pixels from the top left corner; x comes first. */
typedef struct {
    float low[2];
    float high[2];
} Box;

typedef enum {
    OBJECT_PLAIN,
    OBJECT_DIFFICULT, /* trained on, but scored neither as found nor as missed */
    OBJECT_CROWD,     /* a region of many, which is neither trained on nor scored */
} ObjectKind;

typedef struct {
    Box box;
    int32_t class_number;
    int32_t kind;
} Object;

/* The objects within a frame: the network's input in training, and otherwise the upright image. */
typedef struct {
    int32_t frame[2]; /* width, height */
    int32_t count;
    Object objects[];
} Scene;

enum { SCENE_MOST_BYTES = sizeof(Scene) + BOXES_MOST * sizeof(Object) };

/* What COCO's scores want to know besides. It follows a scene as it was labelled, in the index and in a
 * batch's "labelled". */
typedef struct {
    int32_t rank;  /* of the image's id among the others, which settles ties between images */
    float areas[]; /* of each object, as stated; negative: that of its box */
} SceneFacts;

enum { LABELLED_MOST_BYTES = SCENE_MOST_BYTES + sizeof(SceneFacts) + BOXES_MOST * sizeof(float) };

/* A row of a batch's "ids" has what a COCO file calls each class, and then the image, as JSON. Each ends with
 * a NUL, and is empty if no such file names it. */
enum { BOXES_ID_BYTES = 512 }; /* of one, at most */

static inline size_t scene_bytes(const Scene *scene)
{
    return sizeof *scene + (size_t)scene->count * sizeof(Object);
}

static inline SceneFacts *scene_facts(const Scene *scene)
{
    return (SceneFacts *)(scene->objects + scene->count);
}

static inline size_t scene_facts_bytes(const Scene *scene)
{
    return sizeof(SceneFacts) + (size_t)scene->count * sizeof(float);
}

/* What the sides of the network's input are multiples of. */
int64_t boxes_grain(const Settings *settings);

/* The whole pixels that a frame takes of the network's input, by data.fit. Both sizes are width, height. */
Box boxes_window(const Settings *settings, const int32_t frame[2], const int32_t input[2]);

/* The width and height of the picture that a row of a batch's "view" starts with. */
void scene_view_size(const Scene *scene, int size[2]);

/* Outlines a box in its class's colour, on a canvas that shows the scene's frame. `label` may be NULL. */
void scene_draw_box(const Scene *scene, Canvas canvas, Box box, int class_number, const char *label);

#endif
