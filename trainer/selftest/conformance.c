/* Chooses the trials of an operation and runs them. */
#include "trainer/selftest/conformance.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/selftest/rig.h"
#include "trainer/selftest/trial.h"

/* The first sizes of a case meet all its variants, or a sample if there are very many; the others a few. */
enum { THOROUGH_SIZES = 2, THOROUGH_TRIALS = 96, OTHER_TRIALS = 2 };

Status conformance_compute(Backend *backend, const Call *call)
{
    Rig rig;
    Status status = rig_open(&rig, backend, call, NULL, METHOD_PLAIN);
    if (status == STATUS_OK)
        status = rig_run(&rig);
    if (status == STATUS_OK)
        rig_collect(&rig);
    rig_close(&rig);
    return status;
}

Oracle conformance_oracle(Backend *backend)
{
    return (Oracle){.compute = conformance_compute, .backend = backend};
}

static void try_replay(Conformance *suite, Rig *rig)
{
    CallKind kind = rig->call->kind;
    if (!suite->replay || !suite->backend->table->record_begin || call_is_collective(kind))
        return;
    if (rig_record(rig) == STATUS_OK && rig_run(rig) == STATUS_OK)
        return;
    snprintf(suite->replay_fault, sizeof suite->replay_fault, "%s: %s", call_name(kind), error_message());
    suite->replay = false;
}

bool conformance_allows_tf32(CallKind kind)
{
    return (kind >= CALL_CONV && kind <= CALL_MATMUL) || call_is_attention(kind) ||
           kind == CALL_SPARSE_CONV || kind == CALL_SPARSE_CONV_WEIGHTS;
}

static bool wants_fast_method(const Conformance *suite)
{
    return suite->method && strcmp(suite->method, METHOD_PLAIN) != 0;
}

static Status judge(Conformance *suite, Rig *rig, const Trial *actual)
{
    TRY(rig_run(rig));
    TRY(rig_run(rig));
    try_replay(suite, rig);
    rig_collect(rig);

    const Backend *peer = suite->oracle.backend;
    Trial expected;
    trial_create(&actual->spec, !peer || peer->table->casts_weights, &expected);
    Status status = suite->oracle.compute(suite->oracle.backend, &expected.call);
    if (status == STATUS_OK)
        status =
            trial_compare(actual, &expected,
                          suite->backend->tf32 && conformance_allows_tf32(expected.call.kind), &suite->worst);
    else
        error_set("no result to compare with: %s", error_message());
    trial_free(&expected);
    suite->trials += status == STATUS_OK;
    return status;
}

/* Does nothing if the variant is not allowed, or not taken. */
static Status run_trial(Conformance *suite, const TrialSpec *spec, bool *declined)
{
    Trial actual;
    if (!trial_create(spec, suite->backend->table->casts_weights, &actual))
        return STATUS_OK;
    Rig rig;
    Status status = rig_open(&rig, suite->backend, &actual.call, actual.home, suite->method);
    suite->taken = rig.job.method;
    *declined = wants_fast_method(suite) && strcmp(suite->taken, METHOD_PLAIN) == 0;
    bool ready = status == STATUS_OK && !*declined;
    if (ready)
        status = judge(suite, &rig, &actual);
    suite->misbehaved = ready && status != STATUS_OK;
    rig_close(&rig);
    if (status != STATUS_OK) {
        char *call = trial_describe(&actual);
        error_set("%s: %s", call, error_message());
        free(call);
    }
    trial_free(&actual);
    return status;
}

/* Runs up to `wanted` allowed variants, in an order shuffled by `random`. A method takes all of a size or
 * none. */
static Status run_variants(Conformance *suite, TrialSpec spec, int wanted, Random *random)
{
    int count = trial_variants(spec.source, spec.precision);
    int *order = memory_new((size_t)count, sizeof *order);
    for (int i = 0; i < count; i++) {
        int other = (int)random_below(random, (uint64_t)i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    Status status = STATUS_OK;
    int goal = suite->trials + wanted;
    bool declined = false;
    for (int i = 0; i < count && suite->trials < goal && status == STATUS_OK && !declined; i++) {
        spec.variant = order[i];
        status = run_trial(suite, &spec, &declined);
    }
    free(order);
    return status;
}

static Status run_case(Conformance *suite, const Case *source, DType precision, Random *random)
{
    for (int i = 0; source->sizes[i].c; i++) {
        TrialSpec spec = {.source = source, .size = &source->sizes[i], .precision = precision};
        TRY(run_variants(suite, spec, i < THOROUGH_SIZES && !suite->brief ? THOROUGH_TRIALS : OTHER_TRIALS,
                         random));
    }
    return STATUS_OK;
}

Status conformance_check(Conformance *suite, CallKind kind, DType precision)
{
    int earlier_trials = suite->trials;
    Random random = {.key = random_mix(precision)};
    for (const Case *const *list = case_lists; *list; list++)
        for (const Case *source = *list; source->sizes; source++)
            if (source->kind == kind)
                TRY(run_case(suite, source, precision, &random));
    if (suite->trials == earlier_trials && !wants_fast_method(suite))
        return FAIL(STATUS_FAILED, "%s has no case in the conformance suite", call_name(kind));
    return STATUS_OK;
}
