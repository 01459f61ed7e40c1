/* The operands that calls have only for the fusions of a GPU (fusions.h). The CPU never asks for those, so
 * its kernels do without them, and they are dealt with before and after, in plain loops. */
#ifndef TRAINER_CPU_EXTRAS_H
#define TRAINER_CPU_EXTRAS_H

#include "trainer/calls/calls.h"

/* The call as a kernel is to get it. */
Call extras_leave_out(const Call *call);

void extras_begin(const Call *call);
void extras_end(const Call *call);

#endif
