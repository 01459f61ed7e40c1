/* A backend made of the references, into whose CALL_NORM_APPLY a fault can be planted. */
#ifndef TESTS_SUPPORT_FAULTY_BACKEND_H
#define TESTS_SUPPORT_FAULTY_BACKEND_H

#include "trainer/backend.h"

typedef enum {
    FAULT_NONE,
    FAULT_INEXACT,
    FAULT_SKIPS_LAST,
    FAULT_OVERRUN,
    FAULT_OVERRUNS_SCRATCH,
    FAULT_CHANGES_INPUT,
    FAULT_TRUSTS_SCRATCH,
    FAULT_NOT_IN_PLACE,
    FAULT_LOSES_NAN,
    FAULT_EMPTY_RECORDING,
} Fault;

/* There is only one, which needs no closing. The faults are for fp32. */
Backend *faulty_backend(Fault fault);

#endif
