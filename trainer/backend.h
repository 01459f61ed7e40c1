/* What a device must offer the trainer: memory, ordered streams of work, and a kernel for every operation.
 *
 * cpu/ and cuda/ each fill one BackendTable. Work is queued on a stream and may finish long after the
 * function has returned; only an event says that it has. One thread drives a backend. */
#ifndef TRAINER_BACKEND_H
#define TRAINER_BACKEND_H

#include <stdlib.h>

#include "base/error.h"
#include "ipc/plugin.h"
#include "trainer/calls/calls.h"
#include "trainer/fusions.h"

enum { BACKEND_TABLE_VERSION = 5, BACKEND_SHARE_BYTES = 64 };

typedef struct BackendTable BackendTable;
typedef struct Event Event;
typedef struct Recording Recording;

/* The first member of each backend's own struct. */
typedef struct {
    const BackendTable *table;
    char name[128];                    /* for people: "NVIDIA H100 80GB HBM3" */
    char identity[256];                /* changes with the kind of card, the driver and the libraries */
    char serial[40];                   /* tells this card from others of its kind */
    int ordinal;                       /* the driver's number for it */
    DType fastest;                     /* the precision that suits the hardware */
    bool lacks_bf16;                   /* it cannot compute in that at all */
    bool tf32;                         /* that was asked for, and the hardware has it */
    bool replays;                      /* it makes recordings, and none has failed */
    bool plain;                        /* PLAIN_VARIABLE was set when it was opened */
    unsigned schemes;                  /* those of fusions.h that it can follow */
    int64_t folds_from[DTYPE_F16 + 1]; /* as in CompileOptions, for each precision */
    /* The folder (base/memo.h) of what devices of this identity have shown in any run, or NULL. Whoever has
     * opened the backend may set it, before the first call is prepared. */
    const char *memo;
} Backend;

/* What a backend may ask of the process around it. Any function may be NULL. */
typedef struct {
    void *context;
    /* Choices that affect arithmetic are kept with the run. `recall` returns the choice in force or NULL;
     * `choose` proposes one and returns the one in force, as another rank may have been first. The strings
     * live as long as the process. */
    const char *(*recall)(void *context, const char *key);
    const char *(*choose)(void *context, const char *key, const char *proposal);
    /* Rendezvous of this generation of ranks. `fetch` waits for the key, and the caller frees `*value`. */
    Status (*post)(void *context, const char *key, const void *value, size_t bytes);
    Status (*fetch)(void *context, const char *key, void **value, size_t *bytes);
    /* Called many times a second while waiting for other ranks. A failure ends the wait with that status. */
    Status (*waiting)(void *context);
    /* Tells the user something, once. */
    void (*notice)(void *context, const char *text);
} BackendHost;

typedef struct {
    int device;  /* which of the usable GPUs */
    int threads; /* CPU: compute threads */
    bool deterministic;
    bool tf32; /* convolutions and matrix products may round fp32 operands to 11 significant bits */
    BackendHost host;
} BackendOptions;

typedef struct {
    int rank;
    int ranks;
    const char *address; /* of this machine, to listen on: 127.0.0.1 unless there are several nodes */
} Membership;

/* Kernels run on the compute stream. The others move data meanwhile. */
typedef enum { STREAM_COMPUTE, STREAM_UPLOAD, STREAM_DOWNLOAD, STREAM_COUNT } Stream;
typedef enum { COPY_TO_DEVICE, COPY_TO_HOST, COPY_ON_DEVICE } CopyDirection;

typedef struct {
    Stream stream;
    CopyDirection direction;
    void *to;
    const void *from;
    size_t bytes;
} Transfer;

/* A backend may have several methods for an operation. One has this name and takes every call; the others
 * are faster, and take some. */
#define METHOD_PLAIN "plain"
/* The memo's key, with the names of an operation and a method, for why that method is not to be used. */
#define METHOD_OFF_KEY "%s by %s is off"

/* If set to anything but 0, nothing is fused and every call takes its plain method. */
#define PLAIN_VARIABLE "MILLRACE_PLAIN"

static inline bool plain_is_asked_for(void)
{
    const char *value = getenv(PLAIN_VARIABLE);
    return value && *value && *value != '0';
}

/* A call that is ready to run. */
typedef struct {
    Call call;
    /* Left NULL, the backend chooses. A check names a method, and gets that untried, or else the plain one.
     * Once prepared it says which was taken, followed by a dot and the library's engine if it uses one. */
    const char *method;
    void *plan; /* the kernel's own; the backend keeps it, shares it among equal calls and frees it */
    size_t scratch_bytes; /* device memory that the kernel needs while it runs */
    void *scratch; /* supplied by the caller: aligned, of any content, shared by all calls of a stream */
    /* The caller's: whether it runs on the second stream, and whether it first waits for what does. */
    bool aside;
    bool joins;
} Job;

typedef struct {
    /* Sets `plan` and `scratch_bytes` from types, shapes and parameters alone: the operands have no memory
     * yet. It may be slow, and may allocate and time candidates. NULL if there is nothing to prepare. */
    Status (*prepare)(Backend *backend, Job *job);
    /* Queues the work, without allocating or waiting for the device. */
    Status (*run)(Backend *backend, const Job *job);
} Kernel;

struct BackendTable {
    int version;
    const char *name;   /* as in run.device */
    bool host_memory;   /* device memory is host memory, and work is done when `run` returns */
    bool casts_weights; /* convolutions take the fp32 master weights at any precision */
    unsigned fusions;   /* those of fusions.h that its kernels gain by */

