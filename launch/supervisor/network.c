/* Decides which imported network a launch computes. */
#include "launch/supervisor/network.h"

#include "base/file.h"
#include "base/network_file.h"
#include "base/path.h"

/* To go on silently with the checkpoint's would pass the old network off as the new one. */
static Status check_unchanged(const Launch *launch, const char *path)
{
    json_t *current = NULL;
    TRY(network_file_describe(path, &current));
    bool same = network_file_same(current, launch->brief.network);
    json_decref(current);
    if (same)
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT,
                "%s is not the network that the run has trained so far; --fresh starts again with it, and "
                "without that file the run goes on as it was",
                path_brief(path));
}

static Status provide(Launch *launch)
{
    Brief *brief = &launch->brief;
    const char *path = settings_network_file(&brief->settings);
    if (!brief->checkpoint[0])
        return network_file_find(&brief->settings, launch->from, &brief->network);
    TRY(network_file_describe(brief->checkpoint, &brief->network));
    return brief->mode == MODE_TRAIN && file_exists(path) ? check_unchanged(launch, path) : STATUS_OK;
}

Status network_provide(Launch *launch)
{
    const char *key = settings_network_key(&launch->brief.settings);
    Status status = settings_network_file(&launch->brief.settings)[0] ? provide(launch) : STATUS_OK;
    return status == STATUS_BAD_INPUT ? FAIL_SETTING(launch, key, "%s: %s", key, error_message()) : status;
}
