/* The candidates that may stand in for a call's plain kernel, and the choice among them.
 *
 * A call gets the first that takes it. That is a fixed rule of its shape and the instruction set, so no
 * timing can change a result. */
#include "trainer/cpu/kernels/convolvers.h"
#include "trainer/cpu/kernels/kernels.h"

/* Exactly one of `convolver` and `kernel.run` is set. A kernel's `prepare` declines by making no plan. */
typedef struct {
    const char *name;
    CpuTakes *takes; /* NULL: every call */
    Convolver *convolver;
    CpuKernel kernel;
} Method;

static const Method expression[] = {
    {"tiles", .kernel = {run_tiled_expression, .prepare = prepare_tiled_expression}},
    {0},
};

static const Method convolution[] = {
    /* a group for each channel */
    {"depthwise", depthwise_takes, .kernel = {run_depthwise, measure_depthwise}},
    /* bf16 on a processor with AMX, and what the methods below are too narrow for */
    {"onednn_bf16", bf16_library_takes, .kernel = {run_library_conv, .prepare = prepare_bf16_library_conv}},
    /* groups of 4 or 8 channels that fill whole vectors */
    {"grouped", grouped_takes, .convolver = grouped_convolve},
    /* 3 x 3 and 3 x 3 x 3 of stride 1, with whole vectors of channels */
    {"winograd", winograd_takes, .convolver = winograd_convolve},
    /* 5 x 5 of stride 2, unless the processor multiplies it in bf16 */
    {"polyphase", polyphase_takes, .convolver = polyphase_convolve},
    /* with AVX2 or AVX-512, all but windows or groups that make few channels */
    {"unfolded", unfolded_takes, .kernel = {run_unfolded, measure_unfolded}},
    /* whatever it has a fast kernel for that is not faulty (library.c) */
    {"onednn", .kernel = {run_library_conv, .prepare = prepare_library_conv}},
    /* the weight gradient of one group */
    {"unfolded_gradient", unfolded_gradient_takes, .kernel = {run_unfolded, measure_unfolded}},
    {0},
};

static const Method matmul[] = {
    /* with AVX2 or AVX-512, all but bf16 on a processor with AMX */
    {"blocks", blocked_matmul_takes, .kernel = {run_blocked_matmul, measure_blocked_matmul}},
    {"onednn_bf16", .kernel = {run_bf16_library_matmul, .prepare = prepare_bf16_library_matmul}},
    {"onednn", .kernel = {run_library_matmul, measure_library_matmul}},
    {0},
};

static const Method attention[] = {
    {"tiles", .kernel = {run_tiled_attention, measure_tiled_attention}},
    {0},
};

static const Method softmax[] = {
    {"vectors", .kernel = {run_vector_softmax, measure_vector_softmax}},
    {0},
};

static const Method uniform[] = {
    {"vectors", .kernel = {run_vector_uniform}},
    {0},
};

static const Method centre_loss[] = {
    {"vectors", .kernel = {run_vector_centre_loss}},
    {0},
};

static const Method *const candidates[CALL_COUNT] = {
    [CALL_EXPRESSION] = expression,
    [CALL_CONV] = convolution,
    [CALL_CONV_BACKWARD_DATA] = convolution,
    [CALL_CONV_BACKWARD_WEIGHTS] = convolution,
    [CALL_MATMUL] = matmul,
    [CALL_ATTENTION] = attention,
    [CALL_ATTENTION_BACKWARD] = attention,
    [CALL_SOFTMAX] = softmax,
    [CALL_UNIFORM] = uniform,
    [CALL_CENTRE_LOSS] = centre_loss,
};

static const char *fast_method(CallKind kind, int index)
{
    return candidates[kind] ? candidates[kind][index].name : NULL;
}

static Status prepare_kernel(const CpuKernel *kernel, Library *library, Job *job)
{
    job->plan = NULL;
    job->scratch_bytes = kernel->measure ? kernel->measure(&job->call) : 0;
    return kernel->prepare ? kernel->prepare(library, job) : STATUS_OK;
}

/* Sets the job's method if this one takes it. */
static Status offer(const Method *method, Library *library, Job *job)
{
    if (method->takes && !method->takes(&job->call))
        return STATUS_OK;
    TRY(prepare_kernel(&method->kernel, library, job));
    if (method->convolver)
        job->scratch_bytes = measure_convolver(method->convolver, &job->call);
    if (job->plan || !method->kernel.prepare)
        job->method = method->name;
    return STATUS_OK;
}

static Status prepare(Library *library, Job *job)
{
    const char *wanted = job->method;
    job->method = NULL;
    for (const Method *method = candidates[job->call.kind]; method && method->name && !job->method; method++)
        if (!wanted || strcmp(wanted, method->name) == 0)
            TRY(offer(method, library, job));
    if (job->method)
        return STATUS_OK;
    job->method = METHOD_PLAIN;
    return prepare_kernel(&plain_kernels[job->call.kind], library, job);
}

static Status run(const Job *job)
{
    for (const Method *method = candidates[job->call.kind]; method && method->name; method++)
        if (job->method == method->name)
            return method->convolver ? run_convolver(method->convolver, job) : method->kernel.run(job);
    CpuRun *own = plain_kernels[job->call.kind].run;
    return own ? own(job) : run_portable(job);
}

const CpuKernels cpu_kernels = {fast_method, prepare, run};
