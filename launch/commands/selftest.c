/* `launch selftest`: hands over to the trainer, which has the backends. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "launch/commands/commands.h"
#include "launch/supervisor/launch.h"

Status command_selftest(const Arguments *arguments)
{
    const char *report = arguments->options[OPTION_REPORT];
    if (arguments->override_count > 0 && !report)
        return FAIL(STATUS_BAD_INPUT, "--set changes the step that a report times; add --report FILE");
    const char *start[] = {launch_program("trainer"), "--selftest", report ? "--report" : NULL, report};
    const char **argv = memory_new(COUNT_OF(start) + (size_t)arguments->override_count + 1, sizeof *argv);
    memcpy(argv, start, sizeof start);
    for (int i = 0; i < arguments->override_count; i++)
        argv[COUNT_OF(start) + (size_t)i] = arguments->overrides[i];
    execv(argv[0], (char *const *)argv);
    Status status = FAIL_ERRNO(errno, "cannot run %s", argv[0]);
    free((void *)argv[0]);
    free(argv);
    return status;
}
