/* A glance at the user's data by the loader itself, which alone knows what it can read. */
#include "launch/init/init.h"

#include "base/path.h"
#include "ipc/control.h"
#include "launch/console.h"
#include "launch/supervisor/supervisor.h"

/* Only the data is on trial, so the network is planned as cheaply as may be. A few samples tell little about
 * the share of bad ones, unless that is most. */
static void narrow_to_data(Settings *settings)
{
    settings->run.device = DEVICE_CPU;
    settings->run.precision = PRECISION_FP32;
    settings->run.ranks = settings->data.accumulate = 1;
    settings->data.batch = 2;
    settings->data.val_fraction = 0;
    settings->data.max_bad_fraction = 0.5;
    settings->checkpoint.best[0] = '\0';
}

Status trial_run(Launch *launch)
{
    narrow_to_data(&launch->brief.settings);
    launch->brief.glance = true;
    TRY(supervisor_run(launch));

    const json_t *result = launch->loader_result;
    const json_t *bad = json_object_get(result, "bad");
    if (json_array_size(bad) > 0) {
        const json_t *first = json_array_get(bad, 0);
        error_set("%zu of the %zu samples that were tried cannot be used, such as %s: %s",
                  json_array_size(bad), json_array_size(bad) + (size_t)control_integer(result, "decoded"),
                  path_brief(control_text(first, "path")), control_text(first, "reason"));
        if (control_flag(result, "too_many_bad"))
            return FAIL(STATUS_BAD_INPUT, "%s; mend them, or name other data", error_message());
        console_notice("%s; `launch check` lists all", error_message());
    }
    /* The remedy is a key of the file that is about to be written. */
    if (control_text(result, "refusal")[0])
        console_notice("%s", control_text(result, "refusal"));
    return STATUS_OK;
}

bool trial_can_hold_out(const Launch *launch, double fraction)
{
    const json_t *lots = json_object_get(launch->loader_result, "lots");
    return json_number_value(json_object_get(lots, "least")) < fraction &&
           fraction <= json_number_value(json_object_get(lots, "greatest"));
}
