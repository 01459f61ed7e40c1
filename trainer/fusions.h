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
    FUSIONS_ALL = (1 << 7) - 1,
};

#endif
