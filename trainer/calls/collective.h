/* Collectives. They join one ordered queue, each after the work that precedes it. */
#ifndef TRAINER_CALLS_COLLECTIVE_H
#define TRAINER_CALLS_COLLECTIVE_H

#include "trainer/calls/common.h"

typedef struct {
    bool background; /* later work goes on meanwhile, and leaves the operands alone until a wait */
} CollectiveParams;

enum { ALL_REDUCE_X };               /* x (fp32) = its sum over the ranks, with the same bits on each */
enum { ALL_GATHER_X, ALL_GATHER_Y }; /* y [ranks, ...] = every rank's x, of any type */
enum { BROADCAST_X };                /* x = rank 0's x, of any type */
/* CALL_COLLECTIVE_WAIT has no operands: later work waits for the whole queue. */

/* clang-format off */
#define COLLECTIVE_PARAMS CollectiveParams collective;

#define COLLECTIVE_CALLS(ROW, PORTABLE_ROW)             \
    ROW(CALL_ALL_REDUCE, all_reduce, BOTH("x"))         \
    ROW(CALL_ALL_GATHER, all_gather, IN("x"), OUT("y")) \
    ROW(CALL_BROADCAST, broadcast, BOTH("x"))           \
    ROW(CALL_COLLECTIVE_WAIT, collective_wait, {0})
/* clang-format on */

#endif
