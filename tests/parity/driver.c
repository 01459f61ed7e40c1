/* Runs the real learner on given samples and writes out all that it computes, to be compared with PyTorch.
 *
 *     driver RUN.TOML SAMPLES.SAFETENSORS FOLDER
 *
 * A GPU chooses its kernels by timing them. The ranks, and drivers whose folders lie side by side, share
 * their choices in FOLDER/../memo, so that they compute the same bits.
 *
 * SAMPLES has a batch's tensors by their names, with the rows of one or more steps, and "classes" in its
 * metadata. Each rank writes FOLDER/STEP.RANK.safetensors for step 0, the start, and for each step after:
 *
 *     model.*, state.*       the state, and momentum.*, queue.* and trained.* if it has them
 *     inferred, val/...      inference with that state on the first step's samples, and its scores
 *     trivial/val/...        the scores of the trivial baseline
 *     gradient.*, train/...  the step's gradients, times its loss scale, and its report
 *     logits, output.*       of the rank's last micro-batch: its first output, and all by name
 *
 * If SAMPLES has "logits", they are scored in place of the network's and nothing is trained. If its metadata
 * has "map" or "features", a list of strides, the loss is the mean square of those outputs of the network. An
 * imported network ends as FOLDER/export.safetensors and FOLDER/export.onnx too. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memo.h"
#include "base/memory.h"
#include "base/network_file.h"
#include "base/path.h"
#include "base/safetensors.h"
#include "base/weights.h"
#include "trainer/learner.h"
#include "trainer/models/models.h"
#include "trainer/onnx/export.h"

enum { MOST_POSTED_BYTES = 1 << 20 };
static const double POLL_SECONDS = 0.005;

typedef struct {
    Settings settings;
    Dataset dataset;
    json_t *network;
    Safetensors samples;
    char *folder;
    char *memo;

    const Task *task;
    TaskContext context;
    Backend *backend;
    Learner *learner;
    void *payload;
    void *inputs; /* on the device */

    HostTensor *results; /* for the next file; names and data are owned */
    size_t result_count;
    size_t result_capacity;
} Driver;

/* ---- The ranks meet through files ---- */

static char *meeting_path(const Driver *driver, const char *key)
{
    char *path = string_format("%s/posted-%s", driver->folder, key);
    for (char *slash = NULL; (slash = strchr(path + strlen(driver->folder) + 1, '/'));)
        *slash = '-';
    return path;
}

static Status post(void *context, const char *key, const void *value, size_t bytes)
{
    char *path = meeting_path(context, key);
    Status status = file_write(path, value, bytes);
    free(path);
    return status;
}

static Status fetch(void *context, const char *key, void **value, size_t *bytes)
{
    char *path = meeting_path(context, key);
    while (!file_exists(path))
        clock_sleep(POLL_SECONDS);
    Status status = file_read(path, MOST_POSTED_BYTES, (char **)value, bytes);
    free(path);
    return status;
}

/* ---- A task for networks that give maps ---- */

static struct {
    bool of_features;
    int strides[MODEL_MAX_MAPS];
    int count;
} dense;

static Status build_dense(Network *network, const TaskContext *context)
{
    ModelOrder order = {input_image(network), .outputs = context->dataset->class_count};
    DenseMaps maps = {.count = dense.count};
    TRY(dense.of_features ? model_features(&order, dense.strides, dense.count, maps.items)
                          : model_maps(&order, dense.strides[0], &maps));
    for (int i = 0; i < maps.count; i++)
        maps.items[i] = reshape(maps.items[i], SHAPE(network->batch.samples,
                                                     value_count(maps.items[i]) / network->batch.samples));
    Value all = concat(maps.items, maps.count, 1);
    output("logits", all);
    if (network_trains(network))
        minimize(unary(ELEMENT_SQUARE, all));
    return STATUS_OK;
}

static const Task dense_task = {
    .meters = {"loss"}, .build = build_dense, .finish_onnx = onnx_finish_classifier};

static void read_strides(const Safetensors *samples)
{
    dense.of_features = safetensors_metadata(samples, "features") != NULL;
    json_t *list = json_loads(safetensors_metadata(samples, dense.of_features ? "features" : "map"), 0, NULL);
    for (; (size_t)dense.count < json_array_size(list); dense.count++)
        dense.strides[dense.count] = (int)json_integer_value(json_array_get(list, (size_t)dense.count));
    json_decref(list);
}

/* ---- Results ---- */

