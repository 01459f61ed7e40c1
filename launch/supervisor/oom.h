/* Whether the kernel has lately killed for memory. It counts such kills for the whole machine. */
#ifndef LAUNCH_SUPERVISOR_OOM_H
#define LAUNCH_SUPERVISOR_OOM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t explained; /* the count of those that explain no death to come */
    int64_t seen;      /* a later reading, which takes its place once it is old */
    double seen_at;
} OomKills;

void oom_init(OomKills *kills);

/* Forgets kills once they are old, as they were a neighbour's. */
void oom_tend(OomKills *kills, double now);

/* Whether there is a recent kill, which then explains no other death. */
bool oom_claim(OomKills *kills);

#endif
