/* Remote paths, the addresses that they become, and braces. */
#include "tests/support/expect.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "storage/pattern.h"
#include "storage/remote/request.h"

/* Frees it. */
static void expect_text(char *text, const char *expected)
{
    assert_string_equal(text, expected);
    free(text);
}

static void a_remote_path_never_climbs_out_of_its_origin(void **state)
{
    (void)state;
    expect_text(path_absolute("s3://bucket//a/./b/", "/home"), "s3://bucket/a/b");
    expect_text(path_absolute("../../../c", "https://host:8/a"), "https://host:8/c");
    expect_text(path_absolute("/local", "s3://bucket"), "/local");
    expect_text(path_folder("s3://bucket/a"), "s3://bucket");
    expect_text(path_folder("s3://bucket"), "s3://bucket");
    EXPECT_FAILURE(path_check_remote("gs://bucket/a"), STATUS_BAD_INPUT, "AWS_ENDPOINT_URL");
    EXPECT_FAILURE(path_check_remote("s3:///a"), STATUS_BAD_INPUT, "s3://BUCKET/KEY");
}

static void a_bucket_has_the_address_that_amazon_documents(void **state)
{
    (void)state;
    static const struct {
        const char *path;
        char *region;
        char *endpoint;
        char *style;
        const char *address;
    } cases[] = {
        {"s3://b/a b+c", "eu-west-1", NULL, NULL, "https://b.s3.eu-west-1.amazonaws.com/a%20b%2Bc"},
        {"s3://b", "cn-north-1", NULL, NULL, "https://b.s3.cn-north-1.amazonaws.com.cn/"},
        {"s3://b.c/k", "us-east-1", NULL, "auto", "https://s3.us-east-1.amazonaws.com/b.c/k"},
        {"s3://b/k", "auto", "http://store.invalid:9/", NULL, "http://store.invalid:9/b/k"},
        {"s3://b/k", "auto", "https://store.invalid", "virtual", "https://b.store.invalid/k"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        WebAccess access = {.profile = {{[AWS_REGION] = cases[i].region,
                                         [AWS_ENDPOINT] = cases[i].endpoint,
                                         [AWS_ADDRESSING] = cases[i].style}}};
        expect_text(request_bucket_address(&(WebRequest){.path = cases[i].path}, &access), cases[i].address);
    }
}

static void braces_expand_as_in_a_shell(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{08..10}", "08 09 10 "},  {"{8..10}", "8 9 10 "},
        {"{2..0}", "2 1 0 "},       {"{a,}{0..1}", "a0 a1 0 1 "},
        {"{a}{b,c}", "{a}b {a}c "}, {"{0..x}", "{0..x} "},
        {"{{a,b}", "{a {b "},       {"}{", "}{ "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        FolderListing paths = {0};
        EXPECT_OK(pattern_expand_braces(cases[i][0], 4, &paths));
        Text all = {0};
        for (size_t k = 0; k < paths.count; k++)
            text_add(&all, "%s ", paths.names[k]);
        expect_text(text_take(&all), cases[i][1]);
        folder_listing_free(&paths);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_remote_path_never_climbs_out_of_its_origin),
        cmocka_unit_test(a_bucket_has_the_address_that_amazon_documents),
        cmocka_unit_test(braces_expand_as_in_a_shell),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