static void keep(Driver *driver, const char *prefix, HostTensor tensor)
{
    size_t bytes = (size_t)shape_count(tensor.shape) * dtype_bytes(tensor.type);
    tensor.name = string_format("%s%s", prefix, tensor.name);
    tensor.data = memcpy(memory_new(bytes, 1), tensor.data, bytes);
    driver->results =
        memory_grow(driver->results, &driver->result_capacity, driver->result_count + 1, sizeof tensor);
    driver->results[driver->result_count++] = tensor;
}

static void keep_number(Driver *driver, const char *prefix, const char *name, double value)
{
    keep(driver, prefix, (HostTensor){.name = name, .type = DTYPE_F64, .data = &value});
}

static HostTensor output_of(const Inference *inference, int index, const char *name)
{
    return (HostTensor){name, DTYPE_F32, inference->outputs[index].shape, false,
                        (void *)inference->outputs[index].data};
}

static void keep_metrics(Driver *driver, const char *prefix, MetricRow *row)
{
    Metric metric;
    for (size_t cursor = 0; metric_row_next(row, &cursor, &metric);)
        if (metric.kind == METRIC_SCALAR || metric.kind == METRIC_DETAIL)
            keep_number(driver, prefix, metric.tag, *(const double *)metric.data);
    metric_row_free(row);
}

/* The tensors of a block laid out like the state whose names start with `from`, which becomes `to`. */
static Status keep_block(Driver *driver, const void *memory, size_t bytes, const char *from, const char *to)
{
    const State *state = learner_state(driver->learner);
    char *block = memory_new(bytes, 1);
    Status status = backend_copy_now(driver->backend, COPY_TO_HOST, block, memory, bytes);
    for (const StateTensor *tensor = state->tensors; tensor < state->tensors + state->tensor_count; tensor++)
        if (tensor->offset < bytes && strncmp(tensor->name, from, strlen(from)) == 0)
            keep(driver, to,
                 (HostTensor){tensor->name + strlen(from), tensor->type, tensor->shape, tensor->channels_last,
                              block + tensor->offset});
    free(block);
    return status;
}

static Status write_results(Driver *driver, int64_t step)
{
    char *path =
        string_format("%s/%lld.%d.safetensors", driver->folder, (long long)step, driver->context.rank);
    Status status = safetensors_write(
        path, &(SafetensorsContents){.tensors = driver->results, .count = driver->result_count});
    free(path);
    for (; driver->result_count > 0; driver->result_count--) {
        free((void *)driver->results[driver->result_count - 1].name);
        free(driver->results[driver->result_count - 1].data);
    }
    return status;
}

/* ---- The work ---- */

static Status read_rows(const Driver *driver, const StoredTensor *stored, Span rows, void *to)
{
    size_t row_bytes = stored->bytes / (size_t)stored->shape.dims[0];
    return file_read_at(driver->samples.descriptor, to, (size_t)rows.count * row_bytes,
                        stored->offset + (size_t)rows.first * row_bytes, driver->samples.path);
}

/* Tensors that the file lacks are zero. */
static Status load_batch(Driver *driver, Split split, Span rows, Batch *batch)
{
    *batch = batch_layout(&driver->settings, &driver->dataset, split, rows.count);
    memset(driver->payload, 0, batch->bytes);
    for (int i = 0; i < batch->tensor_count; i++) {
        const StoredTensor *stored = safetensors_find(&driver->samples, batch->tensors[i].name);
        Span part = strcmp(batch->tensors[i].name, "class_weight") == 0
                        ? (Span){0, driver->dataset.class_count}
                        : rows;
        if (stored)
            TRY(read_rows(driver, stored, part, (char *)driver->payload + batch->tensors[i].offset));
    }
    return backend_copy_now(driver->backend, COPY_TO_DEVICE, driver->inputs, driver->payload,
                            batch->device_bytes);
}

static Status validate(Driver *driver)
{
    Span rows = {0, driver->settings.data.batch};
    Batch batch;
    Inference inference = {.batch = &batch, .payload = driver->payload};
    TRY(load_batch(driver, SPLIT_VAL, rows, &batch));
    TRY(learner_begin_inference(driver->learner));
    TRY(learner_infer(driver->learner, driver->inputs, &inference));
    const StoredTensor *logits = safetensors_find(&driver->samples, "logits");
    if (logits)
        TRY(read_rows(driver, logits, rows, (void *)inference.outputs[0].data));
    keep(driver, "", output_of(&inference, 0, "inferred"));
    if (!driver->task->record)
        return STATUS_OK;

    Records records = {0};
    MetricRow scores = {0};
    MetricRow trivial = {0};
    driver->task->record(&driver->context, &inference, &records);
    driver->task->score(&driver->context, &records, &scores);
    driver->task->score_trivial(&driver->context, &records, &trivial);
    keep_metrics(driver, "", &scores);
    keep_metrics(driver, "trivial/", &trivial);
    free(records.data);
    return STATUS_OK;
}

