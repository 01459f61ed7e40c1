/* A printf that escapes, and pictures as data. */
#include "launch/report/html.h"

#include <assert.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static char *shortened(const char *string)
{
    size_t length = strlen(string);
    if (length <= HTML_MOST_STRING_BYTES)
        return string_copy(string);
    size_t head = HTML_MOST_STRING_BYTES / 2;
    size_t tail = length - head;
    for (int i = 1; i < TEXT_MAX_CHARACTER_BYTES; i++) {
        head -= text_continues_character(string[head]);
        tail += text_continues_character(string[tail]);
    }
    return string_format("%.*s…%s", (int)head, string, string + tail);
}

static void add_escaped(Text *page, const char *string)
{
    char *part = shortened(string);
    char *printable = text_printable(part);
    for (const char *at = printable; *at; at++) {
        if (strchr("<>&\"'", *at))
            text_add(page, "&#%d;", *at);
        else
            text_add_bytes(page, at, 1);
    }
    free(printable);
    free(part);
}

static void add_real(Text *page, const char *conversion, size_t length, double value)
{
    char *format = string_format("%.*s", (int)length, conversion);
    char digits[64];
    strfromd(digits, sizeof digits, format, value);
    text_add(page, "%s", digits);
    free(format);
}

void html_add(Text *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (const char *at; (at = strchr(format, '%'));) {
        text_add_bytes(page, format, (size_t)(at - format));
        const char *kind = at + 1 + strspn(at + 1, ".0123456789");
        assert(*kind && strchr("sdfg%", *kind));
        if (*kind == 's')
            add_escaped(page, va_arg(arguments, const char *));
        else if (*kind == 'd')
            text_add(page, "%d", va_arg(arguments, int));
        else if (*kind == '%')
            text_add(page, "%%");
        else
            add_real(page, at, (size_t)(kind + 1 - at), va_arg(arguments, double));
        format = kind + 1;
    }
    va_end(arguments);
    text_add(page, "%s", format);
}

void html_add_image(Text *page, const void *file, size_t bytes, const char *description)
{
    static const char PNG_START[] = "\x89PNG";
    bool is_png = bytes >= strlen(PNG_START) && memcmp(file, PNG_START, strlen(PNG_START)) == 0;
    unsigned char *digits = memory_new(bytes / 3 + 2, 4);
    int length = EVP_EncodeBlock(digits, file, (int)bytes);
    html_add(page, "<img alt=\"%s\" src=\"data:image/%s;base64,", description, is_png ? "png" : "jpeg");
    text_add_bytes(page, digits, (size_t)length);
    html_add(page, "\">");
    free(digits);
}

ShortText html_number(double value)
{
    ShortText number = {"–"};
    if (fabs(value) < 1e15 && (fabs(value) >= 1e3 || value == round(value)))
        return text_count(llround(value));
    if (isfinite(value))
        snprintf(number.text, sizeof number.text, "%.4g", value);
    return number;
}

ShortText html_percent(double share)
{
    ShortText percent = {"–"};
    if (fabs(share) <= 1)
        snprintf(percent.text, sizeof percent.text, "%.*g%%", share > 0.99 ? 3 : 2, round(1000 * share) / 10);
    return percent;
}
