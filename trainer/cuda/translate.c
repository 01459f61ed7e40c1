/* NVRTC, and the text of the headers that it is given. It keeps what it has compiled in the driver's cache.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/cuda/compiler.h"
#include "trainer/cuda/libraries.h"

/* clang-format off */
#define FOR_HEADERS(HEADER)                                             \
    HEADER(library, "trainer/cuda/standard_library.cuh")                \
    HEADER(portable, "base/portable.h")                                 \
    HEADER(dtype, "base/dtype.h")                                       \
    HEADER(common, "trainer/calls/common.h")                            \
    HEADER(elementary, "trainer/calls/elementary.h")                    \
    HEADER(activation, "trainer/calls/activation.h")                    \
    HEADER(likelihood, "trainer/calls/likelihood.h")                    \
    HEADER(elements, "trainer/calls/elements.h")                        \
    HEADER(expression, "trainer/calls/expression.h")                    \
    HEADER(device, "trainer/cuda/device.cuh")                           \
    HEADER(instructions, "trainer/cuda/instructions.cuh")               \
    HEADER(pack, "trainer/cuda/pack.cuh")                               \
    HEADER(expression_device, "trainer/cuda/expression_device.cuh")     \
    HEADER(expression_compiled, "trainer/cuda/expression_compiled.cuh")

/* NVRTC has none of these, and the first header above stands in for each. */
#define FOR_STANDARD(STANDARD)                                                                        \
    STANDARD("cuda_runtime.h") STANDARD("float.h") STANDARD("math.h") STANDARD("stdbool.h") \
    STANDARD("stddef.h") STANDARD("stdint.h") STANDARD("string.h")
/* clang-format on */

#define EMBED(label, path)                                                                        \
    __asm__(".pushsection .rodata\n" #label "_text: .incbin \"" path "\"\n.byte 0\n.popsection"); \
    extern const char label##_text[] __attribute__((visibility("hidden")));
FOR_HEADERS(EMBED)

#define HEADER_NAME(label, path) path,
#define HEADER_TEXT(label, path) label##_text,
#define STANDARD_NAME(name) name,
#define STANDARD_TEXT(name) library_text,

static const char *const header_names[] = {FOR_HEADERS(HEADER_NAME) FOR_STANDARD(STANDARD_NAME)};
static const char *const header_texts[] = {FOR_HEADERS(HEADER_TEXT) FOR_STANDARD(STANDARD_TEXT)};

static Status fail_with_log(nvrtcProgram program)
{
    size_t bytes = 0;
    nvidia.nvrtcGetProgramLogSize(program, &bytes);
    char *log = memory_new(bytes + 1, 1);
    nvidia.nvrtcGetProgramLog(program, log);
    error_set("NVRTC says: %.*s", (int)strcspn(log, "\n"), log);
    free(log);
    return STATUS_FAILED;
}

Status compiler_translate(const char *source, int architecture, bool rough, char **code)
{
    char target[32];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", architecture);
    const char *options[] = {target, "--std=c++17", "--device-as-default-execution-space",
                             "--disable-warnings", "--use_fast_math"};
    nvrtcProgram program = NULL;
    if (nvidia.nvrtcCreateProgram(&program, source, NULL, COUNT_OF(header_names), header_texts,
                                  header_names) != NVRTC_SUCCESS)
        return FAIL(STATUS_FAILED, "NVRTC takes no program");
    size_t bytes = 0;
    bool made =
        nvidia.nvrtcCompileProgram(program, (int)COUNT_OF(options) - !rough, options) == NVRTC_SUCCESS &&
        nvidia.nvrtcGetCUBINSize(program, &bytes) == NVRTC_SUCCESS &&
        nvidia.nvrtcGetCUBIN(program, *code = memory_new(bytes, 1)) == NVRTC_SUCCESS;
    Status status = made ? STATUS_OK : fail_with_log(program);
    nvidia.nvrtcDestroyProgram(&program);
    return status;
}
