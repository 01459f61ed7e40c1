/* What the text of the rows in elements.h tells. */
#include "trainer/calls/elements.h"

#include <ctype.h>

#define ELEMENT_TEXTS(NAME, Y, DA, DB) {#NAME, {#Y, #DA, #DB}},

static const struct {
    const char *name;
    const char *formulas[FORMULA_COUNT];
} rows[ELEMENT_COUNT] = {FOR_ELEMENTS(ELEMENT_TEXTS)};

const char *element_name(Element element)
{
    return rows[element].name;
}

const char *element_text(Element element, Formula formula)
{
    return rows[element].formulas[formula];
}

static bool is_letter(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

bool element_reads(Element element, Formula formula, Argument argument)
{
    static const char *const names[ARGUMENT_COUNT] = {"a", "b", "y", "dy"};
    const char *text = element_text(element, formula);
    const char *name = names[argument];
    for (const char *at = strstr(text, name); at; at = strstr(at + 1, name))
        if ((at == text || !is_letter(at[-1])) && !is_letter(at[strlen(name)]))
            return true;
    return false;
}
