/* The thread's latest error message. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/held.h"

enum { MESSAGE_BYTES = 8192 };

static _Thread_local char message[MESSAGE_BYTES];

/* Formats through a copy, because an argument may be the previous message. */
VPRINTF_LIKE(1) static void set_message(const char *format, va_list arguments)
{
    char text[MESSAGE_BYTES];
    vsnprintf(text, sizeof text, format, arguments);
    held_reveal(text, message, sizeof message);
}

void error_set(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(format, arguments);
    va_end(arguments);
}

void error_set_errno(int number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(format, arguments);
    va_end(arguments);

    char reason[128];
    size_t length = strlen(message);
    snprintf(message + length, sizeof message - length, ": %s", strerror_r(number, reason, sizeof reason));
}

const char *error_message(void)
{
    return message;
}

int error_exit_code(Status status)
{
    if (status == STATUS_OK)
        return EXIT_DONE;
    return status == STATUS_BAD_INPUT ? EXIT_BAD_INPUT : EXIT_FAILED;
}
