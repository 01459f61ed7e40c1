/* The self-test's training step: a classifier on noise, timed as a whole and then call by call. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "ipc/control.h"
#include "trainer/learner.h"
#include "trainer/selftest/selftest.h"

/* The first step runs eagerly and the second records. */
enum { CLASSES = 1000, GPU_BATCH = 64, CPU_BATCH = 8, WARMUP_STEPS = 2, TIMED_STEPS = 3 };

/* All the calls of one operation by one method. */
typedef struct {
    CallKind kind;
    const char *method;
    int calls;
    double seconds;
} Share;

typedef struct {
    const Settings *settings;
    Dataset dataset;
    Backend *backend;
    Gate *gate;
    Learner *learner;
    Batch batch;
    void *inputs;
    double seconds;
    Share *shares;
    size_t share_count;
    size_t share_capacity;
} Step;

Status selftest_step_settings(bool gpu, const char *const *overrides, int count, Settings *settings)
{
    char *text = string_format("model.arch = \"resnet50\"\ndata.train = \"/\"\ndata.batch = %d\n",
                               gpu ? GPU_BATCH : CPU_BATCH);
    Status status = settings_parse(text, "the self-test", settings);
    free(text);
    TRY(status);
    TRY(settings_override(settings, overrides, count));
    if (settings->run.task != TASK_CLASSIFY || settings->data.accumulate != 1)
        return FAIL(STATUS_BAD_INPUT,
                    "the self-test times one pass of a classifier; for anything else, see `launch bench`");
    return STATUS_OK;
}

/* Gives the device a new network's state, and a batch of random pixels whose labels are 0. */
static Status upload(Step *step)
{
    const State *state = learner_state(step->learner);
    unsigned char *host = calloc(state->bytes + step->batch.bytes, 1);
    if (!host)
        return FAIL(STATUS_FAILED, "there is no memory for a batch; lower data.batch");
    learner_initial_state(step->learner, host);
    unsigned char *payload = host + state->bytes;
    unsigned char *pixels = batch_data(&step->batch, payload, "image");
    for (int64_t i = 0, count = shape_count(batch_find(&step->batch, "image")->shape); i < count; i++)
        pixels[i] = (unsigned char)random_at(0, (uint64_t)i);
    Status status = backend_copy_now(step->backend, COPY_TO_DEVICE, state->memory, host, state->bytes);
    if (status == STATUS_OK)
        status =
            backend_copy_now(step->backend, COPY_TO_DEVICE, step->inputs, payload, step->batch.device_bytes);
    free(host);
    return status;
}

static Status set_up(Step *step, const BackendTable *table, BackendHost host)
{
    const Settings *settings = step->settings;
    BackendOptions options = {.threads = settings->run.threads > 0 ? (int)settings->run.threads
                                                                   : machine_describe().cores,
                              .deterministic = settings->run.deterministic,
                              .tf32 = settings->run.precision == PRECISION_TF32,
                              .host = host};
    TRY(backend_check(&(Backend){.table = table}, table->open(&options, &step->backend)));
    step->gate = table->host_memory ? NULL : gate_open(step->backend, host);
    LearnerOptions learning = {step->backend,
                               task_find(TASK_CLASSIFY),
                               {settings, &step->dataset, .ranks = 1},
                               .replay = settings->run.cuda_graphs,
                               .gate = step->gate};
    TRY(backend_precision(step->backend, settings->run.precision, &learning.precision));
    step->batch = batch_layout(settings, &step->dataset, SPLIT_TRAIN, settings->data.batch);
    TRY(learner_create(&learning, &step->learner));
    TRY(learner_plan(step->learner, ENTRY_TRAIN, &step->batch));
    TRY(learner_allocate(step->learner));
    TRY(backend_check(step->backend,
                      table->allocate(step->backend, step->batch.device_bytes, &step->inputs)));
    return upload(step);
}

/* The learning rate is 0, which is no less work. */
static Status take_steps(Step *step, int count)
{
    double start = clock_now();
    for (int i = 0; i < count; i++) {
        TRY(learner_accumulate(step->learner, 0, &step->batch, step->inputs));
        TRY(learner_update(step->learner, &(StepOrder){0}));
        TRY(learner_retire(step->learner, &(StepReport){0}));
    }
    step->seconds = (clock_now() - start) / count;
    return STATUS_OK;
}

static void add_share(void *context, const Job *job, double seconds)
{
    Step *step = context;
    const char *method = job->method ? job->method : METHOD_PLAIN;
    size_t i = 0;
    while (i < step->share_count &&
           (step->shares[i].kind != job->call.kind || strcmp(step->shares[i].method, method) != 0))
        i++;
    if (i == step->share_count) {
        step->shares = memory_grow(step->shares, &step->share_capacity, ++step->share_count, sizeof(Share));
        step->shares[i] = (Share){.kind = job->call.kind, .method = method};
    }
    step->shares[i].calls++;
    step->shares[i].seconds += seconds;
}

static int longest_first(const void *a, const void *b)
{
    double first = ((const Share *)a)->seconds;
    double second = ((const Share *)b)->seconds;
    return (first < second) - (first > second);
}

static json_t *describe(Step *step)
{
    json_t *kernels = json_array();
    qsort(step->shares, step->share_count, sizeof(Share), longest_first);
    for (const Share *share = step->shares; share < step->shares + step->share_count; share++)
        json_array_append_new(kernels,
                              json_pack("{ss ss si sf}", "operation", call_name(share->kind), "method",
                                        share->method, "calls", share->calls, "seconds", share->seconds));
    const Settings *settings = step->settings;
    Shape image = batch_find(&step->batch, "image")->shape;
    DType precision = DTYPE_NONE;
    backend_precision(step->backend, settings->run.precision, &precision);
    return json_pack("{so so ss sI s[II] sf so}", "device", control_string(step->backend->name), "model",
                     control_string(settings->model.arch), "precision",
                     backend_precision_name(step->backend, precision), "batch", (json_int_t)image.dims[0],
                     "size", (json_int_t)image.dims[1], (json_int_t)image.dims[2], "seconds", step->seconds,
                     "kernels", kernels);
}

static Status measure(Step *step, const BackendTable *table, Report *report)
{
    TRY(set_up(step, table, report_host(report)));
    TRY(take_steps(step, WARMUP_STEPS));
    TRY(take_steps(step, TIMED_STEPS));
    TRY(learner_time_calls(step->learner, add_share, step));
    json_object_set_new(report->record, "step", describe(step));
    return STATUS_OK;
}

void selftest_step(Report *report, const BackendTable *table, const Settings *settings)
{
    int64_t samples = settings->data.batch;
    Step step = {settings, .dataset = {.train_samples = samples, .class_count = CLASSES}};
    Status status = measure(&step, table, report);
    char *detail = string_format("%s at %s samples/s", settings->model.arch,
                                 text_rate(status == STATUS_OK ? (double)samples / step.seconds : 0).text);
    report_status(report, "a training step", status, detail);
    free(detail);
    free(step.shares);
    learner_destroy(step.learner);
    if (step.inputs)
        table->release(step.backend, step.inputs);
    gate_close(step.gate);
    if (step.backend)
        table->close(step.backend);
}
