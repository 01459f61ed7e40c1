/* The recipe of a feature pyramid on a pretrained ResNet-18, or on the user's backbone: the largest size at
 * which this machine can train it for long enough. */
#include <sys/param.h>

#include "launch/init/init.h"
#include "launch/init/length.h"

#define BACKBONE "hf://timm/resnet18.a1_in1k"

static const Regime ON_BACKBONE = {"model.arch = '" ARCH_PYRAMID "'\n"
                                   "model.width = 64\n"
                                   "augment.brightness = 0.2\n"
                                   "augment.saturation = 0.2\n"
                                   "optimizer.kind = 'adamw'\n"
                                   "optimizer.lr = 0.002\n"
                                   "optimizer.weight_decay = 0.05\n"
                                   "optimizer.decay_norm_bias = false\n"
                                   "schedule.warmup_epochs = 1\n",
                                   TRAINING_COST, .least_epochs = 20, .least_steps = 300, .most_epochs = 100};

static Status choose_size(Draft *draft, const PyramidRecipe *recipe, int size)
{
    Text toml = {0};
    recipe->write_size(size, &toml);
    Status status = draft_choose(draft, "%s", toml.data);
    text_free(&toml);
    return status;
}

static double pixels_of(const Draft *draft)
{
    return (double)(draft->settings.data.size[0] * draft->settings.data.size[1]);
}

Status pyramid_tailor(Draft *draft, Findings *found, const PyramidRecipe *recipe)
{
    bool pretrained = false;
    TRY(pretrained_fetch(draft, found, BACKBONE, &pretrained));
    if (!pretrained && !draft_is_given(draft, "model.backbone"))
        return machine_fit_memory(draft);
    draft_forget(draft, "model.");
    TRY(draft_choose(draft, "%s%sdata.size = %d", ON_BACKBONE.lines, recipe->lines, recipe->least_size));
    if (pretrained)
        TRY(draft_choose(draft, "model.backbone = 'resnet18'\nmodel.weights = '" BACKBONE "'"));
    TRY(choose_size(draft, recipe, recipe->least_size));
    double pixels_per_s = 0;
    TRY(machine_time(draft, &pixels_per_s));
    pixels_per_s *= ON_BACKBONE.cost * pixels_of(draft);

    Plan plan = {&ON_BACKBONE, 0};
    int side = fit_side(found->survey, recipe->most_size) / PYRAMID_GRAIN * PYRAMID_GRAIN;
    for (int size = MAX(side, recipe->least_size);; size -= PYRAMID_GRAIN) {
        TRY(choose_size(draft, recipe, size));
        plan.inferences_per_s = pixels_per_s / pixels_of(draft);
        if (size == recipe->least_size || length_is_affordable(draft, found, plan))
            break;
    }
    TRY(machine_fit_memory(draft));
    return length_choose(draft, found, plan);
}
