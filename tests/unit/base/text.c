/* UTF-8, and wording for people. */
#include "tests/support/expect.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

static void only_valid_utf8_decodes(void **state)
{
    (void)state;
    static const char *const invalid[] = {"\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80",
                                          "\xe2\x82", "\x80",         "\xff"};
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        assert_false(text_is_utf8(invalid[i], strlen(invalid[i])));
    assert_true(text_is_utf8("\xf4\x8f\xbf\xbf", 4));
}

static void characters_of_each_length_are_encoded(void **state)
{
    (void)state;
    static const uint32_t characters[] = {0x7f, 0x80, 0x7ff, 0x800, 0xffff, 0x10000};
    Text text = {0};
    for (size_t i = 0; i < COUNT_OF(characters); i++)
        text_add_character(&text, characters[i]);
    assert_string_equal(text.data, "\x7f\xc2\x80\xdf\xbf\xe0\xa0\x80\xef\xbf\xbf\xf0\x90\x80\x80");
    text_free(&text);
}

static void a_prefix_is_taken_off(void **state)
{
    (void)state;
    assert_string_equal(text_after("val/loss", "val/"), "loss");
    assert_string_equal(text_after("val/", "val/"), "");
    assert_null(text_after("val", "val/"));
}

static void names_cannot_steer_a_terminal(void **state)
{
    (void)state;
    char *name = text_printable("é\x1b[2J\n\xff\xc2\x9b");
    assert_string_equal(name, "é\\x1b[2J\\x0a\\xff\\xc2\\x9b");
    free(name);
    char *lines = text_printable_lines("a\n\tb\r");
    assert_string_equal(lines, "a\n\tb\\x0d");
    free(lines);
}

static void expect_short(ShortText actual, const char *expected)
{
    assert_string_equal(actual.text, expected);
}

static void numbers_read_well(void **state)
{
    (void)state;
    expect_short(text_size(999), "999 B");
    expect_short(text_size(94340000), "94.3 MB");
    expect_short(text_size(999999999), "1.0 GB");
    expect_short(text_duration(59.7), "1 min 00 s");
    expect_short(text_duration(7800), "2 h 10 min");
    expect_short(text_count(-123456), "-123,456");
    expect_short(text_count(INT64_MIN), "-9,223,372,036,854,775,808");
    expect_short(text_rate(0.4498), "0.45");
    expect_short(text_rate(9.99), "10");
    expect_short(text_rate(3697.2), "3697");
    expect_short(text_exact(0.1), "0.1");
    expect_short(text_exact(0.1 + 0.2), "0.30000000000000004");
}

static void slips_find_their_word(void **state)
{
    (void)state;
    static const char *const names[] = {"status", "stop", "restart"};
    assert_int_equal(text_distance("kitten", "sitting"), 3);
    assert_int_equal(text_distance("Stop", "sotp"), 1);
    assert_string_equal(text_nearest("staus", names, COUNT_OF(names)), "status");
    assert_string_equal(text_nearest("sotp", names, COUNT_OF(names)), "stop");
    assert_null(text_nearest("step", names, COUNT_OF(names)));
    assert_null(text_nearest("art", names, COUNT_OF(names)));
    assert_null(text_nearest("banana", names, COUNT_OF(names)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_valid_utf8_decodes),
        cmocka_unit_test(names_cannot_steer_a_terminal),
        cmocka_unit_test(numbers_read_well),
        cmocka_unit_test(slips_find_their_word),
        cmocka_unit_test(characters_of_each_length_are_encoded),
        cmocka_unit_test(a_prefix_is_taken_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
