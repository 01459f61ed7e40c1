/* A task's network on a device: its state, its plans, and the programs that train it and infer with it.
 *
 * A step is queued and, later, retired: only learner_retire waits for the device. All ranks make the same
 * calls in the same order, except for learner_infer, which involves no other rank. */
#ifndef TRAINER_LEARNER_H
#define TRAINER_LEARNER_H

#include "base/text.h"
#include "base/weights.h"
#include "trainer/executable.h"
#include "trainer/task.h"

enum { LEARNER_VOTES = 8, LEARNER_MAX_QUEUED_STEPS = 2 };

typedef struct {
    Backend *backend;
    const Task *task;
    TaskContext context;
    DType precision;
    bool inference_only; /* no gradients and no optimizer state */
    bool replay;         /* these two as in Executable */
    Gate *gate;
} LearnerOptions;

/* All training state on the device, as one block: weights, buffers and optimizer slots in fp32, then
 * counters. Bytes between tensors are zero. */
typedef struct {
    const StateTensor *tensors;
    size_t tensor_count;
    void *memory; /* NULL until learner_allocate */
    size_t bytes;
    size_t float_bytes; /* the fp32 part; like `bytes`, a multiple of TENSOR_ALIGNMENT */
    int64_t parameters;
    const Adaptable *adaptable;
} State;

/* Device memory that the plans so far need. */
typedef struct {
    size_t state;
    size_t gradients;
    size_t activations;
    size_t scratch;
    size_t total;
} MemoryPlan;

/* Declares the network's state. A model that does not exist or does not fit the settings is
 * STATUS_BAD_INPUT. */
Status learner_create(const LearnerOptions *options, Learner **learner);
void learner_destroy(Learner *learner);

/* Plans an entry point for batches laid out like this one. A batch with no plan gets one when it comes. */
Status learner_plan(Learner *learner, Entry entry, const Batch *batch);
MemoryPlan learner_memory(const Learner *learner);

/* Takes the device memory. If there is too little, says what is needed, what is free, and which
 * data.accumulate would fit. */
Status learner_allocate(Learner *learner);

const State *learner_state(const Learner *learner);

/* Writes the state of a new run to `block`, host memory of the state's size. It depends on the seed alone. */
void learner_initial_state(const Learner *learner, void *block);

/* The same, and then with the tensors of the network file and of the file `weights`, which may be "". Sets
 * `*head_is_new` if there is such a file and none has a head that fits. */
Status learner_starting_state(const Learner *learner, const char *weights, void *block, bool *head_is_new);

/* Must pass for a state that has come from any file, before it is used. */
Status learner_check_state(const Learner *learner, const void *block);

/* For `launch check`, after planning ENTRY_TRAIN: a table of layers, output shapes and parameter counts. The
 * caller frees it. */
char *learner_describe(const Learner *learner);

/* Likewise: a table of the optimizer's groups, and of what is frozen. */
char *learner_describe_groups(const Learner *learner);

/* Likewise: a line on the launches and bytes of a step on a large GPU in bf16, whatever the backend is. */
Status learner_describe_cost(const Learner *learner, Text *line);

/* Likewise: fills the empty `listing` with the network or program as the compiler's pass of that name leaves
 * it. */
Status learner_list(const Learner *learner, const char *pass, Text *listing);

typedef struct {
    double rate_factor;         /* the schedule's, on the rate of every group */
    float votes[LEARNER_VOTES]; /* summed over the ranks on the step's own collective */
} StepOrder;

typedef struct {
    float meters[TASK_MAX_METERS]; /* means over the step's samples on all ranks */
    float votes[LEARNER_VOTES];
    float gradient_norm;
    float loss_scale; /* that the step used */
    bool skipped;     /* the loss or gradient was not finite, and nothing was updated */
    double forward_seconds;
    double backward_seconds;
} StepReport;

/* Between steps, with optimizer.head_epochs: whether those that follow leave all but the head as it is. */
void learner_train_head_only(Learner *learner, bool head_only);

/* Queues the forward and backward pass of micro-batch `index`, from 0 to data.accumulate - 1. `inputs` is the
 * batch's device tensors in device memory, needed until the compute stream has come this far. */
Status learner_accumulate(Learner *learner, int index, const Batch *batch, const void *inputs);

/* Queues the update, which ends the step. At most LEARNER_MAX_QUEUED_STEPS may await retirement. */
Status learner_update(Learner *learner, const StepOrder *order);

/* Waits for the oldest queued step. */
Status learner_retire(Learner *learner, StepReport *report);

/* After a skipped step, with none queued: runs the latest micro-batch again, call by call, and names the
 * first layer whose output or gradient is not finite on this rank, or gives NULL. It may spoil the state. */
Status learner_diagnose(Learner *learner, const char **layer);

/* After a step, with none queued: runs its last micro-batch and its update again, and times each call. It
 * spoils the state. */
Status learner_time_calls(Learner *learner, JobTimer *timer, void *context);

/* Before a pass of inference, with no step queued: takes rank 0's buffers and folds the norm layers. */
Status learner_begin_inference(Learner *learner);

/* Fills in the outputs of `inference`, which are valid until the next call. Waits for the device. */
Status learner_infer(Learner *learner, const void *inputs, Inference *inference);

/* The same for any entry point, and a batch that lies in host memory. */
Status learner_run(Learner *learner, Entry entry, Inference *inference);

/* The same for the latest batch, also if it was one of training. */
Status learner_outputs(Learner *learner, Inference *inference);

/* Copies the parameters, and none of the other tensors, to a block that the caller frees in any case. */
Status learner_fetch_parameters(Learner *learner, StateView *view);

/* Device memory: the latest step's gradients, times its loss scale. Each lies at its parameter's offset in
 * the state, and there are none for parameters that lie beyond `*bytes`, which are frozen. */
const void *learner_gradients(const Learner *learner, size_t *bytes);

#endif
