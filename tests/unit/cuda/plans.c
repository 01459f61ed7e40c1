/* The real cuDNN, with no device, builds a plan for every convolution of every model and of the self-test,
 * from the plug-in's own descriptors, in each form that the tuner offers. It finds engines for their
 * attention, and the real cuBLASLt takes the descriptors of their products. That proves the descriptors and
 * cuDNN's support, and nothing about results or speed. An argument such as "sm_75*" picks some of the tests.
 */
#include "tests/unit/cuda/emulated.h"

#include <dlfcn.h>
#include <stdio.h>

#include "base/memory.h"
#include "trainer/cuda/engines.h"
#include "trainer/cuda/epilogues.h"
#include "trainer/cuda/graphs.h"
#include "trainer/learner.h"
#include "trainer/models/models.h"
#include "trainer/selftest/trial.h"

enum { CLASSES = 1000, BATCH = 256, MAX_PROBLEMS = 4096 };

/* Typed in, and not read from cards. */
typedef struct {
    const char *name;
    int architecture;
    int multiprocessors;
    int threads; /* this and the next two: of a multiprocessor, at most */
    int blocks;
    int shared_bytes;
    int gibibytes;
    int cache_mebibytes;
} Card;

static const Card cards[] = {
    {"T4", 75, 40, 1024, 16, 65536, 15, 4},
    {"A100", 80, 108, 2048, 32, 166912, 40, 40},
    {"H100", 90, 132, 2048, 32, 232448, 79, 50},
    {"B200", 100, 148, 2048, 32, 232448, 178, 126},
};

typedef struct {
    const Card *card;
    DType type;
    bool tf32;
} Target;

static Target target;
static bool has_driver;
static Planner planner;
static ConvProblem planned[MAX_PROBLEMS];
static size_t planned_count;
static int calls[CALL_COUNT];

static int describe_card(void **state)
{
    target = *(const Target *)*state;
    planner = (Planner){.deterministic = true, .tf32 = target.tf32};
    planned_count = 0;
    /* The engines that cuDNN compiles at run time are listed only where some driver loads. */
    has_driver = dlopen("libcuda.so.1", RTLD_NOW) || dlopen(STUB_DRIVER, RTLD_NOW);
    EXPECT_OK(libraries_load_compute());
#if CUDNN_VERSION >= 90800
    const Card *card = target.card;
    char *json = string_format(
        "{\"deviceName\": \"%s\", \"deviceVer\": %d, \"driverVer\": %d, \"multiProcessorCount\": %d,"
        " \"warpSize\": 32, \"maxThreadsPerBlock\": 1024, \"maxThreadsPerSM\": %d, \"maxCtasPerSM\": %d,"
        " \"regsPerBlock\": 65536, \"maxRegistersPerSM\": 65536, \"maxSharedMemoryPerBlock\": 49152,"
        " \"maxSharedMemoryPerBlockOptin\": %d, \"reservedSharedMemoryPerBlock\": %d,"
        " \"totalGlobalMem\": %zu, \"l2CacheSize\": %d, \"smClockRateKHz\": 1600000,"
        " \"memClockRateKHz\": 2600000, \"maxBlockSize\": [1024, 1024, 64],"
        " \"maxGridSize\": [2147483647, 65535, 65535], \"supportCoopLaunch\": 1, \"pciDeviceId\": 0,"
        " \"isTccDriver\": 0, \"cudaDeviceId\": 0}",
        card->name, card->architecture * 10, CUDART_VERSION, card->multiprocessors, card->threads,
        card->blocks, card->shared_bytes, card->architecture < 80 ? 0 : 1024, (size_t)card->gibibytes << 30,
        card->cache_mebibytes << 20);
    assert_int_equal(
        nvidia.cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &planner.device), 0);
    assert_int_equal(nvidia.cudnnBackendSetAttribute(planner.device,
                                                     CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                                     CUDNN_TYPE_CHAR, (int64_t)strlen(json) + 1, json),
                     0);
    free(json);
    assert_int_equal(nvidia.cudnnBackendFinalize(planner.device), 0);
#endif
    return 0;
}

static int forget_card(void **state)
{
    (void)state;
    return planner.device ? (int)nvidia.cudnnBackendDestroyDescriptor(planner.device) : 0;
}

/* One that the tuner would try. Those that are compiled at run time cannot be loaded without a driver. */
static Status build_one(Engines *engines)
{
    for (Engine *engine = engines->items; engine < engines->items + engines->count; engine++)
        if (!engine->compiled && !engine->rounds_sums && engine_build(&planner, engine) == STATUS_OK)
            return STATUS_OK;
    return FAIL(STATUS_FAILED, "none of %zu engines builds: %s", engines->count, error_message());
}

