/* The watch on the progress board, for stages that hang. */
#ifndef LAUNCH_SUPERVISOR_WATCH_H
#define LAUNCH_SUPERVISOR_WATCH_H

#include "launch/supervisor/deaths.h"

/* What has been heard of one process. */
typedef struct {
    int64_t generation;
    uint64_t beats;     /* on the board, when last read */
    double cpu_seconds; /* used, when its silence was last judged */
    double heard_at;    /* its latest beat, or excuse */
    bool slow_disk_reported;
    bool silence_reported;
} Pulse;

typedef struct {
    const Brief *brief;
    Lifecycle *run;
    const Segments *segments;
    Stages *stages;
    Deaths *deaths;

    Pulse pulses[BOARD_ROWS];
    double flowing_at;   /* when the ranks were last seen to do more than wait for each other */
    double unblocked_at; /* and when none of them waited */
    uint64_t validated_batches;
} Watch;

/* Follows the step, and replaces what hangs. A deadlock here counts only if all other nodes have one too. */
void watch_board(Watch *self, bool others_deadlocked);

/* Whether this node's ranks have done nothing but wait for other ranks for too long. */
bool watch_deadlocked(const Watch *self);

#endif
