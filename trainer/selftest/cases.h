/* The language in which the files in cases/ describe the calls to try.
 *
 * A case gives an operation's operands and a list of sizes. Its variants are all combinations of its choices
 * and of the freedoms of its operands: absent or not, fp32 or not, in place or not. */
#ifndef TRAINER_SELFTEST_CASES_H
#define TRAINER_SELFTEST_CASES_H

#include "base/memory.h"
#include "base/random.h"
#include "trainer/calls/calls.h"

/* The extents that an operand's `axes` refer to. A list of sizes ends with one that has no channels. Its
 * first two are small and meet every variant: one for the scalar paths and one for the vector paths. */
typedef struct {
    int n;
    int d;
    int h;
    int w;
    int c;
    int k;
    int groups;
    Window window;
} Size;

typedef enum {
    AS_T = 1,
    AS_T_OR_F32, /* both are tried */
    AS_WEIGHTS,  /* values that T can hold, in the type that the backend takes */
    AS_F32,
    AS_U8,
    AS_I32,
    AS_I64,
} TypeRule;

/* What an output's error is measured against. */
typedef enum {
    AGAINST_TENSOR, /* its largest element */
    AGAINST_ROW,    /* the largest along the last axis, for tables whose rows are different things */
    AGAINST_ITSELF,
    AGAINST_NOTHING, /* it must be exact */
} Yardstick;

/* Draws one element. */
typedef double Content(Random *random, const Size *size);

typedef struct {
    TypeRule type;
    /* A character an axis: a field of Size; t, r, s for the kernel; o, p, q for the window's output; g for
     * the channels of a group; or a digit. An axis of extent 0 is left out, so one rule serves 2D and 3D. */
    const char *axes;
    Content *content; /* NULL: content_smooth */
    bool optional;
    /* An output is tried over every input that call_may_overwrite allows, and over these: OPERAND(a) | ... */
    unsigned may_be;
    Yardstick against;
} OperandRule;

#define OPERAND(index) (1U << (index))

/* What a call should compute, in plain loops that share no arithmetic with its kernels. `v` holds each
 * operand as doubles, or NULL if it is absent. Pure outputs start as zeros. */
typedef void Reference(const Call *call, double *const v[]);

typedef struct {
    CallKind kind;
    const Size *sizes;
    OperandRule operands[CALL_MAX_OPERANDS];
    CallParams params;
    Reference *reference; /* for the unit tests; may be NULL if tests/support or another case has it */

    /* The three hooks may be NULL. `choice` runs from 0 to choices - 1. */
    int choices;
    /* Completes the parameters and shapes. Returns false for a combination that the call does not allow. */
    bool (*choose)(Call *call, const Size *size, int choice);
    /* Edits the drawn contents, where they must fit together. */
    void (*arrange)(const Call *call, Random *random, int choice);
    /* Tells the output elements that the call leaves open, given the oracle's results. */
    bool (*unspecified)(const Call *expected, int operand, int64_t index);

    double tolerance;   /* of fp32 arithmetic, as a fraction of the yardstick; 0: the usual */
    bool rounds_midway; /* an intermediate result may be kept in T, whatever the outputs' types */
    int inner_products; /* that lie between the inputs and the last one, and may use TF32 too */
} Case;

/* cases/NAME.c defines the list NAME_cases, which ends with a case that has no sizes. The build gathers them
 * here, and NULL follows the last. */
extern const Case *const case_lists[];

/* ---- What several lists share ---- */

enum { ACTIVATIONS = ACTIVATION_SILU + 1 };

/* Sizes of an activation, whose axes are "ndhwc". */
extern const Size activation_sizes[];
/* Only the first two of those. */
extern const Size small_sizes[];

/* clang-format off */
#define WINDOW_2D(kernel, stride, padding) {{1, kernel, kernel}, {1, stride, stride}, {0, padding, padding}}
/* clang-format on */

Content content_smooth;   /* mean 0 and variance 1, with no outliers */
Content content_positive; /* from 0.5 to 1.5 */
/* Quarters from -8 to 8. Sums and products of a few are exact, so every backend meets ties and the corners of
 * activations at the same elements. */
Content content_grid;
Content content_extreme; /* up to 120 either way, where a plain exp overflows */
Content content_some_nan;
Content content_byte;
Content content_key;
Content content_count; /* a whole number below 100 */

/* Elements of a tensor in host memory, of any type. Writing rounds to nearest. */
double element_get(const Tensor *tensor, int64_t index);
void element_set(const Tensor *tensor, int64_t index, double value);
double element_rounded(double value, DType type);

/* Moves grid values into the activation's range, as if they were its outputs. `y` may be absent. */
void arrange_activated(const Tensor *y, Activation activation);

#endif