static Status list_for(const Planner *whom, const ConvProblem *problem, Engines *engines)
{
    *engines = (Engines){0};
    conv_graph(problem, &engines->graph);
    return engines_list(whom, engines);
}

static Status plan_once(const ConvProblem *problem)
{
    for (size_t i = 0; i < planned_count; i++)
        if (memcmp(&planned[i], problem, sizeof *problem) == 0)
            return STATUS_OK;
    assert_true(planned_count < MAX_PROBLEMS);
    planned[planned_count++] = *problem;
    Engines engines;
    Status status = list_for(&planner, problem, &engines);
    if (status == STATUS_OK)
        status = build_one(&engines);
    engines_free(&engines);
    if (status == STATUS_OK)
        return status;
    const Volume *x = &problem->volumes[SIDE_X];
    const Volume *w = &problem->volumes[SIDE_W];
    return FAIL(status, "%s in %s of %d channels at width %d, by %d filters of width %d: %s",
                call_name(problem->direction), dtype_name(problem->type), x->channels, x->size[AXIS_WIDTH],
                w->samples, w->size[AXIS_WIDTH], error_message());
}

static Status plan_forms(const ConvProblem *problem)
{
    static const ConvForm forms[] = {
        {0}, {.channels = 4}, {.channels = 8}, {.channels = 8, .folds = true}, {.splits = true}};
    for (const ConvForm *form = forms; form < forms + COUNT_OF(forms); form++) {
        if (!form_takes(form, problem) || (form->splits && !conv_problem_is_huge(problem)))
            continue;
        ConvProblem formed = form_apply(form, problem);
        assert_false(form->splits && conv_problem_is_huge(&formed));
        TRY(plan_once(&formed));
    }
    return STATUS_OK;
}

static Status prepare(Backend *backend, Job *job)
{
    (void)backend;
    ConvProblem problem = conv_problem(&job->call);
    calls[job->call.kind]++;
    return plan_forms(&problem);
}

/* The engines cannot be built without a real driver. */
static Status list_fused(const Call *call)
{
    enum { FORWARD_OPERATIONS = 10, DETERMINISTIC_BACKWARD_OPERATIONS = 17 };
    Engines engines = {0};
    attention_graph(call, &engines.graph);
    assert_int_equal(engines.graph.operation_count,
                     call->kind == CALL_ATTENTION ? FORWARD_OPERATIONS : DETERMINISTIC_BACKWARD_OPERATIONS);
    Status status = has_driver ? engines_list(&planner, &engines) : engines.graph.status;
    assert_true(engines.count == 0 || !engines.items[0].rounds_sums);
    engines_free(&engines);
    return status;
}

static Status prepare_attention(Backend *backend, Job *job)
{
    (void)backend;
    static Call latest[CALL_COUNT];
    Call *same = &latest[job->call.kind];
    if (!attention_fuses(&job->call, target.card->architecture, false))
        return STATUS_OK;
    bool is_repeated =
        calls[job->call.kind]++ > 0 &&
        memcmp(&same->params.attention, &job->call.params.attention, offsetof(AttentionParams, scale)) == 0;
    *same = job->call;
    return is_repeated ? STATUS_OK : list_fused(&job->call);
}

/* Its heuristic needs a device. */
static Status prepare_product(Backend *backend, Job *job)
{
    (void)backend;
    EpilogueProblem problem = epilogue_problem(&job->call, target.tf32);
    EpiloguePlan plan = {0};
    Status status = epilogue_describe(&(EpilogueDevice){0}, &problem, &plan);
    epilogue_free(&plan);
    return status;
}

static Settings settings;
static Dataset dataset = {.train_samples = BATCH, .val_samples = BATCH, .class_count = CLASSES};

/* On a backend that does nothing but plan. */
static Learner *open_learner(const char *toml)
{
    static const BackendTable table = {.kernels = {[CALL_CONV] = {prepare, NULL},
                                                   [CALL_CONV_BACKWARD_DATA] = {prepare, NULL},
                                                   [CALL_CONV_BACKWARD_WEIGHTS] = {prepare, NULL},
                                                   [CALL_MATMUL] = {prepare_product, NULL},
                                                   [CALL_ATTENTION] = {prepare_attention, NULL},
                                                   [CALL_ATTENTION_BACKWARD] = {prepare_attention, NULL}}};
    static Backend backend = {.table = &table};
    EXPECT_OK(settings_parse(toml, "test", &settings));
    LearnerOptions options = {.backend = &backend,
                              .task = task_find(settings.run.task),
                              .context = {&settings, &dataset, 0, 1, NULL},
                              .precision = target.type};
    Learner *learner = NULL;
    EXPECT_OK(learner_create(&options, &learner));
    return learner;
}

