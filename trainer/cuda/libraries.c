/* The search for NVIDIA's libraries: beside the plug-in, on the library path, in the toolkit, and in the
 * nvidia packages that come with PyTorch. */
#include "trainer/cuda/libraries.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"

#define QUOTE(text) #text
#define VERSIONED(name, major) name ".so." QUOTE(major)

NvidiaFunctions nvidia;

typedef struct {
    const char *name;
    void **address;
} Symbol;

typedef struct {
    const char *variable; /* holds folders, with colons between them; NULL for the root */
    const char *pattern;  /* leads from each of those to folders of libraries */
} Location;

#define PYTHON_PACKAGES "lib*/python3*/*-packages/nvidia/*/lib"

static const Location locations[] = {
    {"CUDA_HOME", "lib{64,}"},
    {"CUDA_PATH", "lib{64,}"},
    {NULL, "usr/local/cuda/lib{64,}"},
    {"VIRTUAL_ENV", PYTHON_PACKAGES},
    {"CONDA_PREFIX", "{lib," PYTHON_PACKAGES "}"},
    {"PYTHONPATH", "nvidia/*/lib"},
    {"PATH", "../" PYTHON_PACKAGES},
    {"HOME", ".local/" PYTHON_PACKAGES},
};

static void *open_matching(const char *folder, const char *pattern, const char *file)
{
    char *paths = string_format("%s/%s/%s", folder, pattern, file);
    glob_t found = {0};
    void *library = NULL;
    if (glob(paths, GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc && !library; i++)
            library = dlopen(found.gl_pathv[i], RTLD_NOW | RTLD_LOCAL);
    globfree(&found);
    free(paths);
    return library;
}

static void *open_in_location(const Location *location, const char *file)
{
    const char *value = location->variable ? getenv(location->variable) : "/";
    if (!value)
        return NULL;
    char *folders = string_copy(value);
    char *rest = folders;
    void *library = NULL;
    while (rest && !library) {
        const char *folder = strsep(&rest, ":");
        if (*folder)
            library = open_matching(folder, location->pattern, file);
    }
    free(folders);
    return library;
}

static void *open_beside_plugin(const char *file)
{
    Dl_info plugin;
    if (!dladdr(&nvidia, &plugin))
        return NULL;
    char *folder = path_folder(plugin.dli_fname);
    char *path = path_join(folder, file);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    free(path);
    free(folder);
    return library;
}

/* Once a library is loaded, others find it by its name wherever it lies. */
static void *open_library(const char *file)
{
    void *library = open_beside_plugin(file);
    if (!library)
        library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; i < COUNT_OF(locations) && !library; i++)
        library = open_in_location(&locations[i], file);
    return library;
}

static Status load(const char *file, const Symbol *symbols, size_t count)
{
    void *library = open_library(file);
    if (!library)
        return FAIL(STATUS_FAILED,
                    "cannot find %s; add its folder to LD_LIBRARY_PATH, or activate an environment with "
                    "PyTorch for CUDA %d",
                    file, CUDART_VERSION / 1000);
    for (size_t i = 0; i < count; i++) {
        *symbols[i].address = dlsym(library, symbols[i].name);
        if (!*symbols[i].address)
            return FAIL(STATUS_FAILED, "%s lacks %s; install a newer version", file, symbols[i].name);
    }
    return STATUS_OK;
}

#define SYMBOL(name) {#name, (void **)&nvidia.name},

/* Without NVRTC cuDNN lacks its best depthwise engines, and we our compiled expressions. It in turn asks for
 * its built-ins by a name that holds its own version. */
static bool load_compiler(void)
{
    static const Symbol nvrtc[] = {NVRTC_FUNCTIONS(SYMBOL)};
    static const Symbol driver[] = {DRIVER_FUNCTIONS(SYMBOL)};
    Dl_info compiler;
    if (load(VERSIONED("libnvrtc", CUBLAS_VER_MAJOR), nvrtc, COUNT_OF(nvrtc)) != STATUS_OK ||
        !dladdr(*nvrtc[0].address, &compiler))
        return false;
    char *folder = path_folder(compiler.dli_fname);
    open_matching(folder, ".", VERSIONED("libnvrtc-builtins", CUBLAS_VER_MAJOR) ".*");
    free(folder);
    return load("libcuda.so.1", driver, COUNT_OF(driver)) == STATUS_OK;
}

Status libraries_load_compute(void)
{
    static const Symbol cublas[] = {CUBLAS_FUNCTIONS(SYMBOL)};
    static const Symbol cublas_lt[] = {CUBLASLT_FUNCTIONS(SYMBOL)};
    static const Symbol cudnn[] = {CUDNN_FUNCTIONS(SYMBOL)};
    static bool loaded;
    if (loaded)
        return STATUS_OK;
    TRY(load(VERSIONED("libcublasLt", CUBLAS_VER_MAJOR), cublas_lt, COUNT_OF(cublas_lt)));
    TRY(load(VERSIONED("libcublas", CUBLAS_VER_MAJOR), cublas, COUNT_OF(cublas)));
    nvidia.compiles = load_compiler();
    TRY(load(VERSIONED("libcudnn", CUDNN_MAJOR), cudnn, COUNT_OF(cudnn)));
    loaded = true;
    return STATUS_OK;
}

Status libraries_load_nccl(void)
{
    static const Symbol nccl[] = {NCCL_FUNCTIONS(SYMBOL)};
    return load(VERSIONED("libnccl", NCCL_MAJOR), nccl, COUNT_OF(nccl));
}
