/* The blocks of device memory in which a program's buffers lie. */
#ifndef TRAINER_PROGRAM_REGIONS_H
#define TRAINER_PROGRAM_REGIONS_H

#include "trainer/network/variables.h"
#include "trainer/task.h"

typedef enum {
    REGION_ARENA, /* shared by all programs, and planned by liveness within each */
    REGION_STATE, /* the variables */
    REGION_STEP,  /* a StepFigures; the gradients, laid out like the trained parameters; what queues await */
    REGION_COUNT
} Region;

/* The smallest aligned operand. */
typedef float Cell[TENSOR_ALIGNMENT / sizeof(float)];

/* The small figures of a step. From `votes` on they are summed over the ranks with the first gradients. */
typedef struct {
    Cell control;
    Cell squares;
    Cell loss_scale; /* that the step used */
    float terms[OPTIMIZER_MAX_GROUPS][GROUP_TERMS];
    Cell head_only;
    Cell votes;
    Cell meters[TASK_MAX_METERS];
} StepFigures;

_Static_assert(sizeof(StepFigures) % sizeof(Cell) == 0, "every figure is aligned");

/* Where in the step's region a parameter's gradient, or the arrivals of a queue, await the update. */
static inline size_t step_offset_of(const Variables *variables, const Variable *variable)
{
    if (variable->role == ROLE_QUEUE)
        return sizeof(StepFigures) + variables_trained_bytes(variables) + variable->arrivals_offset;
    return sizeof(StepFigures) + variable->tensor.offset;
}

#endif
