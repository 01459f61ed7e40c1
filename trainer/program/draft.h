/* Writes an expression (calls/expression.h), a term at a time. Equal inputs and equal steps are written once.
 */
#ifndef TRAINER_PROGRAM_DRAFT_H
#define TRAINER_PROGRAM_DRAFT_H

#include "trainer/program/program.h"

typedef struct {
    Instruction instruction;
    bool overflowed; /* it needs more inputs, steps or outputs than an expression has, and is of no use */
} Draft;

Draft draft_begin(void);

/* These yield terms. Every view has the shape of the space. */
int draft_read(Draft *draft, View from);
int draft_step(Draft *draft, ExpressionStep step);

void draft_store(Draft *draft, int term, View to);
void draft_sum(Draft *draft, int term, View to, float scale, bool accumulate);

/* Copies terms of another expression into a draft, with all that they depend on. */
typedef struct {
    Draft *draft;
    const Instruction *from;
    /* What each term has become, or NO_TERM. One that is set beforehand stands in for an input. */
    uint8_t terms[EXPRESSION_TERMS];
} Graft;

Graft graft_begin(Draft *draft, const Instruction *from);
int graft_term(Graft *graft, int term);

/* The term that an output or the sum takes, and the same with its storing. */
int graft_value(Graft *graft, int operand);
void graft_result(Graft *graft, int operand);

/* to = from, or with `adds` to += from. */
void program_assign(Program *program, View from, View to, bool adds);

typedef struct {
    View from;
    View to;
    bool adds;
} Assignment;

/* Whether the instruction is no more than that. */
bool instruction_is_assignment(const Instruction *instruction, Assignment *assignment);

#endif
