/* Augments a cloud: chooses among its points by their numbers, then moves the chosen ones. */
#include "tasks/contrast/loader/view.h"

#include <string.h>
#include <sys/param.h>

enum { CUBOID_TRIES = 100, MOST_SHIFT = 100, SKETCH_BACKGROUND = 16 };

/* A cuboid must have two sides whose fractions are at least this alike. */
static const double CUBOID_ASPECT = 0.75;

typedef struct {
    const Cloud *cloud;
    Random random;
    int32_t *chosen;
    int count;
} Choice;

typedef struct {
    float centre[CLOUD_AXES];
    float reach[CLOUD_AXES];
} Cuboid;

size_t view_room_bytes(const Settings *settings, const Cloud *cloud)
{
    size_t points = (size_t)settings->tasks.contrast.data.points;
    return points * sizeof(Point) + MAX(points, (size_t)cloud->count) * sizeof(int32_t);
}

static Choice choose_all(const Settings *settings, const Cloud *cloud, uint64_t key, void *room)
{
    Choice choice = {
        cloud, {.key = key}, (int32_t *)((Point *)room + settings->tasks.contrast.data.points), cloud->count};
    for (int i = 0; i < cloud->count; i++)
        choice.chosen[i] = i;
    return choice;
}

static const float *place_of(const Choice *choice, int i)
{
    return choice->cloud->points[choice->chosen[i]].at;
}

static int draw_below(Choice *choice, int bound)
{
    return (int)random_below(&choice->random, (uint64_t)bound);
}

/* ---- Cuboids ---- */

/* With the given fractions of the chosen points' extent. */
static Cuboid cuboid_of(const Choice *choice, const double fractions[CLOUD_AXES])
{
    Cuboid cuboid = {0};
    for (int axis = 0; axis < CLOUD_AXES; axis++) {
        float low = place_of(choice, 0)[axis];
        float high = low;
        for (int i = 1; i < choice->count; i++) {
            low = MIN(low, place_of(choice, i)[axis]);
            high = MAX(high, place_of(choice, i)[axis]);
        }
        cuboid.reach[axis] = (float)fractions[axis] * (high - low) / 2;
    }
    return cuboid;
}

static bool cuboid_holds(const Cuboid *cuboid, const float *at)
{
    bool holds = true;
    for (int axis = 0; axis < CLOUD_AXES; axis++)
        holds &= fabsf(at[axis] - cuboid->centre[axis]) <= cuboid->reach[axis];
    return holds;
}

/* Centres the cuboid on a random point and keeps one side of it, if more than `least` points are there. */
static bool try_keeping(Choice *choice, Cuboid cuboid, bool inside, int64_t least)
{
    memcpy(cuboid.centre, place_of(choice, draw_below(choice, choice->count)), sizeof cuboid.centre);
    int count = 0;
    for (int i = 0; i < choice->count; i++)
        count += cuboid_holds(&cuboid, place_of(choice, i)) == inside;
    if (count <= least)
        return false;
    for (int i = 0, kept = 0; kept < count; i++) {
        choice->chosen[kept] = choice->chosen[i];
        kept += cuboid_holds(&cuboid, place_of(choice, i)) == inside;
    }
    choice->count = count;
    return true;
}

static bool has_like_sides(const double fractions[CLOUD_AXES])
{
    for (int axis = 0; axis < CLOUD_AXES; axis++) {
        double next = fractions[(axis + 1) % CLOUD_AXES];
        if (MIN(fractions[axis], next) >= CUBOID_ASPECT * MAX(fractions[axis], next))
            return true;
    }
    return false;
}

static void crop(Choice *choice, const ContrastAugment *augment)
{
    if (augment->cuboid >= 1 || choice->count <= augment->cuboid_points)
        return;
    double fractions[CLOUD_AXES];
    do {
        for (int axis = 0; axis < CLOUD_AXES; axis++)
            fractions[axis] = random_uniform(&choice->random, augment->cuboid, 1);
    } while (!has_like_sides(fractions));
    Cuboid cuboid = cuboid_of(choice, fractions);
    for (int tries = 0; tries < CUBOID_TRIES; tries++)
        if (try_keeping(choice, cuboid, true, augment->cuboid_points))
            return;
}

/* ---- Resampling and moving ---- */

/* In random order, and with repeats only once every point has been taken. */
static void resample(Choice *choice, int wanted)
{
    for (int i = 0; i < wanted; i++) {
        if (i < choice->count) {
            int other = i + draw_below(choice, choice->count - i);
            int32_t taken = choice->chosen[other];
            choice->chosen[other] = choice->chosen[i];
            choice->chosen[i] = taken;
        } else {
            choice->chosen[i] = choice->chosen[draw_below(choice, choice->count)];
        }
    }
    choice->count = wanted;
}

typedef struct {
    float rows[CLOUD_AXES][CLOUD_AXES];
} Matrix;

static Matrix scaling(double factor)
{
    return (Matrix){{{(float)factor, 0, 0}, {0, (float)factor, 0}, {0, 0, (float)factor}}};
}

