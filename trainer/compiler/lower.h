/* What an operation's lowering rule works with: the views that its inputs have, and the program that it
 * appends to. */
#ifndef TRAINER_COMPILER_LOWER_H
#define TRAINER_COMPILER_LOWER_H

#include "trainer/compiler/compile.h"
#include "trainer/network/operation.h"
#include "trainer/program/draft.h"

struct Lowering {
    Program *program;
    const CompileOptions *options;
    /* By value. */
    View *views;
    View *copies; /* the latest that a call has needed */
};

static inline View lower_view(const Lowering *lowering, Value x)
{
    return lowering->views[x->number];
}

/* Every output gets its view this way, or by lower_output. */
static inline void lower_define(Lowering *lowering, Value y, View view)
{
    lowering->views[y->number] = view;
}

/* A view of x that is dense with its axes in that order, from the outermost in. It is a copy if need be. */
View lower_ordered(Lowering *lowering, Value x, Axes order, DType type);

/* How a call sees a tensor's axes. */
typedef enum { AS_THEY_ARE, CHANNELS_LAST } Arrangement;

/* Dense operands for calls, and absent ones for NULL. An input is copied unless it lies so already. */
View lower_input(Lowering *lowering, Value x, Arrangement arrangement);
View lower_input_as(Lowering *lowering, Value x, Arrangement arrangement, DType type);
View lower_output(Lowering *lowering, Value y, Arrangement arrangement);

/* The value, if there is one and anything reads it. */
static inline Value if_read(Value y)
{
    return y && y->readers > 0 ? y : NULL;
}

#endif
