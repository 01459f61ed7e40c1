/* `launch selftest`: hands over to the trainer, which has the backends. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "launch/commands/commands.h"
#include "launch/supervisor/job.h"

Status command_selftest(const Arguments *arguments)
{
    size_t count = (size_t)arguments->operand_count;
    char **argv = memory_new(count + 3, sizeof *argv);
    argv[0] = job_program("trainer");
    argv[1] = "--selftest";
    memcpy(argv + 2, arguments->operands, count * sizeof *argv);
    execv(argv[0], argv);
    Status status = FAIL_ERRNO(errno, "cannot run %s", argv[0]);
    free(argv[0]);
    free(argv);
    return status;
}
