/* Which candidate each distinct call gets. The choice affects arithmetic, so it is made once and kept twice:
 * with the run, whose ranks and restarts must agree, and in the memo of this kind of card, so that another
 * run with the same seed computes the same bits. Wherever a choice comes from, each card checks it for
 * itself. */
#include <stdlib.h>
#include <xxhash.h>

#include "base/memo.h"
#include "base/memory.h"
#include "base/text.h"
#include "trainer/cuda/tuner.h"

/* A memo cannot be changed, so a choice in it that has become unusable is followed by another. */
enum { MOST_SUCCESSORS = 8 };

struct Choice {
    Choice *next;
    char *key;
    Candidate *candidate;
};

/* ---- Keys. They hold all that the candidates depend on, so that another card or cuDNN is timed afresh. ----
 */

static void describe_convolution(const Call *call, Text *key)
{
    ConvProblem problem = conv_problem(call);
    text_add(key, ".%dd", problem.axes);
    for (Side side = SIDE_X; side <= SIDE_W; side++) {
        const Volume *volume = &problem.volumes[side];
        text_add(key, ".%c%dx%dx%dx%dx%d", side == SIDE_X ? 'x' : 'w', volume->samples, volume->size[0],
                 volume->size[1], volume->size[2], volume->channels);
    }
    const int *stride = problem.window.stride;
    const int *padding = problem.window.padding;
    text_add(key, ".s%dx%dx%d.p%dx%dx%d", stride[0], stride[1], stride[2], padding[0], padding[1],
             padding[2]);
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++) {
        const Tensor *tensor = &call->operands[operand];
        if (tensor_present(tensor) && tensor != conv_operand(call, SIDE_X) &&
            tensor != conv_operand(call, SIDE_W) && tensor != conv_operand(call, SIDE_Y))
            text_add(key, ".%s", call_operand_name(call->kind, operand));
    }
    if (call->params.conv.activation != ACTIVATION_NONE)
        text_add(key, ".v%d", (int)call->params.conv.activation);
}

/* Beyond the transposes, this tells which epilogues are possible. */
static int matmul_variant(const Call *call)
{
    const MatmulParams *params = &call->params.matmul;
    bool widens = call->operands[MATMUL_Y].type != call->operands[MATMUL_A].type;
    bool adds_twice = params->accumulate && tensor_present(&call->operands[MATMUL_BIAS]);
    return params->transpose_a + 2 * params->transpose_b + 4 * widens + 8 * adds_twice +
           16 * (int)params->activation;
}

/* A bit for each that is fp32. */
static int wide_operands(const Call *call)
{
    int bits = 0;
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++)
        bits |= (call->operands[operand].type == DTYPE_F32) << operand;
    return bits;
}

/* The parameters that decide how memory is read. */
static int variant_of(const Call *call)
{
    const CallParams *params = &call->params;
    switch (call->kind) {
    case CALL_MATMUL:
        return matmul_variant(call);
    case CALL_LAYER_NORM:
    case CALL_LAYER_NORM_BACKWARD:
        return wide_operands(call);
    case CALL_SPARSE_CONV:
        return params->sparse.transposed + 2 * params->sparse.mirrored;
    case CALL_RESIZE:
    case CALL_RESIZE_BACKWARD:
        return (int)params->interpolation;
    case CALL_MASK_LOSS:
        return params->kept_pixels;
    default:
        return 0;
    }
}

/* Of all but its constants, which change neither what is read nor how long that takes. */
static uint64_t expression_digest(const Call *call)
{
    const ExpressionParams *params = &call->params.expression;
    size_t axes_bytes = (size_t)params->space.rank * sizeof(int64_t);
    uint64_t digest = XXH3_64bits(params->space.dims, axes_bytes);
    for (int operand = 0; operand < EXPRESSION_OPERANDS; operand++) {
        const Indexer *indexer = &params->indexers[operand];
        digest = XXH3_64bits_withSeed(indexer, offsetof(Indexer, strides) + axes_bytes,
                                      digest + call->operands[operand].type);
    }
    for (int i = 0; i < params->step_count; i++)
        digest = XXH3_64bits_withSeed(&params->steps[i],
                                      offsetof(ExpressionStep, arguments) + sizeof params->steps[i].arguments,
                                      digest);
    return XXH3_64bits_withSeed(params->results, sizeof params->results, digest);
}