static Status queue_step(Driver *driver, int64_t step)
{
    const Settings *settings = &driver->settings;
    learner_train_head_only(driver->learner,
                            (double)step <= settings->optimizer.head_epochs); /* a step each */
    for (int index = 0; index < settings->data.accumulate; index++) {
        Span rows = batch_share(settings, index, driver->context.rank, driver->context.ranks);
        rows.first += (step - 1) * settings->data.batch;
        Batch batch;
        TRY(load_batch(driver, SPLIT_TRAIN, rows, &batch));
        TRY(learner_accumulate(driver->learner, index, &batch, driver->inputs));
    }
    StepOrder order = {.rate_factor = 1, .votes = {(float)driver->context.rank + 1}};
    return learner_update(driver->learner, &order);
}

static Status train(Driver *driver, int64_t step)
{
    StepReport report;
    TRY(queue_step(driver, step));
    TRY(learner_retire(driver->learner, &report));
    for (size_t i = 0; i < TASK_MAX_METERS && driver->task->meters[i]; i++)
        keep_number(driver, "train/", driver->task->meters[i], report.meters[i]);
    keep_number(driver, "train/", "grad_norm", report.gradient_norm);
    keep_number(driver, "train/", "loss_scale", report.loss_scale);
    keep_number(driver, "train/", "skipped", report.skipped);
    keep_number(driver, "train/", "votes", report.votes[0]);

    Inference inference = {0};
    TRY(learner_outputs(driver->learner, &inference));
    if (inference.output_count > 0)
        keep(driver, "", output_of(&inference, 0, "logits"));
    for (int i = 0; i < inference.output_count; i++)
        keep(driver, "output.", output_of(&inference, i, inference.outputs[i].name));
    size_t bytes = 0;
    const void *gradients = learner_gradients(driver->learner, &bytes);
    return keep_block(driver, gradients, bytes, driver->settings.model.ema > 0 ? "trained." : "model.",
                      "gradient.");
}

static Status run_steps(Driver *driver)
{
    static const char *const parts[] = {"model.", "state.", "momentum.", "queue.", "trained."};
    const State *state = learner_state(driver->learner);
    const StoredTensor *images = safetensors_find(&driver->samples, "image");
    int64_t steps = images ? images->shape.dims[0] / driver->settings.data.batch : 0;
    for (int64_t step = 0; step <= steps; step++) {
        if (step > 0)
            TRY(train(driver, step));
        /* Before validation, which gives every rank the buffers of rank 0. */
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            TRY(keep_block(driver, state->memory, state->bytes, parts[i], parts[i]));
        if (!driver->task->custom_inference.infer) /* such a task is compared through the commands */
            TRY(validate(driver));
        TRY(write_results(driver, step));
    }
    return STATUS_OK;
}

static Status load_state(const Driver *driver)
{
    const State *state = learner_state(driver->learner);
    StateView view = {state->tensors, state->tensor_count, memory_new(state->bytes, 1)};
    Status status =
        learner_starting_state(driver->learner, driver->settings.model.weights, view.block, &(bool){false});
    if (status == STATUS_OK)
        status = backend_copy_now(driver->backend, COPY_TO_DEVICE, state->memory, view.block, state->bytes);
    free(view.block);
    return status;
}

static Status write_exports(const Driver *driver, const Checkpoint *checkpoint)
{
    char *weights = path_join(driver->folder, "export.safetensors");
    char *onnx = path_join(driver->folder, "export.onnx");
    Status status = weights_export(checkpoint, weights);
    if (status == STATUS_OK)
        status = onnx_export(driver->task, &driver->context, checkpoint, onnx);
    free(weights);
    free(onnx);
    return status;
}

static Status export_state(const Driver *driver)
{
    const State *state = learner_state(driver->learner);
    StateView view = {state->tensors, state->tensor_count, memory_new(state->bytes, 1)};
    char *path = path_join(driver->folder, "checkpoint.safetensors");
    char *network = json_dumps(driver->network, JSON_COMPACT);
    json_t *metadata = json_pack("{ss}", CHECKPOINT_NETWORK, network);
    Checkpoint *checkpoint = NULL;
    Status status = backend_copy_now(driver->backend, COPY_TO_HOST, view.block, state->memory, state->bytes);
    if (status == STATUS_OK)
        status = checkpoint_write(path, view, metadata, NULL);
    if (status == STATUS_OK)
        status = checkpoint_open(path, &checkpoint);
    if (status == STATUS_OK)
        status = write_exports(driver, checkpoint);
    checkpoint_close(checkpoint);
    json_decref(metadata);
    free(network);
    free(path);
    free(view.block);
    return status;
}

