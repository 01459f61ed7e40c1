/* Growing strings, encodings, and wording for people. */
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"

enum { HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, SURROGATE_END = 0xe000 };

static char *make_room(Text *text, size_t bytes)
{
    text->data = memory_grow(text->data, &text->capacity, text->length + bytes + 1, 1);
    char *room = text->data + text->length;
    text->length += bytes;
    text->data[text->length] = '\0';
    return room;
}

void text_add(Text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    va_start(arguments, format);
    vsnprintf(make_room(text, (size_t)length), (size_t)length + 1, format, arguments);
    va_end(arguments);
}

void text_add_bytes(Text *text, const void *data, size_t bytes)
{
    char *room = make_room(text, bytes);
    if (bytes > 0)
        memcpy(room, data, bytes);
}

void text_truncate(Text *text, size_t length)
{
    if (length < text->length) {
        text->length = length;
        text->data[length] = '\0';
    }
}

char *text_take(Text *text)
{
    char *data = text->data ? text->data : string_copy("");
    *text = (Text){0};
    return data;
}

void text_free(Text *text)
{
    free(text->data);
    *text = (Text){0};
}

const char *text_after(const char *string, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(string, prefix, length) == 0 ? string + length : NULL;
}

bool text_has_words(const char *words, const char *part, char separator)
{
    char *padded_words = string_format("%c%s%c", separator, words ? words : "", separator);
    char *padded_part = string_format("%c%s%c", separator, part, separator);
    bool found = part[0] && strcasestr(padded_words, padded_part);
    free(padded_words);
    free(padded_part);
    return found;
}

/* ---- Encodings ---- */

size_t text_decode(const char *data, size_t bytes, uint32_t *character)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes == 0)
        return 0;
    uint32_t value = (unsigned char)data[0];
    if (value < 0x80) {
        *character = value;
        return 1;
    }
    size_t length = (size_t)__builtin_clz(~(value << 24));
    if (length < 2 || length > 4 || length > bytes)
        return 0;
    value &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if (!text_continues_character(data[i]))
            return 0;
        value = value << 6 | (data[i] & 0x3f);
    }
    if (value < least[length] || value > 0x10ffff || (value >= HIGH_SURROGATE && value < SURROGATE_END))
        return 0;
    *character = value;
    return length;
}

bool text_is_utf8(const char *data, size_t bytes)
{
    for (size_t at = 0, length = 0; at < bytes; at += length) {
        uint32_t character = 0;
        length = text_decode(data + at, bytes - at, &character);
        if (length == 0)
            return false;
    }
    return true;
}

void text_add_character(Text *text, uint32_t character)
{
    static const unsigned char lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t length = 1U + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    char *room = make_room(text, length);
    for (size_t i = length - 1; i > 0; i--, character >>= 6)
        room[i] = (char)(0x80 | (character & 0x3f));
    room[0] = (char)(lead[length] | character);
}

/* Where the high byte of each UTF-16 unit lies (0 or 1), or -1 for other text. Without a mark, UTF-16 shows
 * in the zero half of its first character, which no other text starts with. */
static int utf16_high_byte(const unsigned char *data, size_t bytes)
{
    if (bytes < 2)
        return -1;
    if ((data[0] == 0xff && data[1] == 0xfe) || (data[0] != 0 && data[1] == 0 && bytes % 2 == 0))
        return 1;
    if ((data[0] == 0xfe && data[1] == 0xff) || (data[0] == 0 && data[1] != 0 && bytes % 2 == 0))
        return 0;
    return -1;
}

static Text from_utf16(const unsigned char *data, size_t bytes, int high)
{
    Text text = {0};
    for (size_t at = 0; at + 2 <= bytes; at += 2) {
        const unsigned char *unit = data + at;
        uint32_t character = (uint32_t)unit[high] << 8 | unit[1 - high];
        uint32_t next = at + 4 <= bytes ? (uint32_t)unit[2 + high] << 8 | unit[3 - high] : 0;
        if ((character & 0xfc00) == HIGH_SURROGATE && (next & 0xfc00) == LOW_SURROGATE) {
            character = 0x10000 + ((character & 0x3ff) << 10 | (next & 0x3ff));
            at += 2;
        } else if (character >= HIGH_SURROGATE && character < SURROGATE_END) {
            character = TEXT_REPLACEMENT;
        }
        text_add_character(&text, character);
    }
    return text;
}

/* Byte by byte, because files that were pasted together mix the two encodings. */
static Text from_windows_1252(const char *data, size_t bytes)
{
    /* 0x80 to 0x9f; all other bytes are their own code points. */
    static const uint16_t unlike_latin1[32] = {
        0x20ac, 0x0081, 0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
        0x2039, 0x0152, 0x008d, 0x017d, 0x008f, 0x0090, 0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
        0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0x009d, 0x017e, 0x0178};
    Text text = {0};
    for (size_t at = 0; at < bytes;) {
        uint32_t character = (unsigned char)data[at];
        size_t length = text_decode(data + at, bytes - at, &character);
        text_add_character(&text,
                           length == 0 && character < 0xa0 ? unlike_latin1[character - 0x80] : character);
        at += length ? length : 1;
    }
    return text;
}

