/* Whether a recipe may start from the hub's weights. */
#include "launch/init/init.h"

#include "base/memory.h"
#include "launch/console.h"
#include "launch/supervisor/signals.h"
#include "launch/supervisor/weights.h"

static bool wants_backbone(const Draft *draft, const Findings *found)
{
    static const char *const OWN_NETWORK[] = {"model.weights",  "model.network", "model.freeze",
                                              "model.backbone", "model.depth",   "model.stem_width"};
    bool has_own_arch = draft_is_given(draft, "model.arch") && !settings_has_pyramid(&draft->settings);
    bool wanted = !draft->arguments->options[OPTION_SCRATCH] && !has_own_arch;
    for (size_t i = 0; i < COUNT_OF(OWN_NETWORK); i++)
        wanted &= !draft_is_given(draft, OWN_NETWORK[i]);
    return wanted && !fit_is_tiny(found->survey);
}

/* Only having the weights shows that they can be had, and the run then needs no network. */
Status pretrained_fetch(const Draft *draft, const Findings *found, const char *weights, bool *fetched)
{
    *fetched = false;
    if (!wants_backbone(draft, found))
        return STATUS_OK;
    Launch *launch = launch_create(MODE_CHECK);
    Status status = weights_fetch(launch, weights);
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
