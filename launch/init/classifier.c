/* The recipe of a network that labels whole images: the best that this machine can train in five minutes.
 *
 * DINOv2's features serve most kinds of picture as they are, so a slow machine spends its time on a larger
 * image and trains only the head. One that has time for many epochs trains every layer. */
#include "launch/init/init.h"

#include <math.h>
#include <sys/param.h>

#include "base/memory.h"
#include "launch/console.h"
#include "launch/supervisor/signals.h"
#include "launch/supervisor/weights.h"

/* What is left of five minutes is for the start, and for a machine that does not keep its pace. */
static const double BUDGET_SECONDS = 220;

/* Of a step that trains every layer, against inference. */
static const double TRAINING_COST = 3;

enum { MOST_VALIDATIONS = 5 };

#define BACKBONE "hf://facebook/dinov2-small"
enum { PATCH = 14, WIDTH = 384, LEAST_SIZE = 112, SIZE_STEP = 56, MOST_SIZE = 224, MOST_ENLARGEMENT = 2 };

typedef struct {
    const char *lines;
    double cost; /* of a sample, against inference */
    int least_epochs;
    int least_steps;
    int most_epochs; /* unless those steps take more */
} Regime;

static const Regime FROM_SCRATCH = {"", TRAINING_COST, .least_epochs = 5, .most_epochs = 100};

static const Regime FROM_OWN_WEIGHTS = {"augment.crop_area = [0.5, 1]\n"
                                        "optimizer.kind = 'adamw'\n"
                                        "optimizer.lr = 0.0003\n",
                                        TRAINING_COST, .least_epochs = 1, .least_steps = 100,
                                        .most_epochs = 20};

static const char ON_BACKBONE[] = "model.arch = 'dinov2_small'\n"
                                  "model.weights = '" BACKBONE "'\n"
                                  "data.interpolation = 'bicubic'\n"
                                  "data.crop_fraction = 1\n"
                                  "augment.crop_area = [0.5, 1]\n"
                                  "optimizer.kind = 'adamw'\n";

static const Regime HEAD_ALONE = {
    "model.freeze = ['patch_embed.*', 'cls_token', 'pos_embed', 'blocks.*', 'norm.*']\n"
    "optimizer.lr = 0.003\n"
    "schedule.warmup_epochs = 0.25\n",
    .cost = 1, .least_epochs = 1, .least_steps = 100, .most_epochs = 20};

static const Regime ALL_LAYERS = {"model.freeze = []\n"
                                  "model.stochastic_depth = 0.1\n"
                                  "augment.policy = 'trivial'\n"
                                  "optimizer.lr = 0.0001\n"
                                  "optimizer.group = [{match = ['head.*'], lr = 0.003}]\n"
                                  "optimizer.weight_decay = 0.05\n"
                                  "optimizer.decay_norm_bias = false\n"
                                  "optimizer.layer_decay = 0.7\n"
                                  "optimizer.head_epochs = 1\n"
                                  "optimizer.clip_norm = 1\n"
                                  "schedule.warmup_epochs = 2\n",
                                  TRAINING_COST, .least_epochs = 10, .most_epochs = 30};

/* With fewer, a whole backbone learns the samples by heart. */
enum { LEAST_SAMPLES_FOR_ALL_LAYERS = 1000 };

typedef struct {
    const Regime *regime;
    double inferences_per_s; /* 0: unknown */
} Plan;

/* ---- The length ---- */

static int validation_period(int epochs)
{
    return (epochs + MOST_VALIDATIONS - 1) / MOST_VALIDATIONS;
}

static double seconds_for(const Findings *found, Plan plan, int epochs)
{
    int validations = (epochs + validation_period(epochs) - 1) / validation_period(epochs);
    double training = (double)(epochs * found->train_samples) * plan.regime->cost;
    return (training + (double)(validations * found->val_samples)) / plan.inferences_per_s;
}

static int least_epochs(const Draft *draft, const Findings *found, const Regime *regime)
{
    int64_t epoch_steps = MAX(1, found->train_samples / draft->settings.data.batch);
    return MAX(regime->least_epochs, (int)((regime->least_steps + epoch_steps - 1) / epoch_steps));
}

static bool is_affordable(const Draft *draft, const Findings *found, Plan plan)
{
    return seconds_for(found, plan, least_epochs(draft, found, plan.regime)) <= BUDGET_SECONDS;
}

static bool has_length(const Draft *draft)
{
    return draft_is_given(draft, "run.epochs") || draft_is_given(draft, "run.steps");
}

