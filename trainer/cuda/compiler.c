/* The kernels that have been compiled, and launching them. */
#include "trainer/cuda/compiler.h"

#include <stdlib.h>

#include "base/memory.h"
#include "trainer/cuda/libraries.h"

struct Compiled {
    Compiled *next;
    char *source;
    bool rough;
    CUmodule module;
    CUfunction function; /* NULL after a failure */
};

static Status driver_check(CUresult result, const char *action)
{
    return gpu_check((cudaError_t)result, action); /* the two number their errors alike */
}

static Status build(const Gpu *gpu, Compiled *kernel)
{
    char *code = NULL;
    Status status = compiler_translate(kernel->source, gpu->architecture, kernel->rough, &code);
    if (status == STATUS_OK)
        status = driver_check(nvidia.cuModuleLoadData(&kernel->module, code), "load a kernel");
    free(code);
    TRY(status);
    return driver_check(nvidia.cuModuleGetFunction(&kernel->function, kernel->module, COMPILED_KERNEL),
                        "load a kernel");
}

const Compiled *compiler_find(Gpu *gpu, const char *source, bool rough)
{
    if (!nvidia.compiles)
        return NULL;
    Compiled *kernel = gpu->compiled;
    while (kernel && (kernel->rough != rough || strcmp(kernel->source, source) != 0))
        kernel = kernel->next;
    if (!kernel) {
        kernel = memory_new(1, sizeof *kernel);
        *kernel = (Compiled){gpu->compiled, string_copy(source), .rough = rough};
        gpu->compiled = kernel;
        if (build(gpu, kernel) != STATUS_OK)
            gpu_notice(gpu, "NVRTC", "a kernel cannot be compiled, and a slower one is taken: %s",
                       error_message());
    }
    return kernel->function ? kernel : NULL;
}

Status compiled_launch(Gpu *gpu, const Compiled *kernel, dim3 blocks, dim3 threads, void **arguments)
{
    if (!kernel)
        return FAIL(STATUS_FAILED, "a kernel that was compiled for one call cannot be for another like it");
    return driver_check(nvidia.cuLaunchKernel(kernel->function, blocks.x, blocks.y, blocks.z, threads.x,
                                              threads.y, threads.z, 0, gpu->streams[STREAM_COMPUTE],
                                              arguments, NULL),
                        "launch a kernel");
}

void compiler_close(Gpu *gpu)
{
    while (gpu->compiled) {
        Compiled *kernel = gpu->compiled;
        gpu->compiled = kernel->next;
        if (kernel->module)
            nvidia.cuModuleUnload(kernel->module);
        free(kernel->source);
        free(kernel);
    }
}
