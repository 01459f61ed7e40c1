/* What the learner's files share. */
#ifndef TRAINER_LEARNER_PRIVATE_H
#define TRAINER_LEARNER_PRIVATE_H

#include "trainer/compiler/compile.h"
#include "trainer/learner.h"

/* Calls a function of the backend's table: TRY(DEVICE(learner, transfer, &transfer)). */
#define DEVICE(learner, function, ...) \
    backend_check((learner)->backend, (learner)->backend->table->function((learner)->backend, __VA_ARGS__))

/* What distinguishes the programs of one learner. */
typedef struct {
    Entry entry;
    Batch batch;
    bool adds; /* these three as in CompileOptions */
    bool reduces;
    bool head_only;
} Variant;

/* A program that is ready to run. */
typedef struct {
    Program *program; /* NULL: there is no plan here */
    Variant variant;
    Executable executables[PROGRAM_PARTS];
    uint64_t used; /* when last, by the learner's count */
} Plan;

/* Plans that do not depend on the batch, and do not touch the arena. */
typedef enum {
    ROUTINE_SAVE_BUFFERS,
    ROUTINE_RESTORE_BUFFERS,
    ROUTINE_UPDATE,
    ROUTINE_SHARE_BUFFERS,
    ROUTINE_COUNT,
} Routine;

enum { CACHED_PLANS = 24, PLAN_COUNT = ROUTINE_COUNT + CACHED_PLANS };

/* The learner's device memory: the regions, and one more block. */
enum { BLOCK_SCRATCH = REGION_COUNT, BLOCK_COUNT };

/* The moments of a micro-batch that are timed. */
typedef enum { MARK_START, MARK_FORWARD, MARK_BACKWARD, MARK_COUNT } Mark;

/* The host's side of one step. A step may be begun while the most that can be queued await retirement. */
typedef struct {
    StepFigures *figures; /* pinned */
    Event **marks;        /* [data.accumulate][MARK_COUNT] */
    Event *done;
} StepSlot;

enum { STEP_SLOTS = LEARNER_MAX_QUEUED_STEPS + 1 };

struct Learner {
    Backend *backend;
    bool inference_only;
    bool replay;
    Gate *gate;
    Variables variables;
    NetworkSource source;
    CompileOptions options; /* but for what a variant says */
    unsigned untried;       /* the schemes that the first step is to decide on */
    State state;
    bool head_only;

    Plan plans[PLAN_COUNT]; /* the routines, then the cache */
    uint64_t plan_uses;
    Plan *latest;  /* whose batch and outputs are in the arena */
    bool prepared; /* and its PROGRAM_PREPARE has run on the present state */
    size_t needed[BLOCK_COUNT];
    size_t held[BLOCK_COUNT];
    void *blocks[BLOCK_COUNT];

    StepSlot step_slots[STEP_SLOTS];
    StepFigures *figures; /* of the slots, in whole pages */
    bool pinned;
    uint64_t queued;
    uint64_t retired;

    float *outputs; /* on the host */
    size_t output_capacity;
    Event *outputs_done;
    void *custom_inference; /* the task's */
};

/* ---- plans.c ---- */

/* Builds the task's network and compiles it. */
Status variant_compile(const Learner *learner, const Variant *variant, CompileOptions options,
                       Program **program);

/* Takes over a program whose memory has been planned. */
Status plan_adopt(Learner *learner, Plan *plan, Program *program);
void plan_free(Plan *plan);

/* Finds the plan for a batch, or makes it. `index` is the micro-batch's. */
Status plan_find(Learner *learner, Entry entry, int index, const Batch *batch, Plan **plan);

/* Makes that plan the latest, and queues the copy of the batch to its place. */
Status plan_load(Learner *learner, Plan *plan, CopyDirection from, const void *inputs);

Status plan_run(Learner *learner, Plan *plan, ProgramPart part);

/* ---- blocks.c ---- */

/* Gives each block the memory that it needs, and binds every plan. Blocks that grow lose their contents. */
Status blocks_provide(Learner *learner);
void blocks_release(Learner *learner);

/* Whether there is room for what the plans now need. */
bool blocks_would_fit(const Learner *learner);

/* ---- schemes.c ---- */

/* Takes up the schemes that the run has decided on, and notes the others as untried. */
void schemes_recall(Learner *learner);

/* Decides on those, with the first batch of a step. It leaves the state as it was. */
Status schemes_try(Learner *learner, const Batch *batch, const void *inputs);

/* ---- update.c ---- */

/* Plans the routines, and sizes the step's region. */
Status routines_plan(Learner *learner);

/* Writes what that region starts with: zeros, and the table of the optimizer's groups. */
Status step_region_reset(Learner *learner);

/* ---- step.c ---- */

Status step_slots_create(Learner *learner);
void step_slots_destroy(Learner *learner);

#endif