static Status open_backend(Driver *driver)
{
    const BackendTable *table = cpu_backend();
    int devices = 1;
    if (driver->settings.run.device == DEVICE_CUDA)
        TRY(cuda_backend_load(&table, &devices));
    BackendOptions options = {.device = driver->context.rank % devices,
                              .threads = (int)driver->settings.run.threads,
                              .deterministic = true,
                              .tf32 = driver->settings.run.precision == PRECISION_TF32,
                              .host = {.context = driver, .post = post, .fetch = fetch}};
    TRY(backend_check(&(Backend){.table = table}, table->open(&options, &driver->backend)));
    TRY(memo_create(driver->memo));
    driver->backend->memo = driver->memo;
    Membership membership = {driver->context.rank, driver->context.ranks, "127.0.0.1"};
    return membership.ranks > 1 ? backend_check(driver->backend, table->join(driver->backend, &membership))
                                : STATUS_OK;
}

static Status run_rank(Driver *driver, int rank)
{
    const Settings *settings = &driver->settings;
    driver->task = dense.count ? &dense_task : task_find(settings->run.task);
    driver->context =
        (TaskContext){settings, &driver->dataset, rank, (int)settings->run.ranks, driver->network};
    TRY(open_backend(driver));
    Backend *backend = driver->backend;
    LearnerOptions options = {.backend = backend,
                              .task = driver->task,
                              .context = driver->context,
                              .replay = settings->run.cuda_graphs};
    Precision precision = settings->run.precision;
    TRY(backend_precision(backend, precision == PRECISION_AUTO ? PRECISION_FP32 : precision,
                          &options.precision));
    TRY(learner_create(&options, &driver->learner));
    TRY(learner_allocate(driver->learner));
    TRY(load_state(driver));

    Batch largest = batch_layout(settings, &driver->dataset, SPLIT_TRAIN, settings->data.batch);
    largest.bytes += batch_layout(settings, &driver->dataset, SPLIT_VAL, settings->data.batch).bytes;
    driver->payload = memory_new(largest.bytes, 1);
    TRY(backend_check(backend, backend->table->allocate(backend, largest.bytes, &driver->inputs)));
    TRY(run_steps(driver));
    if (driver->network && rank == 0)
        TRY(export_state(driver));
    backend->table->release(backend, driver->inputs);
    learner_destroy(driver->learner);
    backend->table->close(backend);
    return STATUS_OK;
}

static int finish(Status status)
{
    if (status != STATUS_OK)
        fprintf(stderr, "driver: %s\n", error_message());
    return error_exit_code(status);
}

/* The first rank to fail takes the others with it. */
static int run_ranks(Driver *driver)
{
    int ranks = (int)driver->settings.run.ranks;
    pid_t *children = memory_new((size_t)ranks, sizeof *children);
    for (int rank = 0; rank < ranks; rank++) {
        children[rank] = fork();
        if (children[rank] == 0) {
            free(children);
            return finish(run_rank(driver, rank));
        }
    }
    int code = EXIT_DONE;
    int status = 0;
    for (pid_t ended = 0; (ended = wait(&status)) > 0;) {
        if (code == EXIT_DONE)
            code = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILED;
        for (int rank = 0; rank < ranks; rank++) {
            if (children[rank] == ended)
                children[rank] = 0;
            else if (code != EXIT_DONE && children[rank] > 0)
                kill(children[rank], SIGKILL);
        }
    }
    free(children);
    return code;
}

static Status read_order(Driver *driver, char **argv)
{
    TRY(settings_load(&(SettingsSource){.path = argv[1]}, &driver->settings));
    TRY(safetensors_open(argv[2], &driver->samples));
    if (settings_network_file(&driver->settings)[0])
        TRY(network_file_describe(settings_network_file(&driver->settings), &driver->network));
    read_strides(&driver->samples);
    driver->folder = argv[3];
    driver->memo = path_join(driver->folder, "../memo");
    Dataset *dataset = &driver->dataset;
    dataset->class_count = (int)strtol(safetensors_metadata(&driver->samples, "classes"), NULL, 10);
    dataset->classes = memory_new((size_t)dataset->class_count, sizeof(char *));
    for (int k = 0; k < dataset->class_count; k++)
        dataset->classes[k] = string_format("%d", k);
    return STATUS_OK;
}

int main(int argc, char **argv)
{
    static Driver driver;
    if (argc != 4)
        return finish(FAIL(STATUS_BAD_INPUT, "usage: driver RUN.TOML SAMPLES.SAFETENSORS FOLDER"));
    signal(SIGPIPE, SIG_IGN);
    Status status = read_order(&driver, argv);
    return status == STATUS_OK ? run_ranks(&driver) : finish(status);
}
