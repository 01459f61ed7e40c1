/* Setting a rank up: its device, its choices, its network, and its description for the supervisor. */
#include "trainer/stage/rank.h"

#include <stdio.h>
#include <stdlib.h>

#include "ipc/control.h"
#include "ipc/stage/life.h"
#include "ipc/stage/notice.h"
#include "ipc/stage/row.h"
#include "trainer/stage/progress.h"
#include "trainer/stage/schedule.h"

/* Room in a snapshot's metadata for the settings and the choices, and for a class name after escaping. */
enum { METADATA_BYTES = 1 << 20, METADATA_ESCAPE_FACTOR = 8 };

static bool trains(const Brief *brief)
{
    return !mode_infers(brief->mode);
}

/* Sums are split by thread, so a run keeps the count that it began with for as long as it has the cores. */
static int choose_threads(Rank *rank)
{
    const Brief *brief = rank->brief;
    if (rank->settings->run.threads > 0)
        return (int)rank->settings->run.threads;
    if (brief->mode != MODE_TRAIN || brief->device != DEVICE_CPU)
        return brief->threads;
    char key[64];
    char proposal[16];
    snprintf(key, sizeof key, "threads of %d ranks", brief->ranks);
    snprintf(proposal, sizeof proposal, "%d", brief->threads);
    int chosen = (int)strtol(host_choose(&rank->host, key, proposal), NULL, 10);
    if (chosen >= 1 && chosen <= brief->threads)
        return chosen;
    stage_notice("the run began with %d compute threads a rank, and there are cores for %d; it goes on, with "
                 "rounding that may differ",
                 chosen, brief->threads);
    return brief->threads;
}

/* "auto" stays what it first came to mean. Where the device lacks that, fp32 needs no other loss scale. */
static Status choose_precision(Rank *rank)
{
    const Backend *backend = rank->backend;
    TRY(backend_precision(backend, rank->settings->run.precision, &rank->precision));
    if (rank->settings->run.precision != PRECISION_AUTO)
        return STATUS_OK;
    const char *chosen = host_choose(&rank->host, "precision", dtype_name(rank->precision));
    rank->precision = DTYPE_F32;
    if (strcmp(chosen, dtype_name(DTYPE_BF16)) == 0 && !backend->lacks_bf16)
        rank->precision = DTYPE_BF16;
    if (strcmp(chosen, dtype_name(DTYPE_F16)) == 0 && !backend->table->host_memory)
        rank->precision = DTYPE_F16;
    if (strcmp(chosen, dtype_name(rank->precision)) != 0 && rank->brief->mode == MODE_TRAIN)
        stage_notice("the run began in %s, which %s lacks; it goes on in fp32", chosen, backend->name);
    return STATUS_OK;
}

static void notice_other_hardware(Rank *rank)
{
    if (rank->brief->mode != MODE_TRAIN || rank->context.rank != 0)
        return;
    char hardware[sizeof rank->backend->name + 32];
    snprintf(hardware, sizeof hardware, "%d x %s", rank->context.ranks, rank->backend->name);
    const char *first = host_choose(&rank->host, "hardware", hardware);
    if (strcmp(first, hardware) != 0)
        stage_notice("the run began on %s and goes on with %s: the same samples in the same order, but other "
                     "rounding",
                     first, hardware);
}

static Status open_device(Rank *rank)
{
    const BackendTable *table = cpu_backend();
    int devices = 0;
    if (rank->brief->device == DEVICE_CUDA)
        TRY(cuda_backend_load(&table, &devices));
    rank->threads = choose_threads(rank);
    BackendOptions options = {
        .device = devices > 0 ? rank->local % devices : 0,
        .threads = rank->threads,
        .deterministic = rank->settings->run.deterministic,
        .tf32 = rank->settings->run.precision == PRECISION_TF32,
        .host = host_services(&rank->host),
    };
    TRY(backend_check(&(Backend){.table = table}, table->open(&options, &rank->backend)));
    TRY(choose_precision(rank));
    notice_other_hardware(rank);
    if (rank->backend->plain && rank->context.rank == 0)
        stage_notice(PLAIN_VARIABLE
                     " is set, so only the plain methods run: slowly, and with other rounding");
    if (table->host_memory)
        return STATUS_OK;

    rank->gate = gate_open(rank->backend, options.host);
    rank->cuda_ipc = rank->settings->data.transport == TRANSPORT_AUTO && gate_admits_ipc(rank->gate);
    return STATUS_OK;
}

