/* The characters of UTF-8 text. They are apart from text.c, which the CUDA plug-ins link without utf8proc. */
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"

size_t text_decode(const char *data, size_t bytes, uint32_t *character)
{
    utf8proc_int32_t decoded = 0;
    utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)data, (utf8proc_ssize_t)bytes, &decoded);
    if (length <= 0)
        return 0;
    *character = (uint32_t)decoded;
    return (size_t)length;
}

size_t text_utf8_span(const char *data, size_t bytes)
{
    size_t at = 0;
    for (size_t length = 1; length > 0 && at < bytes; at += length) {
        while (at < bytes && isascii(data[at]))
            at++;
        length = text_decode(data + at, bytes - at, &(uint32_t){0});
    }
    return at;
}

bool text_is_utf8(const char *data, size_t bytes)
{
    return text_utf8_span(data, bytes) == bytes;
}

void text_add_character(Text *text, uint32_t character)
{
    uint8_t encoded[TEXT_MAX_CHARACTER_BYTES];
    text_add_bytes(text, encoded, (size_t)utf8proc_encode_char((utf8proc_int32_t)character, encoded));
}

size_t text_width(const char *printable)
{
    size_t width = 0;
    for (size_t at = 0, bytes = strlen(printable); at < bytes; at++) {
        uint32_t character = 0;
        if (text_decode(printable + at, bytes - at, &character) > 0)
            width += (size_t)utf8proc_charwidth((utf8proc_int32_t)character);
    }
    return width;
}

/* ---- Escapes ---- */

static bool steers_terminal(uint32_t character)
{
    bool control = character < 0x20 || (character >= 0x7f && character < 0xa0);
    bool turns_direction =
        (character >= 0x202a && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
    return control || turns_direction;
}

static bool steers_beyond_layout(uint32_t character)
{
    return steers_terminal(character) && character != '\n' && character != '\t';
}

/* Escapes stray bytes, and the characters that are `unwanted`, which may be NULL. */
static char *escape(const char *name, bool (*unwanted)(uint32_t character))
{
    Text text = {0};
    for (size_t at = 0, bytes = strlen(name); at < bytes;) {
        uint32_t character = 0;
        size_t length = text_decode(name + at, bytes - at, &character);
        if (length > 0 && !(unwanted && unwanted(character))) {
            text_add_bytes(&text, name + at, length);
            at += length;
        } else {
            text_add(&text, "\\x%02x", (unsigned char)name[at++]);
        }
    }
    return text_take(&text);
}

char *text_printable(const char *name)
{
    return escape(name, steers_terminal);
}

char *text_valid(const char *name)
{
    return escape(name, NULL);
}

char *text_printable_lines(const char *message)
{
    return escape(message, steers_beyond_layout);
}

char *text_printable_format(const char *format, va_list arguments)
{
    char *message = string_vformat(format, arguments);
    char *printable = text_printable_lines(message);
    free(message);
    return printable;
}
