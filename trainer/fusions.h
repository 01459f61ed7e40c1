/* The fusions that a backend may ask of the compiler. A program is right without any of them. */
#ifndef TRAINER_FUSIONS_H
#define TRAINER_FUSIONS_H

enum {
    FUSION_FOLDED_NORMS = 1 << 0, /* in inference, into the weights of the convolution before them */
    FUSION_CONV_TAILS = 1 << 1, /* a convolution adds a residual and activates; a matrix product activates */
    FUSION_NORM_TAILS = 1 << 2, /* a norm layer does both, and its gradient goes back through them */
    FUSION_DIRECT_WRITES = 1 << 3, /* calls write or add their results where those end up */
    FUSION_EXPRESSIONS = 1 << 4,   /* chains of work on elements are one call */
    FUSION_LAYER_NORMS = 1 << 5,   /* with their scale and shift, they are one call each way */
    FUSION_PIECES = 1 << 6,        /* the gradients of slices are joined, and not padded and added */
    FUSIONS_USUAL = (1 << 7) - 1,

    /* These pay where a pass over memory, or a launch, costs more than any arithmetic. */
    FUSION_GRADIENT_TAILS = 1 << 7,    /* a one-tap convolution's gradient adds another, and takes a slope */
    FUSION_LAYER_NORM_SUMS = 1 << 8,   /* a layer norm adds up its input, and its gradient adds another */
    FUSION_NORM_COEFFICIENTS = 1 << 9, /* the call that finds a batch's moments goes on to those */
    FUSIONS_ALL = (1 << 10) - 1,

    /* The schemes, which pay only on some cards and networks. A run tries them out (learner/schemes.c). */
    SCHEME_FOLD_BATCHES = 1 << 10,  /* norm layers are folded in training too */
    SCHEME_SECOND_STREAM = 1 << 11, /* the gradients of weights are computed beside the rest */
};

/* From so many outputs on, the passes that folding a norm layer saves take longer than the launches it adds.
 */
enum { FOLDED_PER_MULTIPROCESSOR = 1 << 17 };

#endif