static void turn(Matrix *matrix, int axis, double angle)
{
    float *first = matrix->rows[(axis + 1) % CLOUD_AXES];
    float *second = matrix->rows[(axis + 2) % CLOUD_AXES];
    for (int i = 0; i < CLOUD_AXES; i++) {
        double turned = cos(angle) * first[i] - sin(angle) * second[i];
        second[i] = (float)(sin(angle) * first[i] + cos(angle) * second[i]);
        first[i] = (float)turned;
    }
}

static Matrix draw_motion(const Settings *settings, Random *random)
{
    const AugmentSettings *augment = &settings->augment;
    const ContrastSettings *own = &settings->tasks.contrast;
    Matrix motion = scaling(random_uniform(random, augment->scale[0], augment->scale[1]) / own->data.unit);
    for (int axis = 0; axis < CLOUD_AXES - 1; axis++)
        if (random_uniform(random, 0, 1) < augment->flip)
            motion.rows[axis][axis] *= -1;
    double chance = random_uniform(random, 0, 1);
    int axis = 0;
    for (; axis < CLOUD_AXES && chance >= own->augment.rotation_axes[axis]; axis++)
        chance -= own->augment.rotation_axes[axis];
    if (axis < CLOUD_AXES)
        turn(&motion, axis, random_uniform(random, -M_PI, M_PI));
    return motion;
}

static void move(const Matrix *motion, const float *from, float *to)
{
    for (int axis = 0; axis < CLOUD_AXES; axis++)
        to[axis] = motion->rows[axis][0] * from[0] + motion->rows[axis][1] * from[1] +
                   motion->rows[axis][2] * from[2];
}

static CloudView view_of(const Choice *choice, Matrix motion, void *room)
{
    CloudView view = {.points = room, .count = choice->count, .coloured = choice->cloud->coloured};
    for (int i = 0; i < view.count; i++) {
        view.points[i] = choice->cloud->points[choice->chosen[i]];
        move(&motion, place_of(choice, i), view.points[i].at);
    }
    return view;
}

CloudView view_plain(const Settings *settings, const Cloud *cloud, void *room)
{
    Choice choice = choose_all(settings, cloud, 0, room);
    if (cloud->count > settings->tasks.contrast.data.points)
        resample(&choice, (int)settings->tasks.contrast.data.points);
    for (; choice.count < settings->tasks.contrast.data.points; choice.count++)
        choice.chosen[choice.count] = choice.count % cloud->count;
    return view_of(&choice, scaling(1 / settings->tasks.contrast.data.unit), room);
}

CloudView view_augmented(const Settings *settings, const Cloud *cloud, uint64_t key, void *room)
{
    const ContrastAugment *augment = &settings->tasks.contrast.augment;
    if (!settings->augment.enabled)
        return view_plain(settings, cloud, room);
    int points = (int)settings->tasks.contrast.data.points;
    Choice choice = choose_all(settings, cloud, key, room);
    crop(&choice, augment);
    if (augment->hole > 0)
        try_keeping(&choice, cuboid_of(&choice, (double[]){augment->hole, augment->hole, augment->hole}),
                    false, 0);
    if (augment->thinning.count > 0) {
        double part = augment->thinning.items[draw_below(&choice, augment->thinning.count)];
        resample(&choice, MIN(choice.count, (int)ceil(part * points)));
    }
    resample(&choice, points);
    CloudView view = view_of(&choice, draw_motion(settings, &choice.random), room);
    for (int axis = 0; axis < CLOUD_AXES; axis++)
        view.shift[axis] = draw_below(&choice, MOST_SHIFT);
    return view;
}

/* ---- Sketches ---- */

void view_sketch(const CloudView *view, Image image)
{
    static const float lowest[IMAGE_CHANNELS] = {0.2F, 0.5F, 1};
    static const float highest[IMAGE_CHANNELS] = {1, 0.9F, 0.2F};
    /* Rows: to the right, down, and the height. */
    static const Matrix camera = {{{1, 0, 0}, {0, -0.5F, -0.866F}, {0, 0, 1}}};
    float reach = 1e-20F;
    float height = reach;
    float seen[CLOUD_AXES];
    for (int i = 0; i < view->count; i++) {
        move(&camera, view->points[i].at, seen);
        reach = MAX(reach, MAX(fabsf(seen[0]), fabsf(seen[1])));
        height = MAX(height, fabsf(seen[2]));
    }
    image_fill(image, SKETCH_BACKGROUND);
    for (int i = 0; i < view->count; i++) {
        move(&camera, view->points[i].at, seen);
        uint8_t *pixel = image_at(image, (int)((1 + seen[0] / reach) / 2 * (float)(image.width - 1)),
                                  (int)((1 + seen[1] / reach) / 2 * (float)(image.height - 1)));
        for (int c = 0; c < IMAGE_CHANNELS; c++) {
            float shade = lowest[c] + (highest[c] - lowest[c]) * (1 + seen[2] / height) / 2;
            pixel[c] = (uint8_t)(UINT8_MAX * (view->coloured ? view->points[i].colour[c] : shade));
        }
    }
}
