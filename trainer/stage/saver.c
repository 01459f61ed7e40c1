/* Filling a snapshot slot: the state from the device, and its names and metadata from the host. */
#include "trainer/stage/saver.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "ipc/control.h"
#include "ipc/stage/life.h"
#include "ipc/stage/notice.h"
#include "ipc/stage/row.h"
#include "trainer/stage/best.h"

/* A snapshot that only serves a rollback follows the last by this many times its cost: 1.6% of the time. */
#define PACE 64.0
#define ASSUMED_BYTES_PER_SECOND 4e9 /* until one has been timed */

static size_t staged_bytes(const Saver *saver)
{
    return saver->rank->backend->table->host_memory ? 0 : learner_state(saver->rank->learner)->bytes;
}

static Status prepare_copy(Saver *saver)
{
    Backend *backend = saver->rank->backend;
    const State *state = learner_state(saver->rank->learner);
    Shape floats = SHAPE((int64_t)(state->float_bytes / sizeof(float)));
    Call call = {
        .kind = CALL_COPY_FINITE,
        .operands = {[COPY_FINITE_X] = {state->memory, DTYPE_F32, floats},
                     [COPY_FINITE_Y] = {NULL, DTYPE_F32, floats},
                     [COPY_FINITE_FLAG] = {NULL, DTYPE_F32, SHAPE(1)}},
    };
    TRY(executable_append(&saver->copy, &call));

    void *staging = NULL;
    size_t bytes = staged_bytes(saver) + TENSOR_ALIGNMENT + saver->copy.scratch_bytes;
    TRY(backend_check(backend, backend->table->allocate(backend, bytes, &staging)));
    saver->staging = staging;
    return backend_check(backend, backend->table->event_create(backend, &saver->copied));
}

Status saver_open(Saver *saver, Rank *rank, const char *best_tag)
{
    Backend *backend = rank->backend;
    *saver = (Saver){
        .rank = rank,
        .best_tag = best_tag,
        .settings = settings_format(rank->settings),
        .network = json_dumps(rank->context.network, JSON_COMPACT),
        .copy = {.backend = backend},
        .started = clock_now(),
        .checkpointed = clock_now(),
        .cost = (double)learner_state(rank->learner)->bytes / ASSUMED_BYTES_PER_SECOND,
    };
    TRY(snapshots_open(rank->brief->descriptors.snapshots, board_bell(stage_board(), ROW_CHECKPOINTER),
                       &saver->snapshots));
    Segment *segment = &saver->snapshots.segment;
    saver->pinned = backend->table->pin(backend, segment->memory, segment->bytes) == STATUS_OK;
    return prepare_copy(saver);
}

void saver_close(Saver *saver)
{
    if (!saver->rank)
        return;
    Backend *backend = saver->rank->backend;
    if (saver->in_flight && backend_await(backend, saver->copied) != STATUS_OK)
        stage_log("a snapshot was abandoned");
    executable_free(&saver->copy);
    if (saver->copied)
        backend->table->event_destroy(backend, saver->copied);
    if (saver->staging)
        backend->table->release(backend, saver->staging);
    if (saver->pinned)
        backend->table->unpin(backend, saver->snapshots.segment.memory);
    snapshots_close(&saver->snapshots);
    free(saver->settings);
    free(saver->network);
    *saver = (Saver){0};
}

bool saver_affordable(const Saver *saver)
{
    return !saver->in_flight && clock_now() - saver->started >= PACE * saver->cost;
}

bool saver_checkpoint_overdue(const Saver *saver)
{
    double minutes = saver->rank->settings->checkpoint.every_minutes;
    return minutes > 0 && clock_now() - saver->checkpointed >= minutes * 60;
}

/* A nested document as a string, since safetensors metadata is flat. Takes ownership. */
static json_t *as_text(json_t *document)
{
    char *text = json_dumps(document, JSON_COMPACT | JSON_SORT_KEYS);
    json_t *string = json_string(text);
    free(text);
    json_decref(document);
    return string;
}

static json_t *as_decimal(int64_t number)
{
    return json_sprintf("%" PRId64, number);
}

static Status write_metadata(const Saver *saver, const SaveRequest *request)
{
    const Rank *rank = saver->rank;
    const Progress *progress = request->progress;
    const Dataset *dataset = rank->context.dataset;
    const char *settings = request->settings ? request->settings : saver->settings;
    json_t *metadata = json_object();
    json_object_set_new(metadata, CHECKPOINT_STEP, as_decimal(progress->step));
    json_object_set_new(metadata, CHECKPOINT_EPOCH_STEPS,
                        as_decimal(batch_epoch_steps(rank->settings, dataset)));
    json_object_set_new(metadata, CHECKPOINT_SETTINGS, control_string(settings));
    json_object_set_new(metadata, CHECKPOINT_CLASSES, as_text(dataset_classes_to_json(dataset)));
    json_object_set_new(metadata, CHECKPOINT_INDEX_HASH, json_string(dataset->index_hash));
    json_object_set_new(metadata, CHECKPOINT_CHOICES, as_text(json_incref(rank->host.choices)));
    json_object_set_new(metadata, CHECKPOINT_BEST_TAG, json_string(saver->best_tag));
    json_object_set_new(metadata, CHECKPOINT_BEST_MODE,
                        json_string(best_is_least(saver->best_tag) ? "min" : "max"));
    if (saver->network)
        json_object_set_new(metadata, CHECKPOINT_NETWORK, json_string_nocheck(saver->network));
    if (progress->best_step > 0 && progress->best_step == progress->step)
        json_object_set_new(metadata, CHECKPOINT_SCORE, json_string(text_exact(progress->best_score).text));

    size_t room = saver->snapshots.sizes.metadata_bytes;
    size_t bytes = json_dumpb(metadata, saver->snapshot.metadata, room, JSON_COMPACT);
    json_decref(metadata);
    if (bytes == 0 || bytes >= room)
        return stage_final(FAIL(STATUS_FAILED, "the checkpoint's metadata does not fit in %zu bytes", room));
    saver->snapshot.metadata[bytes] = '\0';
    return STATUS_OK;
}

