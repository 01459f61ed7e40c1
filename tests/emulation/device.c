/* The emulated devices and their errors, and what the rest of the emulation shares. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/emulation/emulation.h"

/* Few multiprocessors, so that small tensors already make each thread walk several rows. */
enum { DEFAULT_DEVICES = 2, DEFAULT_MULTIPROCESSORS = 3, DEFAULT_ARCHITECTURE = 90, FIRST_WITH_BF16 = 80 };

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static int current;
static bool crashed;

int emulation_lock(void)
{
    return pthread_mutex_lock(&lock);
}

void emulation_unlock(const int *locked)
{
    (void)locked;
    pthread_mutex_unlock(&lock);
}

void violation(const char *message)
{
    fprintf(stderr, "CUDA emulation: %s\n", message);
    abort();
}

bool fault(const char *name)
{
    const char *wanted = getenv("MILLRACE_EMULATION_FAULT");
    return wanted && strcmp(wanted, name) == 0;
}

long setting(const char *variable, long otherwise)
{
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : otherwise;
}

static int device_count(void)
{
    return (int)setting("MILLRACE_EMULATION_DEVICES", DEFAULT_DEVICES);
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    *driverVersion = (int)setting("MILLRACE_EMULATION_DRIVER", CUDART_VERSION);
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    if (device_count() == 0)
        return cudaErrorNoDevice;
    *count = device_count();
    return cudaSuccess;
}

/* The variable is a list, whose last number serves any further devices. */
static int architecture_of(int device)
{
    const char *list = getenv("MILLRACE_EMULATION_ARCHITECTURE");
    for (int i = 0; list && i < device && strchr(list, ','); i++)
        list = strchr(list, ',') + 1;
    return list ? (int)strtol(list, NULL, 10) : DEFAULT_ARCHITECTURE;
}

int current_device(void)
{
    return current;
}

bool has_bf16(void)
{
    return architecture_of(current) >= FIRST_WITH_BF16;
}

void device_crash(void)
{
    crashed = true;
}

cudaError_t device_error(void)
{
    return crashed ? cudaErrorIllegalAddress : cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    LOCKED;
    if (device < 0 || device >= device_count())
        return cudaErrorInvalidDevice;
    current = device;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device)
{
    *prop = (struct cudaDeviceProp){
        .name = "CUDA emulation on the host",
        .uuid = {{(char)device}},
        .major = architecture_of(device) / 10,
        .minor = architecture_of(device) % 10,
        .concurrentKernels = (int)setting("MILLRACE_EMULATION_CONCURRENT", 0),
        .multiProcessorCount = (int)setting("MILLRACE_EMULATION_MULTIPROCESSORS", DEFAULT_MULTIPROCESSORS),
    };
    cudaMemGetInfo(&(size_t){0}, &prop->totalGlobalMem);
    return device >= 0 && device < device_count() ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetLastError(void)
{
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
    switch (error) {
    case cudaErrorMemoryAllocation:
        return "out of memory";
    case cudaErrorInvalidDevice:
        return "no such device";
    case cudaErrorInvalidConfiguration:
        return "a launch exceeds the device's limits";
    case cudaErrorIllegalAddress:
        return "an illegal memory access";
    case cudaErrorNotSupported:
        return "not supported";
    case cudaErrorStreamCaptureUnsupported:
    case cudaErrorStreamCaptureInvalidated:
        return "a call was made that a capture forbids";
    default:
        return "invalid argument";
    }
}