static void describe_operands(const Call *call, Text *key)
{
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++) {
        const Tensor *tensor = &call->operands[operand];
        if (tensor_present(tensor))
            text_add(key, ".%s", call_operand_name(call->kind, operand));
        for (int axis = 0; axis < tensor->shape.rank; axis++)
            text_add(key, "%s%lld", axis ? "x" : "", (long long)tensor->shape.dims[axis]);
    }
    text_add(key, ".v%d", variant_of(call));
    if (call->kind == CALL_EXPRESSION)
        text_add(key, ".%016llx", (unsigned long long)expression_digest(call));
    if (call->kind == CALL_MAX_POOL || call->kind == CALL_MAX_POOL_BACKWARD)
        text_add(key, ".%016llx", (unsigned long long)XXH3_64bits(&call->params.pool, sizeof(Window)));
    if (call_is_attention(call->kind))
        text_add(key, ".%016llx",
                 (unsigned long long)XXH3_64bits(&call->params.attention, offsetof(AttentionParams, scale)));
}

static char *key_of(const Gpu *gpu, const Job *job)
{
    const Call *call = &job->call;
    Text key = {0};
    text_add(&key, "cudnn%zu.sm%dx%d.%s.%s%s", nvidia.cudnnGetVersion(), gpu->architecture,
             gpu->multiprocessors, call_name(call->kind),
             backend_precision_name(&gpu->backend, call_precision(call)),
             gpu->options.deterministic ? "" : ".any");
    (call_convolves(call->kind) ? describe_convolution : describe_operands)(call, &key);
    if (job->method)
        text_add(&key, " by %s", job->method);
    return text_take(&key);
}

/* ---- Choosing. Each function replaces `*chosen`, if it finds one. ---- */

typedef struct {
    Gpu *gpu;
    const Call *call;
    const char *key;
} Question;

static void keep(Candidates *list, const Candidate *candidate, Candidate **chosen)
{
    if (!candidate) {
        candidates_free(list);
        return;
    }
    candidate_free(*chosen);
    *chosen = candidates_keep(list, candidate);
}

static char *checked_key(const Question *question, const Candidate *candidate)
{
    return string_format("%s by %s on %s", question->key, candidate->name, question->gpu->backend.serial);
}

static void note_checked(const Question *question, const Candidate *candidate)
{
    char *key = checked_key(question, candidate);
    memo_put(question->gpu->backend.memo, key, "passed");
    free(key);
}

static bool was_checked(const Question *question, const Candidate *candidate)
{
    char *key = checked_key(question, candidate);
    char *verdict = memo_get(question->gpu->backend.memo, key);
    bool checked = verdict != NULL;
    free(verdict);
    free(key);
    return checked;
}

/* Takes what was chosen before or elsewhere, if this card has it and finds it right. */
static Status adopt(const Question *question, const char *name, Candidate **chosen, bool *adopted)
{
    *adopted = *chosen && strcmp((*chosen)->name, name) == 0;
    if (*adopted)
        return STATUS_OK;
    Candidates *list = candidates_create(question->gpu, question->call);
    Candidate *named = candidates_add_named(list, name);
    Verdict verdict = {0};
    Status status = named && !was_checked(question, named) ? tuner_pick(list, false, &verdict) : STATUS_OK;
    *adopted = status == STATUS_OK && named && (!verdict.best || verdict.best == named);
    if (*adopted && verdict.best)
        note_checked(question, named);
    keep(list, *adopted ? named : NULL, chosen);
    return status;
}

/* With no room for a trial, cuDNN's own first choice of convolution stands, and no other fast kernel is used.
 * A batch that is too large then still gets the plan that tells the user so. */
static Status tune(const Question *question, Candidate **chosen, bool *fair)
{
    Candidates *list = candidates_create(question->gpu, question->call);
    Verdict verdict;
    candidates_add_offered(list);
    Status status = tuner_pick(list, !methods_are_named(), &verdict);
    *fair = verdict.fair;
    if (status == STATUS_OK && verdict.best)
        note_checked(question, verdict.best);
    if (!verdict.best) {
        verdict.best = &list->items[list->items[1].method->form != NULL];
        gpu_notice(question->gpu, "room",
                   "the GPU has no room to try its kernels for %s, and takes an untimed one; a smaller batch "
                   "may be faster",
                   call_name(question->call->kind));
    }
    keep(list, verdict.best, chosen);
    return status;
}