    /* The plug-in has its own copy of the error message; this reads it after a failure. */
    const char *(*error_message)(void);

    /* Fails, saying why in one line, if there is no usable device. */
    Status (*count_devices)(int *count);
    Status (*open)(const BackendOptions *options, Backend **backend);
    void (*close)(Backend *backend);
    /* The names of the operation's fast methods, and NULL after the last. May itself be NULL. */
    const char *(*fast_method)(CallKind kind, int index);
    /* Of the library behind the collectives, or 0 if it cannot be loaded. May be NULL. */
    int (*collectives_version)(void);
    /* Connects to the other ranks. Collectives need it first. */
    Status (*join)(Backend *backend, const Membership *membership);

    /* Device memory, aligned to TENSOR_ALIGNMENT and not initialised. */
    Status (*allocate)(Backend *backend, size_t bytes, void **memory);
    void (*release)(Backend *backend, void *memory);
    size_t (*free_bytes)(Backend *backend);
    /* Lets transfers to and from whole pages of host memory overlap with other work. Unpinned memory works
     * too, but transfers may then block. */
    Status (*pin)(Backend *backend, void *host, size_t bytes);
    void (*unpin)(Backend *backend, void *host);
    /* Allocates device memory that another process can open by `handle` (ipc/device.h). May be NULL. */
    Status (*allocate_shared)(Backend *backend, size_t bytes, void **memory,
                              unsigned char handle[BACKEND_SHARE_BYTES]);
    /* The host memory must stay as it is until a later event on that stream has passed. */
    Status (*transfer)(Backend *backend, const Transfer *transfer);

    /* An event passes when the work that was on the stream at its latest `event_record` is done. One that was
     * never placed has passed. */
    Status (*event_create)(Backend *backend, Event **event);
    void (*event_destroy)(Backend *backend, Event *event);
    Status (*event_record)(Backend *backend, Event *event, Stream stream);
    /* Makes later work on `stream` wait for the event. The host goes on. */
    Status (*stream_wait)(Backend *backend, Event *event, Stream stream);
    /* Never blocks. Fails if the device or a collective has failed. */
    Status (*event_poll)(Backend *backend, Event *event, bool *passed);
    /* Between two events that have passed. */
    double (*event_seconds)(Backend *backend, Event *from, Event *to);

    /* Records the kernels run between begin and end, without executing them, for replay at less cost. They
     * must have run once before, and none may be a collective. All NULL if replay gains nothing. */
    Status (*record_begin)(Backend *backend);
    Status (*record_end)(Backend *backend, Recording **recording);
    Status (*replay)(Backend *backend, Recording *recording);
    void (*recording_destroy)(Backend *backend, Recording *recording);

    /* For SCHEME_SECOND_STREAM. Kernels that are run between the first two come after all before them, and
     * those that follow do not wait for them until `aside_join`. A recording must end after that. */
    Status (*aside_begin)(Backend *backend);
    void (*aside_end)(Backend *backend);
    Status (*aside_join)(Backend *backend);

    Kernel kernels[CALL_COUNT];
};

/* The CUDA plug-in lies beside the trainer and exports one function of this name and type. */
#define CUDA_PLUGIN_FILE "millrace-cuda.so"
#define CUDA_PLUGIN_ENTRY "millrace_cuda_backend"
typedef const BackendTable *BackendEntry(void);
/* If set, ranks may share a card. That is slow, and only for checking them where there is one GPU. */
#define CUDA_SHARE_VARIABLE "MILLRACE_CUDA_SHARE"

/* If set, a list of the only fast methods and schemes that a GPU may use, which it then does however slow
 * they are. */
#define CUDA_METHODS_VARIABLE "MILLRACE_CUDA_METHODS"

static inline bool methods_are_named(void)
{
    const char *names = getenv(CUDA_METHODS_VARIABLE);
    return names && *names;
}

static inline bool method_is_named(const char *name)
{
    for (const char *item = getenv(CUDA_METHODS_VARIABLE); item && *item; item += *item == ',') {
        size_t length = strcspn(item, ",");
        if (length == strlen(name) && strncmp(item, name, length) == 0)
            return true;
        item += length;
    }
    return false;
}

const BackendTable *cpu_backend(void);

/* Loads the plug-in and checks that it sees a device; a failure says in one line why there is no GPU. */
Status cuda_backend_load(const BackendTable **table, int *devices);
/* Which of its builds that was. */
Toolkit cuda_backend_toolkit(void);

/* Yields a table function's status, having made its message this thread's: TRY(backend_check(b, ...)). */
Status backend_check(const Backend *backend, Status status);

/* The type of activations that run.precision means on this backend. Fails if the device lacks it. */
Status backend_precision(const Backend *backend, Precision precision, DType *type);

static inline const char *backend_precision_name(const Backend *backend, DType type)
{
    return type == DTYPE_F32 && backend->tf32 ? "tf32" : dtype_name(type);
}

/* Blocks until the event has passed. */
Status backend_await(Backend *backend, Event *event);

/* Blocks until all that is queued on the stream is done. Not for steps: it creates an event. */
Status backend_drain(Backend *backend, Stream stream);

/* Copies on the compute stream and waits for that. For start-up and tests, not for steps. */
Status backend_copy_now(Backend *backend, CopyDirection direction, void *to, const void *from, size_t bytes);

#endif
