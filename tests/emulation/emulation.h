/* A host emulation of the CUDA, cuDNN, cuBLAS and NCCL calls that the plug-ins make.
 *
 * It is as unhelpful as those interfaces allow: work runs only when something waits for it, device memory is
 * out of the host's reach, and fresh memory holds NaNs. Where a real device would misbehave silently, it
 * aborts. docs/gpu-testing.md lists the variables that steer it. */
#ifndef TESTS_EMULATION_EMULATION_H
#define TESTS_EMULATION_EMULATION_H

#include <cuda_runtime_api.h>
#include <sys/types.h>

#include "base/dtype.h"

enum { POISON_BYTE = 0xff, MAX_ARGUMENT_BYTES = 4096 };

/* ---- device.c ---- */

/* Holds the emulation's one lock until the end of the scope. */
#define LOCKED __attribute__((cleanup(emulation_unlock), unused)) int locked = emulation_lock()
int emulation_lock(void);
void emulation_unlock(const int *locked);

_Noreturn void violation(const char *message);

static inline void require(bool condition, const char *message)
{
    if (!condition)
        violation(message);
}

/* Whether MILLRACE_EMULATION_FAULT asks for this one. */
bool fault(const char *name);

/* The number in an environment variable. */
long setting(const char *variable, long otherwise);

int current_device(void);
bool has_bf16(void);

/* After a crash every wait for the device gives its error, until the process ends. */
void device_crash(void);
cudaError_t device_error(void);

/* ---- memory.c ---- */

/* Device memory can be touched only while this is on. */
void memory_expose(bool exposed);
bool on_device(const void *start, size_t bytes);

/* Opens a descriptor of another process of this user; -1 if that is gone. */
int open_file_of(pid_t owner, int file);

/* ---- streams.c ---- */

/* Returns false if it must wait for another process, and is then called again later. */
typedef bool WorkFunction(void *arguments);

/* `cost` is the time that events will report, in ticks. The arguments are copied. */
cudaError_t stream_queue(cudaStream_t stream, WorkFunction *function, const void *arguments, size_t bytes,
                         int cost);

bool capturing(void);

/* For calls that a capture forbids: if one is under way, spoils it and fails. */
cudaError_t outside_capture(void);
void streams_drain(void);

#endif
