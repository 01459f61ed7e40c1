/* `launch bench`: samples a second through the loader alone, the trainer alone, and both. */
#include <math.h>

#include "base/clock.h"
#include "ipc/stage/channel.h"
#include "ipc/stage/life.h"
#include "ipc/stage/row.h"
#include "trainer/modes.h"
#include "trainer/stage/exchange.h"
#include "trainer/stage/feed.h"
#include "trainer/stage/restore.h"

#define MEASURE_SECONDS 3.0
#define GLANCE_SECONDS 1.0

enum { WARMUP_STEPS = 2, LEAST_STEPS = 3, MOST_GROWTH = 10 };

typedef struct {
    Rank *rank;
    Feed feed;
    Input input; /* the batch that the trainer repeats while it works alone */
    int queued;
    double seconds; /* that a measurement should take */
} Bench;

/* One step's worth of work. The learning rate is 0, so that no weights diverge; the work is the same. */
typedef Status Activity(Bench *bench);

static Status retire_down_to(Bench *bench, int queued)
{
    for (; bench->queued > queued; bench->queued--)
        TRY(learner_retire(bench->rank->learner, &(StepReport){0}));
    return STATUS_OK;
}

static Status update(Bench *bench)
{
    TRY(learner_update(bench->rank->learner, &(StepOrder){0}));
    bench->queued++;
    return retire_down_to(bench, LEARNER_MAX_QUEUED_STEPS - 1);
}

static Status load_only(Bench *bench)
{
    for (int index = 0; index < bench->rank->settings->data.accumulate; index++) {
        TRY(feed_next(&bench->feed, &bench->input));
        TRY(feed_done(&bench->feed));
    }
    return STATUS_OK;
}

static Status train_only(Bench *bench)
{
    for (int index = 0; index < bench->rank->settings->data.accumulate; index++)
        TRY(learner_accumulate(bench->rank->learner, index, bench->input.batch, bench->input.inputs));
    return update(bench);
}

static Status load_and_train(Bench *bench)
{
    for (int index = 0; index < bench->rank->settings->data.accumulate; index++) {
        TRY(feed_next(&bench->feed, &bench->input));
        TRY(learner_accumulate(bench->rank->learner, index, bench->input.batch, bench->input.inputs));
        TRY(feed_done(&bench->feed));
    }
    return update(bench);
}

static Status repeat(Bench *bench, Activity *activity, int64_t steps, double *seconds)
{
    double start = clock_now();
    for (int64_t step = 0; step < steps && !stage_orphaned(); step++)
        TRY(activity(bench));
    TRY(retire_down_to(bench, 0));
    *seconds = clock_now() - start;
    return host_check_supervisor();
}

/* A short stretch may have found every batch ready, so it is no guide to one much longer. */
static int64_t next_stretch(const Bench *bench, int64_t steps, double seconds)
{
    return (int64_t)((double)steps * fmin(bench->seconds / seconds, MOST_GROWTH)) + 1;
}

/* Repeats the activity ever more often, until one stretch is long enough to trust. The ranks' clocks differ,
 * so all go by rank 0's. */
static Status measure(Bench *bench, Activity *activity, int64_t warmup_steps, json_t *result, const char *key)
{
    double seconds = 0;
    TRY(repeat(bench, activity, warmup_steps, &seconds));
    for (int64_t steps = LEAST_STEPS;; steps = next_stretch(bench, steps, seconds)) {
        TRY(repeat(bench, activity, steps, &seconds));
        TRY(exchange_follow(bench->rank, &seconds, sizeof seconds));
        if (seconds >= bench->seconds / 2) {
            double samples = (double)(steps * bench->rank->settings->data.batch);
            json_object_set_new(result, key, json_real(samples / seconds));
            return STATUS_OK;
        }
    }
}

static Status run_bench(Bench *bench, json_t *result)
{
    Rank *rank = bench->rank;
    Progress progress;
    TRY(restore_state(rank, &progress, NULL));
    TRY(rank_start(rank));
    TRY(restore_other_ranks(rank, &progress));
    TRY(feed_open(&bench->feed, rank, SPLIT_TRAIN, 0));
    stage_ready(0);

    if (rank->brief->glance)
        return measure(bench, load_and_train, WARMUP_STEPS, result, "pipeline_samples_per_s");
    /* The loader's warm-up uses up what it had made in advance. */
    TRY(measure(bench, load_only, (int64_t)bench->feed.ring.slot_count * 2, result, "loader_samples_per_s"));
    TRY(measure(bench, load_and_train, WARMUP_STEPS, result, "pipeline_samples_per_s"));
    TRY(feed_next(&bench->feed, &bench->input));
    return measure(bench, train_only, 1, result, "trainer_samples_per_s");
}

Status mode_bench(Rank *rank)
{
    Bench bench = {.rank = rank, .seconds = rank->brief->glance ? GLANCE_SECONDS : MEASURE_SECONDS};
    json_t *result = control_message("result", "{}");
    Status status = run_bench(&bench, result);
    if (status == STATUS_OK && rank->context.rank == 0)
        stage_send(json_incref(result));
    json_decref(result);
    feed_close(&bench.feed);
    return status;
}
