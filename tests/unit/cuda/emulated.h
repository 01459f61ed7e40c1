/* What the tests of the CUDA backend share: the plug-in, loaded as the trainer loads it, on the emulation. */
#ifndef TESTS_UNIT_CUDA_EMULATED_H
#define TESTS_UNIT_CUDA_EMULATED_H

#include "tests/support/expect.h"

#include <stdlib.h>

#include "ipc/plugin.h"
#include "trainer/backend.h"

/* Calls a function of the backend's table, which must succeed. */
#define MUST(backend, function, ...) \
    EXPECT_OK(backend_check(backend, (backend)->table->function(backend, __VA_ARGS__)))

static inline const BackendTable *emulated_table(void)
{
    const BackendTable *table = NULL;
    int devices = 0;
    setenv(PLUGIN_FOLDER_VARIABLE, EMULATION_FOLDER, true);
    EXPECT_OK(cuda_backend_load(&table, &devices));
    return table;
}

static inline Backend *emulated_open(BackendOptions options)
{
    const BackendTable *table = emulated_table();
    Backend *backend = NULL;
    EXPECT_OK(backend_check(&(Backend){.table = table}, table->open(&options, &backend)));
    return backend;
}

static inline Tensor device_floats(Backend *backend, int64_t count)
{
    Tensor tensor = {NULL, DTYPE_F32, SHAPE(count)};
    MUST(backend, allocate, tensor_bytes(&tensor), &tensor.data);
    return tensor;
}

/* For calls that need no preparation. */
static inline void queue_call(Backend *backend, Call call)
{
    MUST(backend, kernels[call.kind].run, &(Job){.call = call});
}

static inline void queue_fill(Backend *backend, Tensor tensor, float value)
{
    queue_call(backend, (Call){CALL_FILL, {.value = value}, {tensor}});
}

static inline float last_float(Backend *backend, Tensor tensor)
{
    float value = 0;
    EXPECT_OK(backend_copy_now(backend, COPY_TO_HOST, &value,
                               (float *)tensor.data + tensor_count(&tensor) - 1, sizeof value));
    return value;
}

#endif
