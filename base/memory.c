/* Allocation that does not fail. */
#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *required(void *memory)
{
    if (!memory) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *memory_new(size_t count, size_t item_bytes)
{
    return required(calloc(count ? count : 1, item_bytes));
}

void *memory_grow(void *items, size_t *capacity, size_t needed, size_t item_bytes)
{
    if (items && needed <= *capacity)
        return items;
    *capacity = needed + needed / 2 + 8;
    return required(reallocarray(items, *capacity, item_bytes));
}

char *string_copy(const char *text)
{
    return required(strdup(text));
}

char *string_vformat(const char *format, va_list arguments)
{
    char *text = NULL;
    return required(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *string_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = string_vformat(format, arguments);
    va_end(arguments);
    return text;
}

char *string_fill(const char *pattern, const char *filling)
{
    const char *gap = strstr(pattern, "{}");
    return gap ? string_format("%.*s%s%s", (int)(gap - pattern), pattern, filling, gap + strlen("{}"))
               : string_copy(pattern);
}
