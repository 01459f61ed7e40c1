/* Counts the epochs that fit into five minutes. */
#include "launch/init/length.h"

#include <sys/param.h>

/* What is left of five minutes is for the start, and for a machine that does not keep its pace. */
static const double BUDGET_SECONDS = 220;

enum { MOST_VALIDATIONS = 5 };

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

bool length_is_affordable(const Draft *draft, const Findings *found, Plan plan)
{
    return seconds_for(found, plan, least_epochs(draft, found, plan.regime)) <= BUDGET_SECONDS;
}

bool length_is_given(const Draft *draft)
{
    return draft_is_given(draft, "run.epochs") || draft_is_given(draft, "run.steps");
}

Status length_choose(Draft *draft, Findings *found, Plan plan)
{
    if (length_is_given(draft))
        return STATUS_OK;
    int epochs = least_epochs(draft, found, plan.regime);
    while (epochs < plan.regime->most_epochs && seconds_for(found, plan, epochs + 1) <= BUDGET_SECONDS)
        epochs++;
    found->seconds = plan.inferences_per_s > 0 ? seconds_for(found, plan, epochs) : 0;
    if (found->val_samples > 0 && validation_period(epochs) > 1)
        TRY(draft_choose(draft, "validate.every_epochs = %d", validation_period(epochs)));
    return draft_choose(draft, "run.epochs = %d", epochs);
}
