/* The resize's instruction sets against each other. The tests in Python compare it with Pillow. */
#include "tests/support/expect.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "loader/image/resize.h"

static ResizeAxis random_axis(Random *random)
{
    int count = 1 + (int)random_below(random, 40);
    int side = 1 + (int)random_below(random, random_below(random, 4) == 0 ? 400 : 50);
    double origin = random_uniform(random, 0, side / 2.0);
    ResizeAxis axis = {count, origin, random_uniform(random, 0.2, 1) * (side - origin) / count, .high = side};
    axis.flip = random_below(random, 2);
    axis.filter = random_below(random, 2) ? RESIZE_BICUBIC : RESIZE_BILINEAR;
    return axis;
}

/* Images take exactly their own bytes, so that a sanitizer sees any access beyond them. */
static Image new_image(int width, int height)
{
    Extent extent = {width, height};
    return image_dense(memory_new(image_bytes(extent), 1), extent);
}

static void all_instruction_sets_give_the_same_bytes(void **state)
{
    (void)state;
    Random random = {1, 0};
    Scratch scratch = {0};
    for (int trial = 0; trial < 500; trial++) {
        ResizePlan plan = {random_axis(&random), random_axis(&random)};
        Rect rect = resize_rect(&plan);
        assert_in_range(rect.x + rect.width, 1, plan.x.high);
        assert_in_range(rect.y + rect.height, 1, plan.y.high);
        Image source = new_image(rect.width, rect.height);
        for (size_t i = 0; i < source.stride * (size_t)source.height; i++)
            source.pixels[i] = (uint8_t)random_next(&random);
        Image fast = new_image(plan.x.count, plan.y.count);
        Image portable = new_image(plan.x.count, plan.y.count);
        EXPECT_OK(resize_image(&plan, source, fast, &scratch));
        EXPECT_OK(resize_image_portable(&plan, source, portable, &scratch));
        assert_memory_equal(fast.pixels, portable.pixels, fast.stride * (size_t)fast.height);
        free(source.pixels);
        free(fast.pixels);
        free(portable.pixels);
    }
    free(scratch.memory);
}

static void white_stays_white_at_any_scale(void **state)
{
    (void)state;
    Scratch scratch = {0};
    for (int side = 1; side < 100000; side = side * 3 + 1) {
        Image source = new_image(side, 1);
        memset(source.pixels, UINT8_MAX, source.stride);
        ResizePlan plan = {{.count = 3, .step = side / 3.0, .high = side},
                           {.count = 1, .step = 1, .high = 1}};
        uint8_t out[3 * IMAGE_CHANNELS] = {0};
        EXPECT_OK(resize_image(&plan, source, image_dense(out, (Extent){3, 1}), &scratch));
        for (size_t i = 0; i < sizeof out; i++)
            assert_int_equal(out[i], UINT8_MAX);
        free(source.pixels);
    }
    free(scratch.memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_instruction_sets_give_the_same_bytes),
        cmocka_unit_test(white_stays_white_at_any_scale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
