/* A futex by which one process wakes another. Every wait has a timeout, because the ringer may die between
 * changing the state and ringing.
 *
 *     uint32_t seen = bell_read(bell);
 *     if (!has_work())
 *         bell_wait(bell, seen, 0.1);
 */
#ifndef IPC_BELL_H
#define IPC_BELL_H

#include <stdint.h>

typedef struct Bell {
    _Atomic uint32_t rings;
} Bell;

uint32_t bell_read(const Bell *bell);

/* Wakes every waiter. `bell` may be NULL. */
void bell_ring(Bell *bell);

/* Returns when the bell has been rung since `seen` was read, at the timeout, or on a signal. */
void bell_wait(Bell *bell, uint32_t seen, double seconds);

#endif
