/* What this process may use of the machine, under its CPU affinity and its control groups (v1 and v2). */
#ifndef BASE_MACHINE_H
#define BASE_MACHINE_H

#include <stdint.h>

typedef struct {
    int cores;                /* hardware threads; at least 1 */
    int physical_cores;       /* the same, with the threads of one core counted once */
    int64_t memory;           /* bytes in all */
    int64_t memory_available; /* bytes not in use now; file caches count as free */
} Machine;

Machine machine_describe(void);

/* The same, with /proc and /sys looked up under `root`. */
Machine machine_describe_at(const char *root);

/* How many compute threads it is worth. On a small machine even the second thread of a core is. */
static inline int machine_compute_cores(const Machine *machine)
{
    enum { SMALL_MACHINE_CORES = 4 };
    return machine->cores <= SMALL_MACHINE_CORES ? machine->cores : machine->physical_cores;
}

#endif
