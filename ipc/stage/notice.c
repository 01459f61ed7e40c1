/* A stage's log and notices. */
#include "ipc/stage/notice.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/text.h"
#include "ipc/stage/channel.h"

VPRINTF_LIKE(1) static void log_line(const char *format, va_list arguments, bool notice)
{
    char *text = text_printable_format(format, arguments);
    char when[32];
    struct tm calendar;
    time_t now = time(NULL);
    strftime(when, sizeof when, "%Y-%m-%d %H:%M:%S", localtime_r(&now, &calendar));
    fprintf(stderr, "%s %s\n", when, text);
    if (notice)
        stage_send(control_message("notice", "{so}", "text", control_string(text)));
    free(text);
}

void stage_log(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line(format, arguments, false);
    va_end(arguments);
}

void stage_notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line(format, arguments, true);
    va_end(arguments);
}