/* Everything in the slot that comes from the host. */
static Status describe_snapshot(Saver *saver, const SaveRequest *request)
{
    const State *state = learner_state(saver->rank->learner);
    Snapshot *snapshot = &saver->snapshot;
    *snapshot->label = (SnapshotLabel){
        .step = request->progress->step,
        .metrics_position = request->metrics_position,
        .tensor_count = state->tensor_count + PROGRESS_TENSORS,
    };
    memcpy(snapshot->tensors, state->tensors, state->tensor_count * sizeof *state->tensors);
    progress_tensors(state->bytes, snapshot->tensors + state->tensor_count);
    memcpy((char *)snapshot->state + state->bytes, request->progress, sizeof *request->progress);
    return write_metadata(saver, request);
}

static Status transfer(Backend *backend, Transfer what)
{
    return what.bytes ? backend_check(backend, backend->table->transfer(backend, &what)) : STATUS_OK;
}

static Status queue_copy(Saver *saver)
{
    Backend *backend = saver->rank->backend;
    const State *state = learner_state(saver->rank->learner);
    size_t staged = staged_bytes(saver);
    char *first_stop = staged ? saver->staging : saver->snapshot.state;
    char *flag = saver->staging + staged;

    Tensor *operands = saver->copy.jobs[0].call.operands;
    operands[COPY_FINITE_Y].data = first_stop;
    operands[COPY_FINITE_FLAG].data = flag;
    TRY(executable_run(&saver->copy, flag + TENSOR_ALIGNMENT));
    TRY(transfer(backend,
                 (Transfer){STREAM_COMPUTE, COPY_ON_DEVICE, first_stop + state->float_bytes,
                            (char *)state->memory + state->float_bytes, state->bytes - state->float_bytes}));

    TRY(backend_check(backend, backend->table->event_record(backend, saver->copied, STREAM_COMPUTE)));
    TRY(backend_check(backend, backend->table->stream_wait(backend, saver->copied, STREAM_DOWNLOAD)));
    TRY(transfer(backend,
                 (Transfer){STREAM_DOWNLOAD, COPY_TO_HOST, saver->snapshot.state, saver->staging, staged}));
    TRY(transfer(backend, (Transfer){STREAM_DOWNLOAD, COPY_TO_HOST, &saver->snapshot.label->spoiled, flag,
                                     sizeof(float)}));
    return backend_check(backend, backend->table->event_record(backend, saver->copied, STREAM_DOWNLOAD));
}

Status saver_begin(Saver *saver, const SaveRequest *request, bool *begun)
{
    double start = clock_now();
    TRY(saver_finish(saver));
    *begun = snapshot_acquire(&saver->snapshots, request->duties, &saver->snapshot);
    if (!*begun)
        return STATUS_OK;
    saver->started = start;
    if (saver->snapshot.duties & DUTY_CHECKPOINT)
        saver->checkpointed = start;

    /* Mapping a slot's pages in one call is much faster than faulting on each. Old kernels refuse. */
    if (!saver->mapped[saver->snapshot.slot])
        madvise(saver->snapshot.state, saver->snapshots.sizes.state_bytes, MADV_POPULATE_WRITE);
    saver->mapped[saver->snapshot.slot] = true;

    TRY(describe_snapshot(saver, request));
    TRY(queue_copy(saver));
    saver->in_flight = true;
    TRY(saver_poll(saver));
    saver->stall = clock_now() - start;
    return STATUS_OK;
}

static Status publish(Saver *saver)
{
    saver->in_flight = false;
    saver->cost = clock_now() - saver->started;
    if (saver->snapshot.label->spoiled != 0)
        return stage_final(FAIL(STATUS_FAILED,
                                "the weights are no longer finite after step %" PRId64
                                "; lower optimizer.lr or set optimizer.clip_norm",
                                saver->snapshot.label->step));
    snapshot_publish(&saver->snapshots, &saver->snapshot);
    return STATUS_OK;
}

Status saver_poll(Saver *saver)
{
    bool arrived = false;
    if (saver->in_flight) {
        Backend *backend = saver->rank->backend;
        TRY(backend_check(backend, backend->table->event_poll(backend, saver->copied, &arrived)));
    }
    return arrived ? publish(saver) : STATUS_OK;
}

Status saver_finish(Saver *saver)
{
    if (!saver->in_flight)
        return STATUS_OK;
    TRY(backend_await(saver->rank->backend, saver->copied));
    return publish(saver);
}
