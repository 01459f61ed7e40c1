/* Each level's centres, the ball around each, and the way back down to the level below. */
#include "tasks/contrast/loader/groups.h"

#include <sys/param.h>

#include "loader/vectorised.h"
#include "tasks/contrast/batch.h"
#include "tasks/contrast/loader/farthest.h"

static const float LEAST_DISTANCE = 1e-8F; /* for a point that is itself a centre */

static int64_t most_places(const Settings *settings)
{
    int64_t most = settings->tasks.contrast.data.points;
    for (int level = 0; level < POINT_LEVELS; level++)
        most = MAX(most, settings->tasks.contrast.points.centres[level]);
    return most;
}

/* The sampling's own, and then the places of two levels. */
size_t groups_room_bytes(const Settings *settings)
{
    return farthest_room_bytes(most_places(settings)) +
           (size_t)most_places(settings) * 2 * CLOUD_AXES * sizeof(float);
}

static void place_get(const Places *places, int i, float at[CLOUD_AXES])
{
    for (int axis = 0; axis < CLOUD_AXES; axis++)
        at[axis] = places->at[axis][i];
}

typedef struct {
    float centre[CLOUD_AXES];
    float radius;
    int size;
    int64_t first; /* of its entries in the tables */
} Ball;

/* Pads the members with the very first. The centre itself is always among them. */
static void fill_ball(const Places *points, Members members, const Ball *ball, const GroupTables *tables)
{
    float *offsets = tables->offsets + ball->first * CLOUD_AXES;
    for (int axis = 0; axis < CLOUD_AXES; axis++)
        for (int i = 0; i < members.count; i++)
            offsets[i * CLOUD_AXES + axis] =
                (points->at[axis][members.points[i]] - ball->centre[axis]) / ball->radius;
    for (int i = members.count; i < ball->size; i++)
        memcpy(offsets + i * CLOUD_AXES, offsets, CLOUD_AXES * sizeof *offsets);
    for (int i = 0; tables->members && i < ball->size; i++)
        tables->members[ball->first + i] = members.points[i < members.count ? i : 0];
}

/* The nearest centres to `at` in order, with their squared distances. `room` holds one for each centre. */
VECTORISED static void find_nearest(const Places *centres, const float at[CLOUD_AXES], int32_t *restrict room,
                                    int32_t *nearest, float *squares)
{
    int count = centres->count;
    for (int i = 0; i < count; i++) {
        float dx = at[0] - centres->at[0][i];
        float dy = at[1] - centres->at[1][i];
        float dz = at[2] - centres->at[2][i];
        room[i] = (int32_t)float_bits(dx * dx + dy * dy + dz * dz);
    }
    for (int place = 0; place < NEAREST_CENTRES; place++) {
        int32_t none = (int32_t)float_bits(INFINITY);
        int32_t least = none;
        int first = count - 1;
        for (int i = 0; i < count; i++)
            least = MIN(least, room[i]);
        for (int i = 0; i < count; i++)
            first = MIN(first, i | (room[i] != least) * INT32_MAX);
        nearest[place] = least < none ? first : 0;
        squares[place] = float_from_bits((uint32_t)least);
        room[first] = none;
    }
}

/* Tells each point its nearest centres, and their shares in it, which fall with their distances. */
static void link_to_centres(const Places *points, const Places *centres, void *room,
                            const GroupTables *tables)
{
    for (int point = 0; point < points->count; point++) {
        float at[CLOUD_AXES];
        float *shares = tables->shares + point * NEAREST_CENTRES;
        place_get(points, point, at);
        find_nearest(centres, at, room, tables->nearest + point * NEAREST_CENTRES, shares);
        float sum = 0;
        for (int i = 0; i < NEAREST_CENTRES; i++) {
            shares[i] = 1 / (sqrtf(shares[i]) + LEAST_DISTANCE);
            sum += shares[i];
        }
        for (int i = 0; i < NEAREST_CENTRES; i++)
            shares[i] /= sum;
    }
}

/* Samples `centres` from `points`, starting at the first. */
static void sample_level(const Places *points, const Places *centres, Ball ball, void *room,
                         const GroupTables *tables)
{
    Farthest *sampling = farthest_begin(points, room);
    for (int centre = 0, farthest = 0; centre < centres->count; centre++, ball.first += ball.size) {
        place_get(points, farthest, ball.centre);
        for (int axis = 0; axis < CLOUD_AXES; axis++)
            centres->at[axis][centre] = ball.centre[axis];
        Members members;
        farthest = farthest_add(sampling, ball.centre, ball.radius, ball.size, &members);
        fill_ball(points, members, &ball, tables);
    }
}

void groups_build(const Settings *settings, const CloudView *view, void *room,
                  const GroupTables tables[POINT_LEVELS])
{
    int64_t most = most_places(settings);
    float *coordinates = (float *)((char *)room + farthest_room_bytes(most));
    Places places[2] = {{.count = view->count}};
    for (int i = 0; i < 2 * CLOUD_AXES; i++)
        places[i / CLOUD_AXES].at[i % CLOUD_AXES] = coordinates + i * most;
    for (int i = 0; i < view->count; i++)
        for (int axis = 0; axis < CLOUD_AXES; axis++)
            places[0].at[axis][i] = view->points[i].at[axis];

    for (int level = 0; level < POINT_LEVELS; level++) {
        const Places *points = &places[level % 2];
        Places *centres = &places[(level + 1) % 2];
        centres->count = (int)settings->tasks.contrast.points.centres[level];
        Ball ball = {.radius = (float)settings->tasks.contrast.points.radii[level],
                     .size = (int)settings->tasks.contrast.points.neighbours[level]};
        sample_level(points, centres, ball, room, &tables[level]);
        if (level > 0 && tables[level - 1].nearest)
            link_to_centres(points, centres, room, &tables[level - 1]);
    }
}
