/* The ordered queue of collectives, which a thread of its own works through. */
#ifndef TRAINER_CPU_COLLECTIVES_H
#define TRAINER_CPU_COLLECTIVES_H

#include "trainer/backend.h"

typedef struct Collectives Collectives;

/* Meets the other ranks. A rank that is alone has no queue: it gets NULL, which the functions below take. */
Status collectives_join(const BackendHost *host, const Membership *membership, Collectives **collectives);

void collectives_leave(Collectives *collectives);

/* Fails whatever is still queued, and returns once no operand is in use. */
void collectives_abandon(Collectives *collectives);

/* After a failure the queue is empty, no operand is touched again, and every later call fails. */
Status collectives_run(Collectives *collectives, const Call *call);

/* Fails if a collective has. Never blocks. */
Status collectives_check(Collectives *collectives);

#endif
