/* How long each term of an expression is needed, and so which terms can share a slot of a kernel's memory. */
#ifndef TRAINER_CALLS_EXPRESSION_LIVES_H
#define TRAINER_CALLS_EXPRESSION_LIVES_H

#include "trainer/calls/calls.h"

enum { NEVER_READ = 0, READ_AT_END = EXPRESSION_TERMS };

typedef struct {
    /* The last step to read each term, by that step's own term. One that no result depends on is NEVER_READ,
     * and a result is READ_AT_END. */
    uint8_t last_readers[EXPRESSION_TERMS];
    uint8_t slots[EXPRESSION_TERMS]; /* a step may get that of one of its arguments */
    int slot_count;
} TermLives;

/* `lasting` has a bit for each term that must have a slot to itself. */
TermLives expression_lives(const Call *call, uint32_t lasting);

#endif
