/* The process's policy and fault. */
#include "storage/policy.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"

static struct {
    StoragePolicy policy;
    pthread_mutex_t lock;
    _Atomic Status fault; /* set after its message */
    char *message;
} storage = {.lock = PTHREAD_MUTEX_INITIALIZER};

void storage_configure(StoragePolicy policy)
{
    storage.policy = policy;
    storage.fault = STATUS_OK;
}

const StoragePolicy *storage_policy(void)
{
    return &storage.policy;
}

void storage_notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = string_vformat(format, arguments);
    va_end(arguments);
    if (storage.policy.notice)
        storage.policy.notice(text);
    free(text);
}

bool storage_is_interrupted(void)
{
    return storage.policy.interrupted && storage.policy.interrupted();
}

Status storage_fail(Status status)
{
    pthread_mutex_lock(&storage.lock);
    if (storage.fault == STATUS_OK) {
        free(storage.message);
        storage.message = string_copy(error_message());
        storage.fault = status;
    }
    pthread_mutex_unlock(&storage.lock);
    return status;
}

Status storage_fault(void)
{
    Status fault = storage.fault;
    return fault == STATUS_OK ? STATUS_OK : FAIL(fault, "%s", storage.message);
}
