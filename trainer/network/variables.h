/* The variables that all of a task's networks share, and where each lies in the training state.
 *
 * Building a network declares the variables that it names. variables_arrange then gives them their places,
 * after which networks can only look them up. */
#ifndef TRAINER_NETWORK_VARIABLES_H
#define TRAINER_NETWORK_VARIABLES_H

#include "base/weights.h"
#include "trainer/calls/calls.h"

typedef enum {
    INIT_DEFAULT,   /* the layer's choice */
    INIT_CONSTANT,  /* `scale` itself */
    INIT_UNIFORM,   /* from -scale to scale */
    INIT_NORMAL,    /* with standard deviation `scale` */
    INIT_DIAGONAL,  /* a square matrix with `scale` on its diagonal, and `elsewhere` */
    INIT_DIRECTION, /* rows of length `scale`, pointing anywhere */
} InitKind;

typedef struct {
    InitKind kind;
    float scale;
    float elsewhere;
} Init;

/* In the order of their sections in the state. */
typedef enum {
    ROLE_TRAINED,
    ROLE_FROZEN,
    ROLE_AVERAGE, /* moving averages of the parameters, laid out like them */
    ROLE_EMA,     /* model.ema's averages: laid out like the trained parameters, and then like ROLE_BUFFER */
    ROLE_QUEUE,   /* fp32 rows, of which each step replaces the oldest */
    ROLE_OPTIMIZER,    /* the slots, each laid out like the trained parameters, and the loss scale */
    ROLE_BUFFER,       /* fp32, and updated by the forward pass */
    ROLE_BUFFER_COUNT, /* the same, but i64 */
    ROLE_COUNTER,      /* the optimizer's, i64 */
    ROLE_CONSTANT,     /* an imported network's: fp32, or i32 places along an axis */
    ROLE_COUNT
} Role;

typedef struct Variable {
    StateTensor tensor; /* its name is the checkpoint's */
    Role role;
    Init init;
    int64_t init_count; /* if not 0, the elements after that many start as 0 */
    int group;          /* of the optimizer */
    int depth; /* of a parameter: 0 before the first block, then its block's number from 1, and one more after
                  the last */
    size_t index;
    const struct Variable *followed; /* what an average is of */
    const struct Variable *ema;      /* its own average under model.ema, or NULL */
    int64_t arrivals;                /* a queue's new rows in each step */
    size_t arrivals_offset;          /* where those wait, among all queues' */
    int64_t most_index;              /* of i32 places */
} Variable;

enum { VARIABLES_MAX_SLOTS = 2 };

/* Parameters that the optimizer treats alike. */
typedef struct {
    double rate; /* at the top of the schedule */
    double decay;
    bool waits; /* while the head trains alone */
} Group;

typedef struct {
    Variable **items; /* in the order of declaration */
    size_t count;
    size_t capacity;
    Adaptable adaptable;
    float average_momentum;
    size_t arrivals_bytes;
    int blocks;
    Group groups[OPTIMIZER_MAX_GROUPS];
    int group_count;

    bool arranged;
    size_t sections[ROLE_COUNT + 1]; /* where each role starts, and the last one ends */
    int slot_count;
    /* NULL if the network is not to be trained. */
    const Variable *loss_scale;
    const Variable *updates;
    const Variable *streak;
    const Variable *head_updates; /* NULL also without optimizer.head_epochs */
} Variables;

/* These stand in place of CHECKPOINT_MODEL_PREFIX for the moving average and for queues, which are not
 * exported. */
#define VARIABLES_AVERAGE_PREFIX "momentum."
#define VARIABLES_QUEUE_PREFIX "queue."

/* The same for what training has made of a variable whose average is stored under its name. */
#define VARIABLES_TRAINED_PREFIX "trained."

/* NULL if there is none. */
const Variable *variables_find(const Variables *variables, const char *name);
const Variable *variables_declare(Variables *variables, const Variable *variable);

/* Applies model.freeze and the optimizer's groups, and declares the optimizer's state and the averages. The
 * parameters must have their depths. */
Status variables_prepare_training(Variables *variables, const Settings *settings, float loss_scale);

void variables_arrange(Variables *variables);

/* Writes every variable's initial value, a function of the seed and its name, and zeros between them. What is
 * averaged must then be started with variables_start_averages. */
void variables_initialize(const Variables *variables, uint64_t seed, void *block);

/* The variable as checkpoints and files of weights know it. An average under model.ema and the variable that
 * it follows change names there, so that whatever reads "model.*" gets the average. */
StateTensor variable_stored(const Variable *variable);

/* Starts all that is averaged at what `block` holds under the stored names "model.*". */
void variables_start_averages(const Variables *variables, void *block);

/* Kernels trust an index, so this must pass for any state that has come from a file. */
Status variables_check_indices(const Variables *variables, const void *block);

void variables_free(Variables *variables);

static inline size_t variables_section_bytes(const Variables *variables, Role first, Role last)
{
    return variables->sections[last + 1] - variables->sections[first];
}

/* Also the size of their gradients, and of each of the optimizer's slots. */
static inline size_t variables_trained_bytes(const Variables *variables)
{
    return variables_section_bytes(variables, ROLE_TRAINED, ROLE_TRAINED);
}

static inline bool variable_is_parameter(const Variable *variable)
{
    return variable->role == ROLE_TRAINED || variable->role == ROLE_FROZEN;
}

/* Without CHECKPOINT_MODEL_PREFIX, of a parameter. */
static inline const char *variable_name(const Variable *variable)
{
    return variable->tensor.name + sizeof CHECKPOINT_MODEL_PREFIX - 1;
}

/* Whether a parameter holds filters or a linear map, as against a bias, a norm's factors, a token or
 * positions. */
bool variable_is_matrix(const Variable *variable);

/* Whether a parameter is one of a layer whose size follows the classes, or of all that is added to a
 * backbone. */
bool variable_in_head(const Variables *variables, const Variable *variable);

#endif