/* Takes this entry of the memo, which is made if there is none. Of two processes that race, one yields. */
static Status consult(const Question *question, const char *entry, Candidate **chosen, bool *settled)
{
    const char *memo = methods_are_named() ? NULL : question->gpu->backend.memo;
    char *name = memo_get(memo, entry);
    if (!name) {
        bool fair = false;
        TRY(tune(question, chosen, &fair));
        if (fair)
            memo_put(memo, entry, (*chosen)->name);
        name = memo_get(memo, entry);
    }
    *settled = true;
    Status status = name ? adopt(question, name, chosen, settled) : STATUS_OK;
    free(name);
    return status;
}

static Status choose_for_card(const Question *question, Candidate **chosen)
{
    for (int turn = 0; turn < MOST_SUCCESSORS; turn++) {
        bool settled = false;
        char *entry = string_format("%s #%d", question->key, turn);
        Status status = consult(question, entry, chosen, &settled);
        free(entry);
        if (status != STATUS_OK || settled)
            return status;
    }
    return tune(question, chosen, &(bool){false});
}

/* Takes the run's choice if it has one. Otherwise proposes the card's, which yields to that of a rank that
 * was first. */
static Status choose_for_run(const Question *question, Candidate **chosen)
{
    const BackendHost *host = &question->gpu->options.host;
    const char *kept = host->recall ? host->recall(host->context, question->key) : NULL;
    if (!kept) {
        TRY(choose_for_card(question, chosen));
        kept = host->choose ? host->choose(host->context, question->key, (*chosen)->name) : NULL;
        if (!kept)
            return STATUS_OK;
    }
    /* Older run folders name an engine alone, such as "e12.k2:5". */
    char *name = string_format("%s%s", *kept == 'e' ? "cudnn." : "", kept);
    bool adopted = false;
    Status status = adopt(question, name, chosen, &adopted);
    free(name);
    if (status != STATUS_OK || adopted)
        return status;
    gpu_notice(question->gpu, "kept",
               "a GPU kernel that this run has used is not available, so results may differ in their last "
               "bits from those of an unbroken run");
    return *chosen ? STATUS_OK : choose_for_card(question, chosen);
}

/* For a check, which wants this method and no time spent on choosing. */
static Status take_untried(const Question *question, const char *method, Candidate **chosen)
{
    Candidates *list = candidates_create(question->gpu, question->call);
    Candidate *next = NULL;
    Status status = STATUS_OK;
    for (bool runs = false; !runs && status == STATUS_OK && (next = candidates_add_next(list, method));) {
        runs = !next->engine;
        if (!runs)
            status = tuner_try(list, next, &runs);
    }
    keep(list, next ? next : &list->items[0], chosen);
    return status;
}

/* If nothing is offered, the run's choice is neither read nor made. So a stretch under PLAIN_VARIABLE leaves
 * the choices as they were. */
static Status choose(const Question *question, const char *wanted, Candidate **chosen)
{
    if (wanted)
        return take_untried(question, wanted, chosen);
    for (const Method *method = methods_of(question->call->kind) + 1; method->name; method++)
        if (method_offered(question->gpu, method, question->call))
            return choose_for_run(question, chosen);
    return take_untried(question, METHOD_PLAIN, chosen);
}

/* ---- The table's functions ---- */

static Status find_choice(Gpu *gpu, const Job *job, const char *key, Choice **choice)
{
    for (*choice = gpu->choices; *choice; *choice = (*choice)->next)
        if (strcmp((*choice)->key, key) == 0)
            return STATUS_OK;
    Candidate *chosen = NULL;
    Status status = choose(&(Question){gpu, &job->call, key}, job->method, &chosen);
    if (status != STATUS_OK) {
        candidate_free(chosen);
        return FAIL(status, "trying %s: %s", key, error_message());
    }
    *choice = memory_new(1, sizeof **choice);
    **choice = (Choice){gpu->choices, string_copy(key), chosen};
    gpu->choices = *choice;
    return STATUS_OK;
}

Status gpu_choose(Backend *backend, Job *job)
{
    Gpu *gpu = gpu_of(backend);
    Choice *choice = NULL;
    char *key = key_of(gpu, job);
    Status status = find_choice(gpu, job, key, &choice);
    free(key);
    return status == STATUS_OK ? candidate_prepare(gpu, choice->candidate, job) : status;
}

Status gpu_run_chosen(Backend *backend, const Job *job)
{
    return candidate_run(backend, job);
}

void choices_close(Gpu *gpu)
{
    while (gpu->choices) {
        Choice *choice = gpu->choices;
        gpu->choices = choice->next;
        candidate_free(choice->candidate);
        free(choice->key);
        free(choice);
    }
}
