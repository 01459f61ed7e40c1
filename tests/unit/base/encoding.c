/* Text files in each encoding, read whole and as streams. */
#include "tests/support/scratch.h"

#include <stdlib.h>

#include "base/encoding.h"
#include "base/memory.h"
#include "base/text.h"

typedef struct {
    const char *data;
    size_t bytes;
} Bytes;

#define BYTES(literal) ((Bytes){literal, sizeof(literal) - 1})

static Status gather(void *context, char *piece, size_t bytes, bool is_last)
{
    assert_true(text_is_utf8(piece, bytes));
    text_add(context, "%s%s", piece, is_last ? "<end>" : "");
    return STATUS_OK;
}

/* The file must come to the same text both ways, and that must be `padding` bytes and then `expected`. */
static void expect_reading(Bytes saved, size_t padding, const char *expected)
{
    scratch_write_bytes("saved", saved.data, saved.bytes);
    char *whole = NULL;
    size_t bytes = 0;
    EXPECT_OK(encoding_read("saved", saved.bytes, &whole, &bytes));
    assert_int_equal(bytes, padding + strlen(expected));
    assert_string_equal(whole + padding, expected);

    Text streamed = {0};
    EXPECT_OK(encoding_stream("saved", gather, &streamed));
    assert_non_null(text_after(streamed.data, whole));
    assert_string_equal(streamed.data + bytes, "<end>");
    text_free(&streamed);
    free(whole);
}

static void saved_text_becomes_utf8(void **state)
{
    (void)state;
    expect_reading(BYTES(""), 0, "");
    expect_reading(BYTES("\xff\xfe"), 0, "");
    expect_reading(BYTES("\xef\xbb\xbfx\xc3\xa9"), 0, "xé");
    expect_reading(BYTES("\xff\xfex\0\xe9\0\x3d\xd8\x00\xde"), 0, "xé😀");
    expect_reading(BYTES("\xfe\xff\0x\0\xe9\xd8\x3d"), 0, "xé\xef\xbf\xbd");
    expect_reading(BYTES("x\0\xe9\0"), 0, "xé");
    expect_reading(BYTES("x\0\xe9\0\x1a"), 0, "xé");
    expect_reading(BYTES("\0x\0\xe9"), 0, "xé");
    expect_reading(BYTES("\xe9 \x80 \x81 \x9f \xc3\xa9"), 0, "é € \xc2\x81 Ÿ é");
}

/* Puts the end of a stream's first piece at each place in `saved`. */
static void expect_reading_across_pieces(Bytes space, Bytes saved, const char *expected)
{
    for (size_t before = 0; before <= saved.bytes; before += space.bytes) {
        Text file = {0};
        while (file.length < ENCODING_PIECE_BYTES - before)
            text_add_bytes(&file, space.data, space.bytes);
        size_t padding = file.length / space.bytes;
        text_add_bytes(&file, saved.data, saved.bytes);
        expect_reading((Bytes){file.data, file.length}, padding, expected);
        text_free(&file);
    }
}

static void a_character_may_lie_in_two_pieces(void **state)
{
    (void)state;
    expect_reading_across_pieces(BYTES(" "), BYTES("😀\xe9\xef\xbb\xbf\xe2\x82"), "😀é\xef\xbb\xbfâ‚");
    expect_reading_across_pieces(BYTES(" \0"), BYTES("\x3d\xd8\x3d\xd8\x00\xde\x00\xdex\0"),
                                 "\xef\xbf\xbd😀\xef\xbf\xbdx");
}

static void expect_declared(const char *declared, const char *saved, const char *expected)
{
    char *data = string_copy(saved);
    size_t bytes = strlen(data);
    EXPECT_OK(encoding_convert("saved", declared, &data, &bytes));
    assert_string_equal(data, expected);
    assert_int_equal(bytes, strlen(expected));
    free(data);
}

static void a_declaration_counts_only_where_it_fits(void **state)
{
    (void)state;
    expect_declared("windows-1251", "\xe9", "й");
    expect_declared("windows-1251", "é", "é");
    expect_declared("UTF-16", "\xe9x", "éx");
    expect_declared("US-ASCII", "x\xe9", "xé");
    expect_declared("ANSI", "\xe9", "é");
}

static void a_failure_names_the_file(void **state)
{
    (void)state;
    EXPECT_FAILURE(encoding_stream("absent", gather, NULL), STATUS_BAD_INPUT, "absent: No such file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(saved_text_becomes_utf8),
        SCRATCH_TEST(a_character_may_lie_in_two_pieces),
        cmocka_unit_test(a_declaration_counts_only_where_it_fits),
        SCRATCH_TEST(a_failure_names_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
