/* Fits a draft to this machine, by having the trainer plan it and take a few steps. */
#include "launch/init/init.h"

#include <sys/param.h>

#include "base/schema.h"
#include "ipc/control.h"
#include "launch/console.h"
#include "launch/supervisor/supervisor.h"

/* The rest is for validation, the loader and the neighbours. */
static const double MEMORY_SHARE = 0.75;

enum { SNAPSHOT_SLOTS = 2, LEAST_MICRO_BATCH = 2 };

/* `*result` is the trainer's, or NULL after a notice: the file is still worth writing, perhaps for another
 * machine. */
static Status ask_trainer(const Draft *draft, Mode mode, const char *subject, json_t **result)
{
    Launch *launch = launch_create(mode);
    launch->brief.settings = draft->settings;
    launch->brief.settings.model.weights[0] = '\0';
    launch->brief.glance = true;
    Status status = supervisor_run(launch);
    *result = status == STATUS_OK ? json_incref(launch->trainer_result) : NULL;
    launch_destroy(launch);
    if (status == STATUS_OK || status == STATUS_INTERRUPTED)
        return status;
    console_notice("the recipe is not fitted to this machine's %s: %s", subject, error_message());
    return STATUS_OK;
}

Status machine_fit_memory(Draft *draft)
{
    if (draft_is_given(draft, "data.accumulate"))
        return STATUS_OK;
    json_t *result = NULL;
    TRY(ask_trainer(draft, MODE_CHECK, "memory", &result));
    const json_t *memory = json_object_get(result, "memory");
    int64_t activations = control_integer(memory, "activations");
    int64_t fixed =
        control_integer(memory, "total") - activations + SNAPSHOT_SLOTS * control_integer(memory, "state");
    int64_t room = (int64_t)(MEMORY_SHARE * (double)control_integer(memory, "free")) - fixed;
    json_decref(result);

    const DataSettings *data = &draft->settings.data;
    int64_t most =
        MIN(data->batch / LEAST_MICRO_BATCH, (int64_t)schema_find(SCHEMA, "data.accumulate")->range.most);
    int64_t passes = 1;
    while (activations > passes * room && 2 * passes * data->accumulate <= most)
        passes *= 2;
    if (activations > passes * room)
        console_notice("this machine has too little memory for this recipe; lower data.size, or set "
                       "model.recompute = true");
    return passes > 1 ? draft_choose(draft, "data.accumulate = %d", (int)(passes * data->accumulate))
                      : STATUS_OK;
}

Status machine_time(const Draft *draft, double *samples_per_s)
{
    json_t *result = NULL;
    TRY(ask_trainer(draft, MODE_BENCH, "speed", &result));
    *samples_per_s = json_number_value(json_object_get(result, "pipeline_samples_per_s"));
    json_decref(result);
    return STATUS_OK;
}
