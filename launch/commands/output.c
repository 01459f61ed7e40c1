/* Lines and JSON on standard output. */
#include "launch/commands/output.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "launch/outlet.h"

void output_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line = text_printable_format(format, arguments);
    va_end(arguments);
    puts(line);
    free(line);
}

void output_complaint(const char *message)
{
    char *printable = text_printable_lines(message);
    char *line = string_format("launch: %s\n", printable);
    outlet_write(outlet_of(STDERR_FILENO), line);
    outlet_drain(outlet_of(STDERR_FILENO));
    free(line);
    free(printable);
}

size_t output_columns(void)
{
    enum { USUAL_COLUMNS = 80 };
    struct winsize size = {0};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
        return SIZE_MAX;
    return size.ws_col ? size.ws_col : USUAL_COLUMNS;
}

void paragraph_add(Paragraph *paragraph, const char *format, ...)
{
    static const char GAP[] = "  ";
    va_list arguments;
    va_start(arguments, format);
    char *raw = string_vformat(format, arguments);
    va_end(arguments);
    char *phrase = text_printable(raw);
    if (paragraph->column + text_width(GAP) + text_width(phrase) > output_columns())
        paragraph_end(paragraph);
    const char *before = paragraph->column > 0 ? GAP : paragraph->indent;
    printf("%s%s", before, phrase);
    paragraph->column += text_width(before) + text_width(phrase);
    free(phrase);
    free(raw);
}

void paragraph_end(Paragraph *paragraph)
{
    if (paragraph->column > 0)
        putchar('\n');
    paragraph->column = 0;
}

void output_json(const json_t *value)
{
    json_dumpf(value, stdout, 0);
    putchar('\n');
}

double output_number(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}
