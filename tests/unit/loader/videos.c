/* Which files the inputs of `launch predict` come to. */
#include "tasks/segment/loader/videos.h"

#include <stdlib.h>

#include "base/path.h"
#include "tests/support/scratch.h"

/* Of the input's first frame; "" for none. */
static void expect_guidance(const char *input, const char *expected)
{
    static const Settings settings = {.tasks.segment.data.guidance = "Hints"};
    Catalog catalog = {.settings = &settings, .split = SPLIT_VAL};
    char *path = path_absolute(input, NULL);
    EXPECT_OK(videos_list_input(&catalog, path));
    Index index = catalog_draft(&catalog);
    assert_string_equal(index_name(&index, index.samples[SPLIT_VAL][0].first_file + TRACK_GUIDANCE),
                        expected);
    free(path);
    catalog_free(&catalog);
}

static void a_jpeg_is_no_guidance_for_a_folder_or_a_single_frame(void **state)
{
    (void)state;
    scratch_write("frames/0.jpg", "");
    scratch_write("Hints/0.jpg", "");
    expect_guidance("frames", "");
    expect_guidance("frames/0.jpg", "");
    scratch_write("Hints/0.png", "");
    expect_guidance("frames", "0.png");
    expect_guidance("frames/0.jpg", "0.png");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_jpeg_is_no_guidance_for_a_folder_or_a_single_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
