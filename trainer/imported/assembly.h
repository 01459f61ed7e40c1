/* Building one graph of a network file, step by step. Nothing in the description is trusted.
 *
 * A fault sticks to the network. Readers then give harmless values, so a step reads all that it needs, and
 * asks `assembly_failed` once before it adds nodes. */
#ifndef TRAINER_IMPORTED_ASSEMBLY_H
#define TRAINER_IMPORTED_ASSEMBLY_H

#include "trainer/models/models.h"

/* Precision follows PyTorch's autocast: products are narrow, sums and norms wide, and where the two meet the
 * result is wide. In rising order of who wins. */
typedef enum {
    WIDTH_ANY, /* constants and draws, which take that of what they meet */
    WIDTH_NARROW,
    WIDTH_WIDE,
} Width;

typedef struct {
    Value value;
    Width width;
} Result;

typedef struct {
    Network *network;
    const ModelOrder *order;
    const json_t *description;
    Result *results; /* of the steps before this one */
    size_t done;

    const json_t *step;  /* or a tensor's entry, while those are declared */
    const char *subject; /* what a message calls that */
    Value *inputs;       /* NULL where one is absent */
    int input_count;
    Width first_width; /* the first input's */
    Width width;       /* of the step's result: the widest of its inputs', unless the step says otherwise */
} Assembly;

/* ---- attributes.c: those of the current step ---- */

#define MOST_SIZE (1LL << 40)

void assembly_fail(const Assembly *self, const char *format, ...) PRINTF_LIKE(2);

static inline bool assembly_failed(const Assembly *self)
{
    return self->network->status != STATUS_OK;
}

/* Any whole number may be given by a formula of earlier steps' sizes, or as "classes". */
int64_t read_integer(const Assembly *self, const char *key, int64_t least, int64_t most);
Shape read_integers(const Assembly *self, const char *key, int64_t least, int64_t most);
double read_real(const Assembly *self, const char *key);
bool read_flag(const Assembly *self, const char *key);
const char *read_word(const Assembly *self, const char *key);

/* Its place among `choices`, which end with NULL. */
int read_choice(const Assembly *self, const char *key, const char *const *choices);

Shape read_shape(const Assembly *self, const char *key);
int read_axis(const Assembly *self, Value x);

/* ---- tensors.c ---- */

/* All of them, in the order of the module's state_dict, whether this graph reads them or not. */
void tensors_declare(Assembly *self);

/* The one that an attribute names. NULL after a failure. */
const Variable *tensor_named(const Assembly *self, const char *key, DType type);

bool tensor_is_of_head(Value x);

/* ---- steps.c, windows.c ---- */

enum { ANY_COUNT = 1 << 12 };

typedef struct {
    const char *op;
    Value (*build)(Assembly *self); /* NULL after a failure */
    int needed;                     /* inputs; any after these may be absent */
    int most;
} StepKind;

/* NULL if there is none. */
const StepKind *step_kind(const char *op);

/* An operand of a product by these weights, at the precision of that product. */
Value step_factor(Assembly *self, Value x, Value weights);
/* NULL for NULL. */
Value step_bias(Value bias);

Value step_conv(Assembly *self);
Value step_conv_transposed(Assembly *self);
Value step_max_pool(Assembly *self);
Value step_average_pool(Assembly *self);
Value step_resize(Assembly *self);

#endif