/* The largest batch that this rank gets. */
static Batch largest_batch(const Rank *rank, Split split)
{
    const TaskContext *context = &rank->context;
    int64_t samples = batch_rows(rank->settings, split, context->ranks);
    if (split == SPLIT_TRAIN) {
        samples = batch_share(rank->settings, 0, context->rank, context->ranks).count;
    } else {
        Span share = span_part((Span){0, context->dataset->val_samples}, context->ranks, context->rank);
        samples = share.count < samples ? share.count : samples;
    }
    return batch_layout(rank->settings, context->dataset, split, samples);
}

Status rank_open(Rank *rank, const Brief *brief)
{
    int local = stage_row() - ROW_TRAINER;
    *rank = (Rank){
        .brief = brief,
        .settings = &brief->settings,
        .task = task_find(brief->settings.run.task),
        .context = {&brief->settings, &brief->dataset, brief->first_rank + local, brief->ranks,
                    brief->network},
        .local = local,
    };
    host_open(&rank->host, brief);
    TRY(open_device(rank));

    LearnerOptions options = {
        .backend = rank->backend,
        .task = rank->task,
        .context = rank->context,
        .precision = rank->precision,
        .inference_only = !trains(brief),
        .replay = rank->settings->run.cuda_graphs,
        .gate = rank->gate,
    };
    TRY(learner_create(&options, &rank->learner));
    /* A run plans its validation when it gets there, so that the first step comes sooner. */
    Batch largest = largest_batch(rank, trains(brief) ? SPLIT_TRAIN : SPLIT_VAL);
    return learner_plan(rank->learner, trains(brief) ? ENTRY_TRAIN : ENTRY_INFER, &largest);
}

void rank_close(Rank *rank)
{
    if (rank->learner)
        learner_destroy(rank->learner);
    if (rank->exchange)
        rank->backend->table->release(rank->backend, rank->exchange);
    gate_close(rank->gate);
    if (rank->backend)
        rank->backend->table->close(rank->backend);
    host_close(&rank->host);
}

static size_t metadata_bytes(const TaskContext *context)
{
    const Dataset *dataset = context->dataset;
    /* The description is JSON already, so escaping it at most doubles it. */
    size_t bytes = METADATA_BYTES + 2 * json_dumpb(context->network, NULL, 0, JSON_COMPACT);
    for (int i = 0; i < dataset->class_count; i++)
        bytes += METADATA_ESCAPE_FACTOR * (strlen(dataset->classes[i]) + 1);
    return bytes;
}

static void set_integer(json_t *object, const char *key, int64_t value)
{
    json_object_set_new(object, key, json_integer(value));
}

/* A snapshot holds the learner's state, and then the Progress. */
static void describe_snapshots(const Rank *rank, json_t *description)
{
    const State *state = learner_state(rank->learner);
    set_integer(description, "state_bytes", (int64_t)(state->bytes + sizeof(Progress)));
    set_integer(description, "tensor_count", (int64_t)(state->tensor_count + PROGRESS_TENSORS));
    set_integer(description, "metadata_bytes", (int64_t)metadata_bytes(&rank->context));
}

Status rank_start(Rank *rank)
{
    Backend *backend = rank->backend;
    Schedule schedule = schedule_of(rank->settings, rank->context.dataset);
    json_t *description = json_pack("{so ss ss}", "device", control_string(backend->name), "precision",
                                    backend_precision_name(backend, rank->precision), "transport",
                                    rank->cuda_ipc ? "cuda-ipc" : "shm");
    describe_snapshots(rank, description);
    set_integer(description, "threads", rank->threads);
    set_integer(description, "parameters", learner_state(rank->learner)->parameters);
    set_integer(description, "plan_bytes",
                backend->table->host_memory ? (int64_t)learner_memory(rank->learner).total : 0);
    set_integer(description, "total_steps", schedule.total_steps);
    json_object_set_new(description, "out_of_patience", json_boolean(rank->out_of_patience));
    set_integer(description, "epoch_steps", schedule.epoch_steps);
    TRY(stage_describe(description));

    if (rank->context.ranks == 1 || rank->brief->mode == MODE_CHECK)
        return STATUS_OK;
    Membership membership = {rank->context.rank, rank->context.ranks, rank->brief->address};
    return backend_check(backend, backend->table->join(backend, &membership));
}