static void plan_model(const Model *model)
{
    char *text = string_format("model.arch = \"%s\"\ndata.batch = %d\n", model->name, BATCH);
    Learner *learner = open_learner(text);
    free(text);

    memset(calls, 0, sizeof calls);
    Batch batch = batch_layout(&settings, &dataset, SPLIT_TRAIN, BATCH);
    EXPECT_OK(learner_plan(learner, ENTRY_TRAIN, &batch));
    int convolutions = calls[CALL_CONV];
    assert_true(convolutions > 0);
    assert_int_equal(calls[CALL_CONV_BACKWARD_WEIGHTS], convolutions);
    assert_int_equal(calls[CALL_CONV_BACKWARD_DATA], convolutions - 1); /* the image needs no gradient */
    bool attends = text_after(model->name, "vit_") || text_after(model->name, "dinov2_");
    if (attends && target.type != DTYPE_F32 && target.card->architecture >= 80)
        assert_true(calls[CALL_ATTENTION] > 0);
    calls[CALL_ATTENTION] = 0;
    batch = batch_layout(&settings, &dataset, SPLIT_VAL, BATCH);
    EXPECT_OK(learner_plan(learner, ENTRY_INFER, &batch));
    assert_int_equal(calls[CALL_CONV], 2 * convolutions);
    learner_destroy(learner);
}

/* Each in its default model, which is the published one. */
static void plan_other_tasks(void)
{
    for (TaskKind task = TASK_MULTILABEL + 1; task < TASK_COUNT; task++) {
        char *text = string_format("run.task = \"%s\"\n", settings_task_name(task));
        Learner *learner = open_learner(text);
        free(text);
        Batch batch = batch_layout(&settings, &dataset, SPLIT_TRAIN, settings.data.batch);
        EXPECT_OK(learner_plan(learner, ENTRY_TRAIN, &batch));
        learner_destroy(learner);
    }
}

/* With the guidance mask's convolution, and at the sizes of validation and of the small example. */
static void plan_segmenters(void)
{
    static const char *const recipes[] = {
        "run.task = 'segment'\ndata.guidance = 'Hints'\n",
        "run.task = 'segment'\nmodel.arch = 'csn_small'\nmodel.width = 8\ndata.size = [90, 128]\n"};
    for (size_t i = 0; i < COUNT_OF(recipes); i++) {
        Learner *learner = open_learner(recipes[i]);
        Batch training = batch_layout(&settings, &dataset, SPLIT_TRAIN, settings.data.batch);
        Batch validation = batch_layout(&settings, &dataset, SPLIT_VAL, 1);
        memset(calls, 0, sizeof calls);
        EXPECT_OK(learner_plan(learner, ENTRY_TRAIN, &training));
        EXPECT_OK(learner_plan(learner, ENTRY_INFER, &validation));
        assert_true(calls[CALL_CONV_BACKWARD_DATA] > 0);
        assert_int_equal(calls[CALL_CONV], 2 * calls[CALL_CONV_BACKWARD_WEIGHTS]);
        learner_destroy(learner);
    }
}

static void plan_three_dimensions(void)
{
    static const int group_sizes[] = {64, 8, 1};
    for (size_t i = 0; i < COUNT_OF(group_sizes); i++) {
        for (CallKind kind = CALL_CONV; kind <= CALL_CONV_BACKWARD_WEIGHTS; kind++) {
            ConvProblem problem = {
                kind,
                target.type,
                3,
                {{8, {8, 28, 28}, 64}, {64, {3, 3, 3}, group_sizes[i]}, {8, {8, 14, 14}, 64}},
                {{3, 3, 3}, {1, 2, 2}, {1, 1, 1}}};
            EXPECT_OK(plan_once(&problem));
        }
    }
}

extern const Case product_cases[];

static void plan_selftest(void)
{
    for (const Case *source = product_cases; source->kind != CALL_MATMUL; source++) {
        for (const Size *size = source->sizes; size->c; size++) {
            Trial trial;
            assert_true(trial_create(&(TrialSpec){source, size, target.type, 0}, false, &trial));
            ConvProblem problem = conv_problem(&trial.call);
            trial_free(&trial);
            EXPECT_OK(plan_forms(&problem));
        }
    }
}

