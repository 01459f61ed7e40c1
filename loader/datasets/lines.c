/* Splits a decoded file at its line ends. */
#include "loader/datasets/lines.h"

#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"
#include "ipc/stage/beat.h"
#include "loader/datasets/spelling.h"

/* With the mark by which DOS ends a file. */
#define BLANKS " \t\v\f\r\x1a"

static Status visit_lines(const char *path, char *text, LineVisit *visit, void *context)
{
    for (int number = 1; text; number++) {
        char *line = strsep(&text, "\n");
        spelling_trim_end(line, BLANKS);
        line += strspn(line, BLANKS);
        Status status = strchr(line, '\r')
                            ? FAIL(STATUS_BAD_INPUT, "its lines end in two different ways; save it again")
                        : line[0] ? visit(context, line, number)
                                  : STATUS_OK;
        if (status != STATUS_OK)
            return status == STATUS_BAD_INPUT ? FAIL(status, "%s:%d: %s", path, number, error_message())
                                              : status;
    }
    return STATUS_OK;
}

Status lines_read(const char *path, LineVisit *visit, void *context)
{
    char *text = NULL;
    size_t bytes = 0;
    stage_beat();
    TRY(encoding_read(path, LINES_MAX_BYTES, &text, &bytes));
    Status status = strlen(text) < bytes
                        ? FAIL(STATUS_BAD_INPUT, "%s is not text; save it again as plain text", path)
                        : visit_lines(path, text, visit, context);
    free(text);
    return status;
}
