/* Schemes change a whole step, so no trial of single calls can judge them. The first step of a run takes its
 * batch forward and back with and without each, and keeps those that are faster, give the same results and
 * repeat themselves. As with a card's methods, the verdict is kept with the run and in the card's memo. */
#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/memo.h"
#include "base/memory.h"
#include "trainer/learner/private.h"

#define ON "on"
#define OFF "off"

typedef struct {
    const char *name;
    unsigned flag;
    bool same_bits; /* or else it rounds in other places */
} Scheme;

static const Scheme schemes[] = {
    {"fold_batches", SCHEME_FOLD_BATCHES, false},
    {"second_stream", SCHEME_SECOND_STREAM, true},
};

/* The first pass is launched call by call, and the second is recorded. */
enum { PASSES = 3 };

static const double LEAST_GAIN = 0.005;

/* Other rounding turns the gradient of a new, deep network far, but hardly changes its length. */
static const double LOSS_TOLERANCE = 0.03;
static const double LENGTH_TOLERANCE = 0.25;

static char *run_key(const Learner *learner, const Scheme *scheme)
{
    return string_format("%s on %s", scheme->name, learner->backend->name);
}

/* Without a gate nothing is checked, and so nothing is tried. */
void schemes_recall(Learner *learner)
{
    const BackendHost *host = learner->gate ? gate_host(learner->gate) : NULL;
    for (const Scheme *scheme = schemes; scheme < schemes + COUNT_OF(schemes); scheme++) {
        if (!(learner->backend->schemes & scheme->flag) || learner->backend->plain ||
            (methods_are_named() && !method_is_named(scheme->name)))
            continue;
        char *key = run_key(learner, scheme);
        const char *kept = !host ? ON : host->recall ? host->recall(host->context, key) : NULL;
        free(key);
        if (!kept)
            learner->untried |= scheme->flag;
        else if (strcmp(kept, ON) == 0)
            learner->options.fusions |= scheme->flag;
    }
}

/* ---- One way of taking the step ---- */

typedef struct {
    Learner *learner;
    Variant variant;
    const void *inputs;
} Trial;

typedef struct {
    uint64_t bits; /* a digest of the loss and the gradients */
    double loss;
    double length; /* of the gradient */
    double seconds;
    bool repeats;
} Outcome;

static Status compile_with(const Trial *trial, unsigned flag, Program **program)
{
    CompileOptions options = trial->learner->options;
    options.fusions |= flag;
    return variant_compile(trial->learner, &trial->variant, options, program);
}

/* Of its listing; 0 if it waits for other ranks, which need not be trying the same. */
static Status digest_program(const Trial *trial, unsigned flag, uint64_t *digest)
{
    Program *program = NULL;
    TRY(compile_with(trial, flag, &program));
    Text listing = {0};
    program_print(program, &listing);
    *digest = XXH3_64bits(listing.data, listing.length);
    for (const Instruction *instruction = program->first; instruction; instruction = instruction->next)
        if (call_is_collective(instruction->kind))
            *digest = 0;
    text_free(&listing);
    program_destroy(program);
    return STATUS_OK;
}

static Status fetch_results(Learner *learner, Outcome *outcome)
{
    size_t bytes = variables_trained_bytes(&learner->variables);
    StepFigures *figures = malloc(sizeof *figures + bytes);
    if (!figures)
        return FAIL(STATUS_FAILED, "there is no memory for %zu bytes of gradients", bytes);
    Status status = backend_copy_now(learner->backend, COPY_TO_HOST, figures, learner->blocks[REGION_STEP],
                                     sizeof *figures + bytes);
    if (status == STATUS_OK) {
        const float *gradients = (const float *)(figures + 1);
        double squares = 0;
        for (size_t i = 0; i < bytes / sizeof(float); i++)
            squares += (double)gradients[i] * gradients[i];
        float loss = figures->meters[0][0];
        *outcome = (Outcome){XXH3_64bits_withSeed(gradients, bytes, float_bits(loss)), loss,
                             .length = sqrt(squares)};
    }
    free(figures);
    return status;
}

static Status take_pass(const Trial *trial, Plan *plan)
{
    Learner *learner = trial->learner;
    Event **marks = learner->step_slots[learner->queued % STEP_SLOTS].marks;
    TRY(plan_run(learner, &learner->plans[ROUTINE_SAVE_BUFFERS], PROGRAM_FORWARD));
    TRY(plan_load(learner, plan, COPY_ON_DEVICE, trial->inputs));
    TRY(DEVICE(learner, event_record, marks[MARK_START], STREAM_COMPUTE));
    TRY(plan_run(learner, plan, PROGRAM_FORWARD));
    TRY(plan_run(learner, plan, PROGRAM_BACKWARD));
    TRY(DEVICE(learner, event_record, marks[MARK_BACKWARD], STREAM_COMPUTE));
    return plan_run(learner, &learner->plans[ROUTINE_RESTORE_BUFFERS], PROGRAM_FORWARD);
}

