/* Draws a scene's objects into a target. */
#include "tasks/detect/loader/centres.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum { DEVIATIONS_PER_RADIUS = 3 };

static const float UNKNOWN = -1;

static float *cell_at(CentreMap map, int x, int y)
{
    return map.cells +
           ((size_t)y * (size_t)map.sides[0] + (size_t)x) * (size_t)(map.classes + CELL_BOX_CHANNELS);
}

/* Where a box lies, in cells. */
typedef struct {
    double centre[2];
    double size[2];
} Spot;

static Spot spot_of(CentreMap map, const Scene *scene, Box box)
{
    Spot spot;
    for (int axis = 0; axis < 2; axis++) {
        double scale = (double)map.sides[axis] / scene->frame[axis];
        spot.centre[axis] = ((double)box.low[axis] + box.high[axis]) / 2 * scale;
        spot.size[axis] = ((double)box.high[axis] - box.low[axis]) * scale;
    }
    return spot;
}

/* A Gaussian that reaches as far as the box's corners. Only its top is 1. */
static void add_heat(CentreMap map, int class_number, const int cell[2], Spot spot)
{
    double radius = hypot(spot.size[0], spot.size[1]) / 2;
    double deviation = radius / DEVIATIONS_PER_RADIUS;
    float falloff = (float)(-1 / (2 * deviation * deviation));
    int reach = (int)radius;
    for (int y = MAX(0, cell[1] - reach); y <= MIN(map.sides[1] - 1, cell[1] + reach); y++) {
        for (int x = MAX(0, cell[0] - reach); x <= MIN(map.sides[0] - 1, cell[0] + reach); x++) {
            int squared = (x - cell[0]) * (x - cell[0]) + (y - cell[1]) * (y - cell[1]);
            float heat = squared == 0 ? 1 : expf(falloff * (float)squared);
            float *known = cell_at(map, x, y) + class_number;
            *known = MAX(*known, heat);
        }
    }
}

/* Whether the cell held no centre before. */
static bool add_centre(CentreMap map, int class_number, Spot spot)
{
    int cell[2];
    for (int axis = 0; axis < 2; axis++)
        cell[axis] = MIN((int)spot.centre[axis], map.sides[axis] - 1);
    add_heat(map, class_number, cell, spot);
    float *box = cell_at(map, cell[0], cell[1]) + map.classes;
    bool first = box[CELL_WIDTH] == UNKNOWN;
    for (int axis = 0; axis < 2; axis++) {
        double offset = spot.centre[axis] - cell[axis];
        box[CELL_OFFSET_X + axis] = (float)(map.normalized ? offset / BOXES_STRIDE : offset);
        box[CELL_WIDTH + axis] =
            (float)(map.normalized ? spot.size[axis] / map.sides[axis] : spot.size[axis]);
    }
    return first;
}

/* Any cell of a crowd may be a centre, unless a labelled object's heat says otherwise. */
static void add_crowd(CentreMap map, int class_number, Spot spot)
{
    int first[2];
    int end[2];
    for (int axis = 0; axis < 2; axis++) {
        first[axis] = MAX(0, (int)(spot.centre[axis] - spot.size[axis] / 2));
        end[axis] = MIN(map.sides[axis], (int)ceil(spot.centre[axis] + spot.size[axis] / 2));
    }
    for (int y = first[1]; y < end[1]; y++)
        for (int x = first[0]; x < end[0]; x++)
            if (cell_at(map, x, y)[class_number] == 0)
                cell_at(map, x, y)[class_number] = UNKNOWN;
}

int centres_render(CentreMap map, const Scene *scene)
{
    const float *end = cell_at(map, 0, map.sides[1]);
    memset(map.cells, 0, (size_t)(end - map.cells) * sizeof(float));
    for (float *cell = map.cells; cell < end; cell += map.classes + CELL_BOX_CHANNELS)
        for (int channel = 0; channel < CELL_BOX_CHANNELS; channel++)
            cell[map.classes + channel] = UNKNOWN;
    int centres = 0;
    /* Heat is a maximum, so it overrides a crowd whichever comes first. */
    for (const Object *object = scene->objects; object < scene->objects + scene->count; object++) {
        Spot spot = spot_of(map, scene, object->box);
        if (object->kind == OBJECT_CROWD)
            add_crowd(map, object->class_number, spot);
        else
            centres += add_centre(map, object->class_number, spot);
    }
    return centres;
}
