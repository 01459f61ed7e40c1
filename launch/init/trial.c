/* A glance at the user's data by the loader itself, which alone knows what it can read. */
#include "launch/init/init.h"

#include <math.h>
#include <string.h>

#include "base/path.h"
#include "base/setting_value.h"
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

static Status report_flaws(const json_t *result)
{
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

static Status check_holding_out(Draft *draft, const json_t *lots)
{
    double fraction = draft->settings.data.val_fraction;
    if (fraction == 0 || (json_number_value(json_object_get(lots, "least")) < fraction &&
                          fraction <= json_number_value(json_object_get(lots, "greatest"))))
        return STATUS_OK;
    if (draft_is_given(draft, "data.val_fraction"))
        return FAIL(STATUS_BAD_INPUT,
                    "data.val_fraction = %g leaves one side no samples; change it, or set data.val",
                    fraction);
    return draft_choose(draft, "data.val_fraction = 0");
}

/* For training data that names its own validation data. */
static Status validate_within(Draft *draft)
{
    Text line = {0};
    setting_write_string(draft->settings.data.train, &line);
    draft_forget(draft, "data.val_fraction");
    Status status = draft_choose(draft, "data.val = %s", line.data);
    text_free(&line);
    return status;
}

static double skew_of(const json_t *class_counts)
{
    double least = INFINITY;
    double most = 0;
    for (size_t i = 0; i < json_array_size(class_counts); i++) {
        double count = json_number_value(json_array_get(class_counts, i));
        least = count > 0 ? fmin(least, count) : least;
        most = fmax(most, count);
    }
    return most / least;
}

static Status try_data(Launch *launch, Draft *draft, Findings *found)
{
    launch->brief.settings = draft->settings;
    narrow_to_data(&launch->brief.settings);
    launch->brief.glance = true;
    Status status = supervisor_run(launch);
    if (status == STATUS_OK)
        status = report_flaws(launch->loader_result);
    if (status == STATUS_BAD_INPUT && strstr(error_message(), "data."))
        error_set("%s\nNothing was written; init takes such a key as --set KEY=VALUE", error_message());
    TRY(status);
    const Dataset *dataset = &launch->brief.dataset;
    if (dataset->val_samples > 0 && !draft->settings.data.val[0] &&
        !draft_is_given(draft, "data.val_fraction"))
        TRY(validate_within(draft));
    TRY(check_holding_out(draft, json_object_get(launch->loader_result, "lots")));

    int64_t held_out = llround(draft->settings.data.val_fraction * (double)dataset->train_samples);
    found->train_samples = dataset->train_samples - held_out;
    found->val_samples = dataset->val_samples + held_out;
    found->skew = skew_of(json_object_get(launch->loader_result, "class_counts"));
    return STATUS_OK;
}

Status trial_run(Draft *draft, Findings *found)
{
    Launch *launch = launch_create(MODE_CHECK);
    Status status = try_data(launch, draft, found);
    launch_destroy(launch);
    return status;
}
