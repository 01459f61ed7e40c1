/* Sampling by buckets against measuring every point from every centre, on seeded clouds of awkward kinds. */
#include "tests/support/expect.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "tasks/contrast/loader/farthest.h"

enum { MOST_POINTS = 3000, CENTRES = 200, MOST_MEMBERS = 40, ROUNDS = 12 };

typedef float Coordinate(Random *random, int point, int axis);

static float scattered(Random *random, int point, int axis)
{
    (void)point, (void)axis;
    return (float)random_uniform(random, -2, 2);
}

/* Full of equal distances and repeated points, and with fewer places than there are centres. */
static float on_a_grid(Random *random, int point, int axis)
{
    (void)point, (void)axis;
    return (float)random_below(random, 5) / 4;
}

static float on_walls(Random *random, int point, int axis)
{
    return point % CLOUD_AXES == axis ? 0 : scattered(random, point, axis);
}

static float in_one_place(Random *random, int point, int axis)
{
    (void)random, (void)point;
    return (float)axis;
}

/* Surveyed coordinates, in which neighbours differ by a few roundings. */
static float far_away(Random *random, int point, int axis)
{
    return 3e6F + scattered(random, point, axis);
}

/* Some distances overflow. */
static float with_outliers(Random *random, int point, int axis)
{
    return scattered(random, point, axis) * (point % 500 == 7 ? 1e38F : 1);
}

static void compare(const Places *points, float radius)
{
    static float to_nearest[MOST_POINTS];
    for (int i = 0; i < points->count; i++)
        to_nearest[i] = INFINITY;
    void *room = memory_new(farthest_room_bytes(points->count), 1);
    Farthest *sampling = farthest_begin(points, room);
    for (int turn = 0, chosen = 0; turn < CENTRES; turn++) {
        float centre[CLOUD_AXES] = {points->at[0][chosen], points->at[1][chosen], points->at[2][chosen]};
        Members members;
        chosen = farthest_add(sampling, centre, radius, MOST_MEMBERS, &members);
        int farthest = 0;
        int found = 0;
        for (int i = 0; i < points->count; i++) {
            float square = 0;
            for (int axis = 0; axis < CLOUD_AXES; axis++)
                square += (points->at[axis][i] - centre[axis]) * (points->at[axis][i] - centre[axis]);
            to_nearest[i] = fminf(to_nearest[i], square);
            farthest = to_nearest[i] > to_nearest[farthest] ? i : farthest;
            if (square < radius * radius && found < MOST_MEMBERS)
                assert_int_equal(members.points[found++], i);
        }
        assert_int_equal(members.count, found);
        assert_int_equal(chosen, farthest);
    }
    free(room);
}

static void it_is_exact(void **state)
{
    static float coordinates[CLOUD_AXES][MOST_POINTS];
    static const int edges[] = {1, 2, 63, 64, 65, 128, MOST_POINTS};
    Coordinate *draw = *(Coordinate **)*state;
    Random random = {.key = 1};
    for (size_t round = 0; round < ROUNDS; round++) {
        int count = round < COUNT_OF(edges) ? edges[round] : 1 + (int)random_below(&random, MOST_POINTS);
        for (int i = 0; i < count * CLOUD_AXES; i++)
            coordinates[i % CLOUD_AXES][i / CLOUD_AXES] = draw(&random, i / CLOUD_AXES, i % CLOUD_AXES);
        compare(&(Places){{coordinates[0], coordinates[1], coordinates[2]}, count},
                (float)(1 + round % 4) / 4);
    }
}

/* clang-format off */
#define CLOUDS(kind) {"it_is_exact " #kind, it_is_exact, .initial_state = &(Coordinate *){kind}}
/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {CLOUDS(scattered),    CLOUDS(on_a_grid), CLOUDS(on_walls),
                                       CLOUDS(in_one_place), CLOUDS(far_away),  CLOUDS(with_outliers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