static Status choose_length(Draft *draft, Findings *found, Plan plan)
{
    if (has_length(draft))
        return STATUS_OK;
    int epochs = least_epochs(draft, found, plan.regime);
    while (epochs < plan.regime->most_epochs && seconds_for(found, plan, epochs + 1) <= BUDGET_SECONDS)
        epochs++;
    found->seconds = plan.inferences_per_s > 0 ? seconds_for(found, plan, epochs) : 0;
    if (found->val_samples > 0 && validation_period(epochs) > 1)
        TRY(draft_choose(draft, "validate.every_epochs = %d", validation_period(epochs)));
    return draft_choose(draft, "run.epochs = %d", epochs);
}

/* ---- The network ---- */

/* With the network that the draft has. An optimizer that the user has chosen keeps its own rate. */
static Status keep_network(Draft *draft, Findings *found)
{
    const ModelSettings *model = &draft->settings.model;
    bool pretrained = model->weights[0] || (model->network[0] && !draft->arguments->options[OPTION_SCRATCH]);
    const Regime *regime = pretrained ? &FROM_OWN_WEIGHTS : &FROM_SCRATCH;
    if (!draft_is_given(draft, "optimizer.kind"))
        TRY(draft_choose(draft, "%s", regime->lines));
    double samples_per_s = 0;
    TRY(machine_fit_memory(draft));
    if (!has_length(draft))
        TRY(machine_time(draft, &samples_per_s));
    if (samples_per_s == 0)
        return STATUS_OK;
    return choose_length(draft, found, (Plan){regime, samples_per_s * regime->cost});
}

/* In proportion to a sample's products: 12 WIDTH^2 for each token, and 2 WIDTH for each pair of them. */
static double backbone_work(const Draft *draft)
{
    const int64_t *size = draft->settings.data.size;
    int64_t tokens = 1 + size[0] / PATCH * (size[1] / PATCH);
    return (double)(tokens * (12 * WIDTH + 2 * tokens));
}

static Status start_from_backbone(Draft *draft, Findings *found)
{
    double work_per_s = 0;
    TRY(draft_choose(draft, "%s%sdata.size = %d", ON_BACKBONE, HEAD_ALONE.lines, LEAST_SIZE));
    TRY(machine_time(draft, &work_per_s));
    work_per_s *= backbone_work(draft);

    int side = found->survey->short_side > 0 ? found->survey->short_side : MOST_SIZE;
    int size = LEAST_SIZE;
    while (size < MOST_SIZE && size + SIZE_STEP <= MOST_ENLARGEMENT * side)
        size += SIZE_STEP;
    Plan plan = {&HEAD_ALONE, 0};
    for (;; size -= SIZE_STEP) {
        TRY(draft_choose(draft, "data.size = %d", size));
        plan.inferences_per_s = work_per_s / backbone_work(draft);
        if (size == LEAST_SIZE || is_affordable(draft, found, plan))
            break;
    }
    Plan deeper = {&ALL_LAYERS, plan.inferences_per_s};
    if (found->train_samples >= LEAST_SAMPLES_FOR_ALL_LAYERS && is_affordable(draft, found, deeper))
        plan = deeper;
    TRY(draft_choose(draft, "%s", plan.regime->lines));
    TRY(machine_fit_memory(draft));
    return choose_length(draft, found, plan);
}

static bool wants_backbone(const Draft *draft, const Findings *found)
{
    static const char *const OWN_NETWORK[] = {"model.arch", "model.weights", "model.network", "model.freeze"};
    bool wanted = !draft->arguments->options[OPTION_SCRATCH];
    for (size_t i = 0; i < COUNT_OF(OWN_NETWORK); i++)
        wanted &= !draft_is_given(draft, OWN_NETWORK[i]);
    return wanted && !fit_is_tiny(found->survey);
}

/* Only having the weights shows that they can be had, and the run then needs no network. */
static Status fetch_backbone(bool *fetched)
{
    Launch *launch = launch_create(MODE_CHECK);
    Status status = weights_fetch(launch, BACKBONE);
    launch_destroy(launch);
    *fetched = status == STATUS_OK;
    if (*fetched || status == STATUS_INTERRUPTED)
        return status;
    signals_release();
    console_notice("%s", error_message());
    console_notice(
        "without the hub's pretrained weights the recipe starts from scratch, which needs far more "
        "data and time");
    return STATUS_OK;
}

Status classifier_tailor(Draft *draft, Findings *found)
{
    bool pretrained = false;
    if (wants_backbone(draft, found))
        TRY(fetch_backbone(&pretrained));
    return pretrained ? start_from_backbone(draft, found) : keep_network(draft, found);
}
