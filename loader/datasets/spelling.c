/* Unicode normalisation through utf8proc, tidying, and numbers. */
#include "loader/datasets/spelling.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"

#define DIGITS "0123456789"

enum { MAX_NUMBER_BYTES = 32, MAX_WHOLE_NUMBER = 1000 * 1000 * 1000 };

static bool is_ascii(const char *name)
{
    while (*name && isascii(*name))
        name++;
    return !*name;
}

char *spelling_of(const char *name, Spelling spelling)
{
    static utf8proc_uint8_t *(*const forms[])(const utf8proc_uint8_t *) = {
        [SPELLING_COMPOSED] = utf8proc_NFC,
        [SPELLING_PLAIN] = utf8proc_NFKC,
        [SPELLING_CASELESS] = utf8proc_NFKC_Casefold,
    };
    if (spelling != SPELLING_CASELESS && is_ascii(name))
        return string_copy(name);
    char *normal = (char *)forms[spelling]((const utf8proc_uint8_t *)name);
    return normal ? normal : string_copy(name);
}

void spelling_use_slashes(char *path)
{
    for (char *at = path; (at = strchr(at, '\\'));)
        *at = '/';
}

void spelling_use_spaces(char *text)
{
    while ((text = strstr(text, "\u00a0"))) {
        *text++ = ' ';
        memmove(text, text + 1, strlen(text));
    }
}

void spelling_trim_end(char *text, const char *characters)
{
    for (size_t end = strlen(text); end > 0 && strchr(characters, text[end - 1]);)
        text[--end] = '\0';
}

/* Moves both past their digits. */
static int compare_numbers(const char **a, const char **b)
{
    *a += strspn(*a, "0");
    *b += strspn(*b, "0");
    size_t lengths[] = {strspn(*a, DIGITS), strspn(*b, DIGITS)};
    int order = lengths[0] == lengths[1] ? strncmp(*a, *b, lengths[0]) : lengths[0] < lengths[1] ? -1 : 1;
    *a += lengths[0];
    *b += lengths[1];
    return order;
}

/* Decimals are in order as they are written. */
static const char *end_of_decimals(const char *name)
{
    const char *point = name + strspn(name, DIGITS);
    return point > name && *point == '.' ? point + 1 + strspn(point + 1, DIGITS) : name;
}

int spelling_compare(const char *a, const char *b)
{
    const char *point = a + strspn(a, DIGITS);
    const char *decimals_end = end_of_decimals(a);
    int order = 0;
    for (const char *x = a, *y = b; order == 0 && (*x || *y);) {
        bool is_decimal = x > point && x < decimals_end;
        if (isdigit((unsigned char)*x) && isdigit((unsigned char)*y) && !is_decimal)
            order = compare_numbers(&x, &y);
        else
            order = (unsigned char)*x++ - (unsigned char)*y++;
    }
    return order ? order : strcmp(a, b);
}

bool spelling_whole_number(const char *text, long *number)
{
    char copy[MAX_NUMBER_BYTES];
    size_t length = strspn(text, DIGITS "+-.,eE");
    if (length == 0 || length >= sizeof copy || text[length])
        return false;
    memcpy(copy, text, length + 1);
    char *comma = strchr(copy, ',');
    if (comma)
        *comma = '.';
    char *end = NULL;
    double value = strtod(copy, &end);
    if (*end || value != floor(value) || fabs(value) > MAX_WHOLE_NUMBER)
        return false;
    *number = (long)value;
    return true;
}
