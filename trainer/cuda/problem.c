/* The shapes of a convolution, and of its other forms. */
#include "trainer/cuda/problem.h"

#include "base/memory.h"

enum { FOLD = 2, MOST_FOLDED_CHANNELS = 4, PART_ALIGNMENT = 16 };

const Tensor *conv_operand(const Call *call, Side side)
{
    static const int operands[][SIDE_COUNT] = {
        [CALL_CONV] = {CONV_X, CONV_W, CONV_Y},
        [CALL_CONV_BACKWARD_DATA] = {CONV_BACKWARD_DATA_DX, CONV_BACKWARD_DATA_W, CONV_BACKWARD_DATA_DY},
        [CALL_CONV_BACKWARD_WEIGHTS] = {CONV_BACKWARD_WEIGHTS_X, CONV_BACKWARD_WEIGHTS_DW,
                                        CONV_BACKWARD_WEIGHTS_DY},
    };
    return &call->operands[operands[call->kind][side]];
}

Side conv_result(CallKind direction)
{
    return direction == CALL_CONV ? SIDE_Y : direction == CALL_CONV_BACKWARD_DATA ? SIDE_X : SIDE_W;
}

ConvProblem conv_problem(const Call *call)
{
    const Tensor *x = conv_operand(call, SIDE_X);
    ConvProblem problem = {
        .direction = call->kind,
        .type = x->type,
        .axes = x->shape.rank == SPATIAL_AXES + 2 ? 3 : 2,
        .window = call->params.conv.window,
    };
    for (Side side = 0; side < SIDE_COUNT; side++)
        problem.volumes[side] = volume_of(conv_operand(call, side)->shape);
    return problem;
}

size_t conv_problem_bytes(const ConvProblem *problem, Side side)
{
    const Volume *volume = &problem->volumes[side];
    return (size_t)volume_rows(volume) * (size_t)volume->channels * dtype_bytes(problem->type);
}

bool conv_problem_is_huge(const ConvProblem *problem)
{
    size_t most = INT32_MAX * dtype_bytes(problem->type);
    return conv_problem_bytes(problem, SIDE_X) > most || conv_problem_bytes(problem, SIDE_Y) > most;
}

/* The fewest parts that each start where cuDNN can read. If there are none, the problem comes back whole. */
static ConvProblem split(const ConvProblem *problem)
{
    int samples = problem->volumes[SIDE_X].samples;
    for (int parts = 2; parts <= samples; parts++) {
        ConvProblem part = *problem;
        part.volumes[SIDE_X].samples = part.volumes[SIDE_Y].samples = samples / parts;
        if (samples % parts == 0 && !conv_problem_is_huge(&part) &&
            conv_problem_bytes(&part, SIDE_X) % PART_ALIGNMENT == 0 &&
            conv_problem_bytes(&part, SIDE_Y) % PART_ALIGNMENT == 0)
            return part;
    }
    return *problem;
}

bool form_takes(const ConvForm *form, const ConvProblem *problem)
{
    const Volume *x = &problem->volumes[SIDE_X];
    const int *stride = problem->window.stride;
    if (form->splits)
        return split(problem).volumes[SIDE_X].samples < x->samples;
    if (!form->channels)
        return true;
    if (x->channels >= form->channels || x->channels != problem->volumes[SIDE_W].channels ||
        volume_rows(x) > INT32_MAX / form->channels)
        return false;
    return !form->folds ||
           (x->channels <= MOST_FOLDED_CHANNELS && stride[AXIS_HEIGHT] == FOLD && stride[AXIS_WIDTH] == FOLD);
}

ConvProblem form_apply(const ConvForm *form, const ConvProblem *problem)
{
    if (form->splits)
        return split(problem);
    ConvProblem formed = *problem;
    Volume *x = &formed.volumes[SIDE_X];
    Volume *w = &formed.volumes[SIDE_W];
    /* The folded x has the padding written out, as that need not be whole pixels of its own. */
    for (int axis = AXIS_HEIGHT; form->folds && axis <= AXIS_WIDTH; axis++) {
        w->size[axis] = formed.window.kernel[axis] = (int)divide_up(w->size[axis], FOLD);
        x->size[axis] = formed.volumes[SIDE_Y].size[axis] + w->size[axis] - 1;
        x->channels *= FOLD;
        formed.window.stride[axis] = 1;
        formed.window.padding[axis] = 0;
    }
    if (form->channels)
        x->channels = w->channels = (int)round_up((size_t)x->channels, (size_t)form->channels);
    return formed;
}

Folding form_folding(const ConvForm *form, const ConvProblem *problem, Side side)
{
    ConvProblem formed = form_apply(form, problem);
    Folding folding = {problem->volumes[side], formed.volumes[side], form->folds ? FOLD : 1, {0}};
    for (int axis = 0; side == SIDE_X && axis < SPATIAL_AXES; axis++)
        folding.padding[axis] = problem->window.padding[axis] - formed.window.padding[axis];
    return folding;
}
