/* Decides whether a launch needs weights from the hub, and waits for them. */
#include "launch/supervisor/weights.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hub_name.h"
#include "launch/console.h"
#include "launch/hub/hub.h"
#include "launch/supervisor/signals.h"

/* Rank 0 gives the others their state, and a glance is at the data, the graph or the speed. */
static bool are_needed(const Launch *launch)
{
    return !launch->brief.checkpoint[0] && !launch_follows(launch) && !launch->brief.glance;
}

static bool is_told_to_stop(void)
{
    return signals_pending_stop() != 0;
}

Status weights_fetch(Launch *launch, const char *name)
{
    char *path = NULL;
    signals_hold();
    Status status = hub_fetch(name, is_told_to_stop, &path);
    if (status == STATUS_OK) {
        snprintf(launch->brief.weights, sizeof launch->brief.weights, "%s", path);
        console_log("%s is %s", name, path);
    }
    free(path);
    if (is_told_to_stop())
        return FAIL(STATUS_INTERRUPTED,
                    "ended by SIG%s while fetching %s; the same command goes on from there",
                    sigabbrev_np(signals_pending_stop()), name);
    if (status == STATUS_OK)
        signals_release();
    return status == STATUS_BAD_INPUT ? launch_locate(launch, "model.weights") : status;
}

Status weights_provide(Launch *launch)
{
    const char *name = launch->brief.settings.model.weights;
    if (hub_is_named(name))
        return are_needed(launch) ? weights_fetch(launch, name) : STATUS_OK;
    memcpy(launch->brief.weights, name, sizeof launch->brief.weights);
    return STATUS_OK;
}