static Status take_passes(const Trial *trial, Plan *plan, Outcome *outcome)
{
    Learner *learner = trial->learner;
    Event **marks = learner->step_slots[learner->queued % STEP_SLOTS].marks;
    TRY(blocks_provide(learner));
    TRY(step_region_reset(
        learner)); /* or gradients that come too late would pass for those of the trial before */
    program_bind(plan->program, plan->executables, learner->blocks);
    Outcome first = {0};
    for (int pass = 0; pass < PASSES; pass++) {
        TRY(take_pass(trial, plan));
        if (pass == 0)
            TRY(fetch_results(learner, &first));
    }
    TRY(fetch_results(learner, outcome));
    outcome->repeats = outcome->bits == first.bits || !learner->source.context.settings->run.deterministic;
    outcome->seconds =
        learner->backend->table->event_seconds(learner->backend, marks[MARK_START], marks[MARK_BACKWARD]);
    return STATUS_OK;
}

/* Its `seconds` are infinite if there is no room for it. */
static Status measure(const Trial *trial, unsigned flag, Outcome *outcome)
{
    Learner *learner = trial->learner;
    Program *program = NULL;
    Plan plan;
    *outcome = (Outcome){.seconds = INFINITY};
    TRY(compile_with(trial, flag, &program));
    TRY(plan_adopt(learner, &plan, program));
    Status status = blocks_would_fit(learner) ? take_passes(trial, &plan, outcome) : STATUS_OK;
    memcpy(learner->needed, learner->held, sizeof learner->needed);
    learner->latest = NULL;
    plan_free(&plan);
    return status;
}

/* ---- Verdicts ---- */

static bool is_near(double actual, double expected, double tolerance)
{
    return fabs(actual - expected) <= tolerance * fabs(expected);
}

static bool is_sound(const Learner *learner, const Scheme *scheme, const Outcome *with,
                     const Outcome *without)
{
    bool exact = scheme->same_bits && learner->source.context.settings->run.deterministic;
    bool agrees =
        with->bits == without->bits || (!exact && is_near(with->loss, without->loss, LOSS_TOLERANCE) &&
                                        is_near(with->length, without->length, LENGTH_TOLERANCE));
    const BackendHost *host = gate_host(learner->gate);
    if ((!agrees || !with->repeats) && isfinite(without->length) && host->notice) {
        char *text = string_format("%s is off, as a step %s with it; the run goes on without it",
                                   scheme->name, agrees ? "does not repeat itself" : "gives other results");
        host->notice(host->context, text);
        free(text);
    }
    return agrees && with->repeats;
}

/* `best` is of the schemes that are on, once that has been measured. A lack of room is not noted in the memo.
 */
static Status judge(const Trial *trial, const Scheme *scheme, const char *entry, Outcome *best, bool *on)
{
    const char *memo = methods_are_named() ? NULL : trial->learner->backend->memo;
    char *verdict = memo_get(memo, entry);
    Outcome with = {0};
    if (!verdict) {
        if (best->seconds == 0)
            TRY(measure(trial, 0, best));
        TRY(measure(trial, scheme->flag, &with));
        bool had_room = isfinite(with.seconds) && isfinite(best->seconds);
        *on = had_room && is_sound(trial->learner, scheme, &with, best) &&
              (methods_are_named() || with.seconds < (1 - LEAST_GAIN) * best->seconds);
        if (had_room)
            memo_put(memo, entry, *on ? ON : OFF);
        verdict = memo_get(memo, entry);
    }
    *on = verdict ? strcmp(verdict, ON) == 0 : *on;
    free(verdict);
    return STATUS_OK;
}

/* The run's verdict may be that of a rank that was first. */
static Status decide(const Trial *trial, const Scheme *scheme, Outcome *best)
{
    Learner *learner = trial->learner;
    uint64_t without = 0;
    uint64_t with = 0;
    TRY(digest_program(trial, 0, &without));
    TRY(digest_program(trial, scheme->flag, &with));
    bool on = false;
    char *entry = string_format("%s for %016llx", scheme->name, (unsigned long long)without);
    Status status = with != without ? judge(trial, scheme, entry, best, &on) : STATUS_OK;
    free(entry);
    TRY(status);

    const BackendHost *host = gate_host(learner->gate);
    char *key = run_key(learner, scheme);
    if (host->choose)
        on = strcmp(host->choose(host->context, key, on ? ON : OFF), ON) == 0;
    free(key);
    if (on) {
        learner->options.fusions |= scheme->flag;
        *best = (Outcome){0};
    }
    return STATUS_OK;
}

Status schemes_try(Learner *learner, const Batch *batch, const void *inputs)
{
    Trial trial = {learner, {ENTRY_TRAIN, .batch = *batch}, inputs};
    unsigned before = learner->options.fusions;
    Outcome best = {0};
    TRY(backend_drain(learner->backend, STREAM_COMPUTE));
    for (const Scheme *scheme = schemes; scheme < schemes + COUNT_OF(schemes); scheme++)
        if (learner->untried & scheme->flag)
            TRY(decide(&trial, scheme, &best));
    learner->untried = 0;
    for (size_t i = ROUTINE_COUNT; learner->options.fusions != before && i < PLAN_COUNT; i++)
        plan_free(&learner->plans[i]);
    learner->latest = NULL;
    return STATUS_OK;
}
