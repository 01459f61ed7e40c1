/* `launch import`: becomes the converter, which is Python because only PyTorch can run a module. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/path.h"
#include "launch/commands/commands.h"
#include "launch/suffix.h"

#define CONVERTER_FOLDER "../share/millrace/python"

/* The converter that was installed with this program goes before any that pip has installed. */
static void lead_to_converter(void)
{
    char *folder = path_beside_program(CONVERTER_FOLDER);
    const char *others = getenv("PYTHONPATH");
    char *list = others && others[0] ? string_format("%s:%s", folder, others) : string_copy(folder);
    setenv("PYTHONPATH", list, 1);
    free(list);
    free(folder);
}

Status command_import(const Arguments *arguments)
{
    static const Option PASSED[] = {OPTION_SIZE, OPTION_CLASSES, OPTION_FEATURES, OPTION_RANDOM};
    TRY(suffix_check(arguments->operands[1], SUFFIX_SAFETENSORS));
    const char *python = getenv("PYTHON");
    python = python && python[0] ? python : "python3";
    const char *start[] = {python, "-B", "-m", "millrace"};
    const char *end[] = {"--", arguments->operands[0], arguments->operands[1], NULL};
    const char **argv = memory_new(
        COUNT_OF(start) + 2 * (COUNT_OF(PASSED) + (size_t)arguments->override_count) + COUNT_OF(end),
        sizeof *argv);

    const char **next = mempcpy(argv, start, sizeof start);
    for (size_t i = 0; i < COUNT_OF(PASSED); i++) {
        const char *value = arguments->options[PASSED[i]];
        if (value)
            *next++ = arguments_name(PASSED[i]);
        if (value && value[0])
            *next++ = value;
    }
    for (int i = 0; i < arguments->override_count; i++) {
        *next++ = arguments_name(OPTION_SET);
        *next++ = arguments->overrides[i];
    }
    memcpy(next, end, sizeof end);

    lead_to_converter();
    execvp(python, (char *const *)argv);
    int reason = errno;
    free(argv);
    return FAIL(STATUS_BAD_INPUT, "cannot run %s: %s; name a Python that has PyTorch in $PYTHON", python,
                strerror(reason));
}
