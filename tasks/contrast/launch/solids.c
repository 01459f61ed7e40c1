/* A generated data set of point clouds: the surfaces of solids, a few metres across. */
#include "tasks/contrast/launch/solids.h"

#include <math.h>

#include "base/memory.h"
#include "base/npy.h"
#include "base/random.h"
#include "tasks/contrast/cloud/cloud.h"

enum { SOLID_POINTS = 256, TRAINING_SOLIDS = 64, VALIDATION_SOLIDS = 16 };

typedef enum { SOLID_BALL, SOLID_BOX, SOLID_CONE, SOLID_RING, SOLID_COUNT } Solid;

static void draw_on_surface(Solid solid, Random *random, double at[CLOUD_AXES])
{
    double angle = random_uniform(random, 0, 2 * M_PI);
    double height = random_uniform(random, -1, 1);
    const double radii[SOLID_COUNT] = {
        [SOLID_BALL] = sqrt(1 - height * height),
        [SOLID_BOX] = 1 / fmax(fabs(cos(angle)), fabs(sin(angle))),
        [SOLID_CONE] = (1 - height) / 2,
        [SOLID_RING] = 1 + cos(M_PI * height) / 5,
    };
    at[0] = radii[solid] * cos(angle);
    at[1] = radii[solid] * sin(angle);
    at[2] = solid == SOLID_RING ? sin(M_PI * height) / 5 : height;
}

/* Takes over `path`. */
static Status save_solid(Solid solid, Random *random, char *path)
{
    struct {
        char header[NPY_HEADER_BYTES];
        float points[SOLID_POINTS][CLOUD_AXES];
    } file;
    npy_header(SOLID_POINTS, CLOUD_AXES, file.header);
    double reach[CLOUD_AXES];
    for (int axis = 0; axis < CLOUD_AXES; axis++)
        reach[axis] = random_uniform(random, 1, 4);
    for (int i = 0; i < SOLID_POINTS; i++) {
        double at[CLOUD_AXES];
        draw_on_surface(solid, random, at);
        for (int axis = 0; axis < CLOUD_AXES; axis++)
            file.points[i][axis] = (float)(at[axis] * reach[axis]);
    }
    return save_bytes(&file, sizeof file, path);
}

static Status save_split(const char *folder, const char *split, int count, Random *random)
{
    static const char *const names[SOLID_COUNT] = {"ball", "box", "cone", "ring"};
    for (Solid solid = 0; solid < SOLID_COUNT; solid++)
        for (int i = 0; i < count; i++)
            TRY(save_solid(solid, random,
                           string_format("%s/%s/%s/%03d.npy", folder, split, names[solid], i)));
    return STATUS_OK;
}

Status solids_in_folders(const char *folder)
{
    Random random = {0};
    TRY(save_split(folder, "train", TRAINING_SOLIDS, &random));
    return save_split(folder, "val", VALIDATION_SOLIDS, &random);
}
