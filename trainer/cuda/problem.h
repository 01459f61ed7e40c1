/* A convolution apart from its operands, and the other forms in which cuDNN may compute it sooner. */
#ifndef TRAINER_CUDA_PROBLEM_H
#define TRAINER_CUDA_PROBLEM_H

#include "trainer/calls/window.h"

/* In every direction x is the convolution's input or its gradient, w the weights', and y the output's. */
typedef enum { SIDE_X, SIDE_W, SIDE_Y, SIDE_COUNT } Side;

typedef struct {
    CallKind direction;
    DType type; /* of all three */
    int axes;   /* 2 or 3 */
    Volume volumes[SIDE_COUNT];
    Window window;
} ConvProblem;

const Tensor *conv_operand(const Call *call, Side side);
Side conv_result(CallKind direction);

ConvProblem conv_problem(const Call *call);
size_t conv_problem_bytes(const ConvProblem *problem, Side side);

/* Whether a tensor has 2^31 elements, from where on cuDNN has only its slowest weight gradient. */
bool conv_problem_is_huge(const ConvProblem *problem);

/* Zeroed, it is the convolution as it stands. */
typedef struct {
    /* For a stem, whose few channels suit no tensor core: pads those of x and w to a multiple of this. */
    int channels;
    /* Before that, moves each 2 x 2 pixels into the channels of one, which turns a stride of 2 into 1. */
    bool folds;
    /* Takes the batch in equal parts, of which none is huge. */
    bool splits;
} ConvForm;

bool form_takes(const ConvForm *form, const ConvProblem *problem);

/* What cuDNN is given. */
ConvProblem form_apply(const ConvForm *form, const ConvProblem *problem);

/* How x or w lies in a form that pads: folded[h, w, (i, j, c)] = plain[h * fold + i - padding, w * fold + j -
 * padding, c], and 0 where there is no such element. */
typedef struct {
    Volume plain;
    Volume folded;
    int fold;
    int padding[SPATIAL_AXES];
} Folding;

Folding form_folding(const ConvForm *form, const ConvProblem *problem, Side side);

#endif
