/* One variant of a case at one size, as a call on host memory, and the judgement of its results. */
#ifndef TRAINER_SELFTEST_TRIAL_H
#define TRAINER_SELFTEST_TRIAL_H

#include "trainer/selftest/cases.h"

typedef struct {
    const Case *source;
    const Size *size;
    DType precision;
    int variant; /* below trial_variants() */
} TrialSpec;

typedef struct {
    TrialSpec spec;
    Call call; /* each operand has host memory of its own */
    /* Whose memory each operand uses on the device: its own index, unless it is in place. */
    int home[CALL_MAX_OPERANDS];
} Trial;

int trial_variants(const Case *source, DType precision);

/* Equal specs give equal values. Returns false, with nothing to free, if the variant is not allowed. */
bool trial_create(const TrialSpec *spec, bool fp32_weights, Trial *trial);
void trial_free(Trial *trial);

/* The call in words, for messages. The caller frees it. */
char *trial_describe(const Trial *trial);

/* Fails at the first output element that is further from the expected one than rounding explains, which
 * includes that of the factors if `tf32`. Raises `worst` to each error, as a part of what is allowed. */
Status trial_compare(const Trial *actual, const Trial *expected, bool tf32, double *worst);

#endif
