/* Printing a command's result. */
#ifndef LAUNCH_COMMANDS_OUTPUT_H
#define LAUNCH_COMMANDS_OUTPUT_H

#include <jansson.h>

#include "base/error.h"

/* A line that may hold names from the user's data, made safe for a terminal. */
void output_line(const char *format, ...) PRINTF_LIKE(1);

/* A line of standard error, after the program's name. A reader that takes nothing is not waited for long. */
void output_complaint(const char *message);

/* The width of the terminal. SIZE_MAX for a pipe or a file, whose reader may be a program. */
size_t output_columns(void);

/* Phrases with two spaces between them, on as many lines as that width demands. Set `indent` to begin. */
typedef struct {
    const char *indent; /* of each line that begins from now on */
    size_t column;
} Paragraph;

void paragraph_add(Paragraph *paragraph, const char *format, ...) PRINTF_LIKE(2);
void paragraph_end(Paragraph *paragraph);

/* On one line. */
void output_json(const json_t *value);

/* NaN if the field is absent or no number. */
double output_number(const json_t *object, const char *key);

#endif
