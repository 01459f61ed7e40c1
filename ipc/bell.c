/* Waking another process through a futex. */
#include "ipc/bell.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

uint32_t bell_read(const Bell *bell)
{
    return atomic_load(&bell->rings);
}

void bell_ring(Bell *bell)
{
    if (!bell)
        return;
    atomic_fetch_add(&bell->rings, 1);
    syscall(SYS_futex, &bell->rings, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void bell_wait(Bell *bell, uint32_t seen, double seconds)
{
    struct timespec timeout = clock_interval(seconds);
    syscall(SYS_futex, &bell->rings, FUTEX_WAIT, seen, &timeout, NULL, 0);
}
