/* Worked cases for the rules of average precision that the end-to-end tests' evaluators lack. */
#include "tests/support/expect.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tasks/detect/trainer/detect.h"

static const Box NEAR = {{0, 0}, {9, 9}};
static const Box FAR = {{50, 50}, {59, 59}};
static const Box NOWHERE = {{200, 200}, {209, 209}};

/* Of class 0 in one image; class 1 has no object. The boxes are best first. */
static double precision_of(const Object *objects, int32_t object_count, const Box *boxes, int32_t box_count)
{
    Scene *scene = memory_new(1, SCENE_MOST_BYTES);
    scene->count = object_count;
    memcpy(scene->objects, objects, (size_t)object_count * sizeof *objects);
    Finding finding = {scene, .found = {memory_new((size_t)box_count, sizeof(Detection)), box_count}};
    for (int32_t i = 0; i < box_count; i++)
        finding.found.items[i] = (Detection){boxes[i], 0, 1 / (float)(i + 1)};
    double precisions[2];
    precision_by_class(&finding, 1, 0.5, precisions, 2);
    assert_true(isnan(precisions[1]));
    free(finding.found.items);
    free(scene);
    return precisions[0];
}

static void a_second_box_on_an_object_is_wrong(void **state)
{
    (void)state;
    const Object objects[] = {{.box = NEAR}, {.box = FAR}};
    assert_float_equal(precision_of(objects, 2, (Box[]){NEAR, NEAR, FAR}, 3), (1 + 2.0 / 3) / 2, 1e-6);
    assert_float_equal(precision_of(objects, 2, (Box[]){NOWHERE, NEAR, FAR}, 3), 2.0 / 3, 1e-6);
}

static void an_overlap_of_exactly_a_half_counts(void **state)
{
    (void)state;
    assert_true(precision_of(&(Object){.box = NEAR}, 1, &(Box){{0, 0}, {9, 4}}, 1) == 1);
    assert_true(precision_of(&(Object){.box = NEAR}, 1, &(Box){{0, 0}, {9, 3.9F}}, 1) == 0);
}

static void a_difficult_object_is_neither_missed_nor_found(void **state)
{
    (void)state;
    const Object objects[] = {{NEAR, 0, OBJECT_DIFFICULT}, {.box = FAR}};
    assert_true(precision_of(objects, 2, &FAR, 1) == 1);
    assert_true(precision_of(objects, 2, (Box[]){NEAR, NEAR, FAR}, 3) == 1);
    assert_true(precision_of(objects, 2, &NEAR, 1) == 0);
    assert_true(isnan(precision_of(objects, 1, &NEAR, 1)));
}

static void a_crowd_excuses_the_boxes_of_its_class_within_it(void **state)
{
    (void)state;
    Object objects[] = {{{{0, 0}, {99, 99}}, 0, OBJECT_CROWD}, {.box = FAR}};
    assert_true(precision_of(objects, 2, (Box[]){NEAR, NEAR, FAR}, 3) == 1);
    assert_true(precision_of(objects, 2, (Box[]){NOWHERE, FAR}, 2) == 0.5);
    objects[0].class_number = 1;
    assert_true(precision_of(objects, 2, (Box[]){NEAR, FAR}, 2) == 0.5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_box_on_an_object_is_wrong),
        cmocka_unit_test(an_overlap_of_exactly_a_half_counts),
        cmocka_unit_test(a_difficult_object_is_neither_missed_nor_found),
        cmocka_unit_test(a_crowd_excuses_the_boxes_of_its_class_within_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
