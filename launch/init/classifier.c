/* The recipe of a network that labels whole images: the best that this machine can train in five minutes.
 *
 * DINOv2's features serve most kinds of picture as they are, so a slow machine spends its time on a larger
 * image and trains only the head. One that has time for many epochs trains every layer. */
#include "launch/init/init.h"
#include "launch/init/length.h"

#define BACKBONE "hf://facebook/dinov2-small"
enum { PATCH = 14, WIDTH = 384, LEAST_SIZE = 112, SIZE_STEP = 56, MOST_SIZE = 224, MOST_ENLARGEMENT = 2 };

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
    if (!length_is_given(draft))
        TRY(machine_time(draft, &samples_per_s));
    if (samples_per_s == 0)
        return STATUS_OK;
    return length_choose(draft, found, (Plan){regime, samples_per_s * regime->cost});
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
        if (size == LEAST_SIZE || length_is_affordable(draft, found, plan))
            break;
    }
    Plan deeper = {&ALL_LAYERS, plan.inferences_per_s};
    if (found->train_samples >= LEAST_SAMPLES_FOR_ALL_LAYERS && length_is_affordable(draft, found, deeper))
        plan = deeper;
    TRY(draft_choose(draft, "%s", plan.regime->lines));
    TRY(machine_fit_memory(draft));
    return length_choose(draft, found, plan);
}

Status classifier_tailor(Draft *draft, Findings *found)
{
    bool pretrained = false;
    TRY(pretrained_fetch(draft, found, BACKBONE, &pretrained));
    return pretrained ? start_from_backbone(draft, found) : keep_network(draft, found);
}
