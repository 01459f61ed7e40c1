/* The self-test that a run on a GPU goes through. Each operation's plain method is checked against the CPU
 * when the run first prepares it, so only what the run uses is checked.
 *
 * Every verdict goes at once into the memo for this kind of card, driver, libraries and build, which lies in
 * $XDG_CACHE_HOME/millrace. It holds for the one card that it was reached on. */
#ifndef TRAINER_SELFTEST_GATE_H
#define TRAINER_SELFTEST_GATE_H

#include "trainer/backend.h"

typedef struct Gate Gate;

/* Gives the backend its memo, which lasts until the gate is closed. */
Gate *gate_open(Backend *backend, BackendHost host);
void gate_close(Gate *gate);
const BackendHost *gate_host(const Gate *gate);

/* Fails if the plain method gives a wrong result. If only its recording does, the backend stops replaying. */
Status gate_admit(Gate *gate, const Call *call);

/* Whether another process can write into memory from allocate_shared. If not, the user is told why. */
bool gate_admits_ipc(Gate *gate);

/* For `launch selftest`, whose passes spare a run its own checks. */
void gate_note_operation(const Gate *gate, CallKind kind, DType precision);
void gate_note_ipc(const Gate *gate);

#endif
