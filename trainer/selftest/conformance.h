/* The conformance suite: does a backend do what trainer/calls says?
 *
 * Each trial runs one call on generated operands that lie between guard bytes, with outputs and scratch
 * poisoned. The results must be the oracle's, to within rounding; inputs and guards must be untouched; and a
 * second run, over other poison, must give the same bits. */
#ifndef TRAINER_SELFTEST_CONFORMANCE_H
#define TRAINER_SELFTEST_CONFORMANCE_H

#include "trainer/backend.h"

/* Whose results count as right. */
typedef struct {
    /* Carries out a call whose operands are in host memory and do not overlap. */
    Status (*compute)(Backend *backend, const Call *call);
    Backend *backend; /* passed on; if NULL, convolution weights come as fp32 */
} Oracle;

typedef struct {
    /* Under test. For collectives it, and the oracle's, must have joined as the only rank. */
    Backend *backend;
    Oracle oracle;
    /* As in Job. Calls that a fast method does not take are passed over. */
    const char *method;
    bool replay; /* also demand the same bits from a recording, if the backend makes them */
    bool brief;  /* every size, but few variants */

    int trials;             /* counted as they pass */
    double worst;           /* the largest error so far, as a part of what is allowed */
    const char *taken;      /* the latest call's method, as the backend names it */
    bool misbehaved;        /* the latest failure came from running a call, and not from making it ready */
    char replay_fault[256]; /* what first went wrong with a recording, which also clears `replay` */
} Conformance;

/* Runs every case of one operation. A failure's message gives the call and the first wrong element; an
 * operation without a case fails too. A faulty recording does not: see `replay_fault`. */
Status conformance_check(Conformance *suite, CallKind kind, DType precision);

bool conformance_allows_tf32(CallKind kind);

/* Takes the results of a backend's plain methods as right. */
Oracle conformance_oracle(Backend *backend);

/* Runs one call whose operands are in host memory by its plain method, and brings its outputs back. */
Status conformance_compute(Backend *backend, const Call *call);

#endif
