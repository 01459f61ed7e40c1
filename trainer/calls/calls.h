/* The calls that every backend implements.
 *
 * They come in families, which the build finds and lists in families.h. Each is a header in this folder that
 * says what its calls compute. Its macro NAME_CALLS has a ROW for each: the kind, the name, and the operands
 * in the words of calls.c. A PORTABLE_ROW has its kernel in the same header (portable.h). NAME_PARAMS, if the
 * family has it, adds members to CallParams.
 *
 * Activations are dense and channels-last: [N, C], [N, H, W, C] or [N, D, H, W, C]. In the comments, T is the
 * run's precision (fp32, bf16 or fp16), "rows" are all axes but the last, S is the spatial axes taken as one,
 * and an operand marked ? may be absent. Arithmetic is in fp32 whatever T is. Reductions have a fixed order.
 * Operands start on a multiple of TENSOR_ALIGNMENT bytes, and overlap only where a comment allows it. */
#ifndef TRAINER_CALLS_CALLS_H
#define TRAINER_CALLS_CALLS_H

#include "trainer/calls/common.h"
#include "trainer/calls/families.h"

enum { CALL_MAX_OPERANDS = 11 };

#define CALL_ENUMERATOR(KIND, ...) KIND,
typedef enum { FOR_CALLS(CALL_ENUMERATOR, CALL_ENUMERATOR) CALL_COUNT } CallKind;

typedef union {
    float value; /* for any call whose one parameter is a number */
    FAMILY_PARAMS
} CallParams;

/* One operation on particular tensors. */
typedef struct {
    CallKind kind;
    CallParams params;
    Tensor operands[CALL_MAX_OPERANDS];
} Call;

typedef enum { ACCESS_NONE, ACCESS_READ, ACCESS_WRITE, ACCESS_UPDATE } Access;

const char *call_name(CallKind kind);
const char *call_operand_name(CallKind kind, int operand);
bool call_is_collective(CallKind kind);

static inline bool call_convolves(CallKind kind)
{
    return kind >= CALL_CONV && kind <= CALL_CONV_BACKWARD_WEIGHTS;
}

static inline bool call_is_attention(CallKind kind)
{
    return kind == CALL_ATTENTION || kind == CALL_ATTENTION_BACKWARD;
}

/* Whether the output may lie exactly over the input, if they have one type and size. */
bool call_may_overwrite(CallKind kind, int output, int input);

/* How the call uses an operand; ACCESS_NONE if it is absent. */
Access call_access(const Call *call, int operand);

/* T: the 16-bit type of any operand, or else fp32. */
DType call_precision(const Call *call);

/* The operand that counts the live rows of a call on sparse tensors, or NULL; and whether it counts those of
 * `operand`. */
const Tensor *call_live(const Call *call);
bool call_is_sparse_in(const Call *call, int operand);

/* For operands in host memory: the call with those cut to their live rows. */
Call call_live_part(const Call *call);

#endif