extern const Case attention_cases[];

static void plan_selftest_attention(void)
{
    for (const Case *source = attention_cases; source->sizes; source++) {
        for (const Size *size = source->sizes; size->c; size++) {
            for (int variant = 0; variant < trial_variants(source, target.type); variant++) {
                Trial trial;
                assert_true(trial_create(&(TrialSpec){source, size, target.type, variant}, false, &trial));
                bool fuses = attention_fuses(&trial.call, target.card->architecture, false);
                trial_free(&trial);
                if (!fuses)
                    break;
                EXPECT_OK(list_fused(&trial.call));
            }
        }
    }
}

static ConvProblem three_by_three(CallKind direction, int samples, int output_height)
{
    return (ConvProblem){
        direction,
        target.type,
        2,
        {{samples, {1, 28, 28}, 64}, {64, {1, 3, 3}, 64}, {samples, {1, output_height, 28}, 64}},
        {{1, 3, 3}, {1, 1, 1}, {0, 1, 1}}};
}

static void plan_edges(void)
{
    ConvProblem huge = three_by_three(CALL_CONV_BACKWARD_WEIGHTS, 90000, 28);
    ConvProblem part = form_apply(&(ConvForm){.splits = true}, &huge);
    assert_int_equal(part.volumes[SIDE_X].samples, 30000);
    EXPECT_OK(plan_once(&part));

    ConvProblem wrong = three_by_three(CALL_CONV, 8, 27);
    EXPECT_FAILURE(plan_once(&wrong), STATUS_FAILED, "CUDNN_STATUS_BAD_PARAM");
}

static void plan_tails(void)
{
    Tensor image = {NULL, target.type, SHAPE(BATCH, 28, 28, 64)};
    for (int variant = 0; variant < 4; variant++) {
        Call call = {CALL_CONV, .params.conv = {WINDOW_2D(3, 1, 1), .groups = 1, .activation = variant % 2},
                     .operands = {[CONV_X] = image,
                                  [CONV_W] = {NULL, target.type, SHAPE(64, 3, 3, 64)},
                                  [CONV_RESIDUAL] = variant / 2 ? image : (Tensor){0},
                                  [CONV_Y] = image}};
        Engines engines = {0};
        conv_tail_graph(&call, &engines.graph);
        EXPECT_OK(engines_list(&planner, &engines));
        EXPECT_OK(build_one(&engines));
        engines_free(&engines);
    }
}

/* cuDNN's first choice in TF32 is one that strict fp32 may not have. */
static void check_tf32_differs(void)
{
    ConvProblem problem = three_by_three(CALL_CONV, BATCH, 28);
    Planner strict = planner;
    strict.tf32 = false;
    Engines rounding;
    Engines exact;
    EXPECT_OK(list_for(&planner, &problem, &rounding));
    EXPECT_OK(list_for(&strict, &problem, &exact));
    assert_null(engines_find(&exact, rounding.items[0].name));
    engines_free(&rounding);
    engines_free(&exact);
}

static void everything_has_plans(void **state)
{
    (void)state;
    if (!planner.device)
        skip(); /* cuDNN plans without a device from 9.8 on */
    for (size_t i = 0; model_at(i); i++)
        plan_model(model_at(i));
    plan_other_tasks();
    plan_segmenters();
    plan_three_dimensions();
    plan_selftest();
    plan_selftest_attention();
    print_message("%zu problems\n", planned_count);
    plan_edges();
    plan_tails();
    if (target.tf32)
        check_tf32_differs();
}

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* cuDNN asks for a cuBLASLt handle, which leaks its memory when it finds no device. */
const char *__lsan_default_suppressions(void)
{
    return "leak:cublasLtCreate";
}
#endif

/* clang-format off */
#define TARGET(card, name, ...) \
    {name, everything_has_plans, describe_card, forget_card, &(Target){&cards[card], __VA_ARGS__}}
#define EACH_PRECISION(card, name)                                                                 \
    TARGET(card, name " bf16", DTYPE_BF16, false), TARGET(card, name " fp16", DTYPE_F16, false), \
    TARGET(card, name " fp32", DTYPE_F32, false), TARGET(card, name " tf32", DTYPE_F32, true)
/* clang-format on */

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TARGET(0, "sm_75 fp16", DTYPE_F16, false),
        TARGET(0, "sm_75 fp32", DTYPE_F32, false),
        EACH_PRECISION(1, "sm_80"),
        EACH_PRECISION(2, "sm_90"),
        EACH_PRECISION(3, "sm_100"),
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
