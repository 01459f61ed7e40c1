/* NVRTC and the driver's modules. The host's compiler makes a shared object of the kernel, from the project's
 * own headers. */
#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "tests/emulation/emulation.h"
#include "trainer/cuda/compiler.h"

#define LAUNCHER "launch_compiled"
#define COMPLAINT "the host's compiler failed"

typedef cudaError_t Launcher(const cudaLaunchConfig_t *config, void **arguments);

/* Kept until the process ends, as compiling takes long and work may still be queued. */
struct _nvrtcProgram {
    nvrtcProgram older;
    char *source;
    Launcher *launcher;
};

static nvrtcProgram newest;

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name, int numHeaders,
                               const char *const *headers, const char *const *includeNames)
{
    (void)name, (void)numHeaders, (void)headers, (void)includeNames;
    for (*prog = newest; *prog; *prog = (*prog)->older)
        if (strcmp((*prog)->source, src) == 0)
            return NVRTC_SUCCESS;
    *prog = memory_new(1, sizeof **prog);
    **prog = (struct _nvrtcProgram){newest, string_copy(src), NULL};
    newest = *prog;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog)
{
    *prog = NULL;
    return NVRTC_SUCCESS;
}

/* The file stays open, or the next would get its name and be taken for it. */
static Launcher *compile(const char *source)
{
    Dl_info emulation;
    require(dladdr(&newest, &emulation), "the emulation cannot find itself");
    char *object = string_format("/proc/%d/fd/%d", getpid(), memfd_create("kernel", MFD_CLOEXEC));
    char *command =
        string_format("cd '" PROJECT "' && " HOST_COMPILER " -std=c++17 -w -O0 -shared -fPIC -pipe "
                      "-iquote tests/emulation/include -Itests/emulation/include -I. "
                      "-x c++ - -x none '%s' -o %s",
                      emulation.dli_fname, object);
    FILE *compiler = popen(command, "w"); /* NOLINT(cert-env33-c) */
    require(compiler, "cannot start the host's compiler");
    fprintf(compiler,
            "%s\nextern \"C\" cudaError_t " LAUNCHER "(const cudaLaunchConfig_t *config, void **arguments)\n"
            "{ return emulated_launch_listed(config, " COMPILED_KERNEL ", arguments); }\n",
            source);
    pclose(compiler);
    void *library = dlopen(object, RTLD_NOW | RTLD_LOCAL);
    free(command);
    free(object);
    return library ? (Launcher *)dlsym(library, LAUNCHER) : NULL;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options)
{
    (void)numOptions, (void)options;
    if (!prog->launcher)
        prog->launcher = compile(prog->source);
    return prog->launcher && !fault("nvrtc") ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t *logSizeRet)
{
    (void)prog;
    *logSizeRet = sizeof COMPLAINT;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char *log)
{
    (void)prog;
    memcpy(log, COMPLAINT, sizeof COMPLAINT);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet)
{
    *cubinSizeRet = sizeof prog->launcher;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin)
{
    memcpy(cubin, (const void *)&prog->launcher, sizeof prog->launcher);
    return NVRTC_SUCCESS;
}

/* ---- The code, a module and its function are all the launcher's address ---- */

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    memcpy((void *)module, image, sizeof(Launcher *));
    return (CUresult)outside_capture();
}

CUresult cuModuleUnload(CUmodule hmod)
{
    return hmod ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    *hfunc = (CUfunction)hmod;
    return strcmp(name, COMPILED_KERNEL) == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY, unsigned int gridDimZ,
                        unsigned int blockDimX, unsigned int blockDimY, unsigned int blockDimZ,
                        unsigned int sharedMemBytes, CUstream hStream, void **kernelParams, void **extra)
{
    require(!extra, "only a list of arguments is emulated");
    cudaLaunchConfig_t config = {.gridDim = {gridDimX, gridDimY, gridDimZ},
                                 .blockDim = {blockDimX, blockDimY, blockDimZ},
                                 .dynamicSmemBytes = sharedMemBytes,
                                 .stream = hStream};
    return (CUresult)((Launcher *)f)(&config, kernelParams);
}