void text_to_utf8(char **data, size_t *bytes)
{
    int high = utf16_high_byte((const unsigned char *)*data, *bytes);
    if (high >= 0 || !text_is_utf8(*data, *bytes)) {
        Text text = high >= 0 ? from_utf16((const unsigned char *)*data, *bytes, high)
                              : from_windows_1252(*data, *bytes);
        free(*data);
        *bytes = text.length;
        *data = text_take(&text);
    }
    static const char mark[] = "\xef\xbb\xbf";
    size_t skipped = 0;
    while (text_after(*data + skipped, mark))
        skipped += strlen(mark);
    *bytes -= skipped;
    memmove(*data, *data + skipped, *bytes + 1);
}

Status text_read(const char *path, size_t limit, char **data, size_t *bytes)
{
    size_t length = 0;
    TRY(file_read(path, limit, data, &length));
    text_to_utf8(data, &length);
    bool only_returns = !memchr(*data, '\n', length);
    for (size_t i = 0; only_returns && i < length; i++) {
        if ((*data)[i] == '\r')
            (*data)[i] = '\n';
    }
    if (bytes)
        *bytes = length;
    return STATUS_OK;
}

/* ---- For people ---- */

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

PRINTF_LIKE(1) static ShortText short_text(const char *format, ...)
{
    ShortText result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

ShortText text_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1000;
    return short_text("%.*f %s", unit > 0 && value < 99.95, value, units[unit]);
}

ShortText text_duration(double seconds)
{
    enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };
    if (!(seconds >= 0 && seconds < 1e12))
        return short_text("?");
    long long whole = llround(seconds);
    if (seconds < 9.95)
        return short_text("%.1f s", seconds);
    if (whole < MINUTE)
        return short_text("%lld s", whole);
    if (whole < HOUR)
        return short_text("%lld min %02lld s", whole / MINUTE, whole % MINUTE);
    if (whole < DAY)
        return short_text("%lld h %02lld min", whole / HOUR, whole % HOUR / MINUTE);
    return short_text("%lld d %lld h", whole / DAY, whole % DAY / HOUR);
}

ShortText text_rate(double per_second)
{
    return short_text(per_second < 10 ? "%.2g" : "%.0f", per_second);
}

ShortText text_count(int64_t count)
{
    ShortText digits = short_text("%" PRId64, count);
    ShortText result = {0};
    char *out = result.text;
    for (const char *digit = digits.text; *digit; digit++) {
        *out++ = *digit;
        size_t left = strlen(digit + 1);
        if (*digit != '-' && left > 0 && left % 3 == 0)
            *out++ = ',';
    }
    return result;
}

ShortText text_score(double value)
{
    ShortText score = {"null"};
    if (isfinite(value))
        snprintf(score.text, sizeof score.text, fabs(value) < 1e15 ? "%.4f" : "%.4e", value);
    return score;
}

ShortText text_exact(double value)
{
    enum { SAFE_DIGITS = 15, ENOUGH_DIGITS = 17 };
    for (int digits = SAFE_DIGITS;; digits++) {
        ShortText result = short_text("%.*g", digits, value);
        if (digits == ENOUGH_DIGITS || strtod(result.text, NULL) == value)
            return result;
    }
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Keeps the last three rows of the table of distances between prefixes. */
size_t text_distance(const char *a, const char *b)
{
    size_t rows = strlen(a) + 1;
    size_t columns = strlen(b) + 1;
    size_t *cells = memory_new(3 * columns, sizeof *cells);
    size_t *row = cells;
    for (size_t i = 0; i < rows; i++) {
        const size_t *above = cells + (i + 2) % 3 * columns;
        const size_t *two_above = cells + (i + 1) % 3 * columns;
        row = cells + i % 3 * columns;
        for (size_t j = 0; j < columns; j++) {
            row[j] = i + j;
            if (i > 0 && j > 0)
                row[j] = smaller(smaller(above[j], row[j - 1]) + 1,
                                 above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                row[j] = smaller(row[j], two_above[j - 2] + 1);
        }
    }
    size_t distance = row[columns - 1];
    free(cells);
    return distance;
}

static bool is_swap(const char *a, const char *b)
{
    while (*a && same_letter(*a, *b)) {
        a++;
        b++;
    }
    return !*a || (same_letter(a[0], b[1]) && same_letter(a[1], b[0]));
}

/* One changed letter makes a short word another word: "gpu" is no slip for "cpu", nor "car" for "cat". */
bool text_is_slip(const char *word, const char *name)
{
    enum { SHORT_LETTERS = 4, LONG_LETTERS = 8 };
    size_t shorter = smaller(strlen(word), strlen(name));
    if (text_distance(word, name) > (shorter < LONG_LETTERS ? 1U : 2U))
        return false;
    if (shorter > SHORT_LETTERS)
        return true;
    return strlen(word) == strlen(name) ? is_swap(word, name) : shorter > 1;
}

const char *text_nearest(const char *word, const char *const *names, size_t count)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        size_t distance = text_distance(word, names[i]);
        if (distance < least && text_is_slip(word, names[i])) {
            nearest = names[i];
            least = distance;
        }
    }
    return nearest;
}
