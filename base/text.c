/* Growing strings, and wording for people. */
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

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

/* ---- For people ---- */

char *text_shell_word(const char *word)
{
    if (!strpbrk(word, " !\"#$&'()*;<>?[]\\`{|}~"))
        return string_copy(word);
    Text text = {0};
    text_add(&text, "'");
    for (; *word; word++)
        text_add(&text, *word == '\'' ? "%c\\''" : "%c", *word);
    text_add(&text, "'");
    return text_take(&text);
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
