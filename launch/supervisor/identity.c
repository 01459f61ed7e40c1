/* Compares two nodes: their versions, settings, devices and data. */
#include "launch/supervisor/identity.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/network_file.h"
#include "base/text.h"
#include "ipc/control.h"

/* The data is compared by its index and the network by its graphs, so they may lie elsewhere. */
bool identity_is_local(const char *key)
{
    static const char *const KEYS[] = {"run.dir",         "data.train",    "data.val",       "data.images",
                                       "data.class_file", "data.threads",  "data.cache",     "data.reader",
                                       "model.weights",   "model.network", "data.disk_cache"};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        if (strcmp(key, KEYS[i]) == 0)
            return true;
    return false;
}

typedef struct {
    const char *key;
    const char *words; /* for a message */
    int64_t value;
} Count;

enum { IDENTITY_COUNTS = 5 };

static void list_counts(const Launch *launch, Count counts[IDENTITY_COUNTS])
{
    const Brief *brief = &launch->brief;
    const Count own[IDENTITY_COUNTS] = {
        {"nodes", "--nodes", launch->cluster.nodes},
        {"gpus", "the number of GPUs in use", brief->device == DEVICE_CUDA ? brief->local_ranks : 0},
        {"train_samples", "the number of training samples in its data", brief->dataset.train_samples},
        {"val_samples", "the number of validation samples in its data", brief->dataset.val_samples},
        {"classes", "the number of classes in its data", brief->dataset.class_count},
    };
    memcpy(counts, own, sizeof own);
}

json_t *identity_describe(const Launch *launch, const char *leader_address)
{
    char *settings = settings_format(&launch->brief.settings);
    json_t *identity = json_pack("{ss so ss ss sO*}", "version", MILLRACE_VERSION, "settings",
                                 control_string(settings), "index_hash", launch->brief.dataset.index_hash,
                                 "leader", leader_address, "network", launch->brief.network);
    free(settings);
    Count counts[IDENTITY_COUNTS];
    list_counts(launch, counts);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        json_object_set_new(identity, counts[i].key, json_integer(counts[i].value));
    return identity;
}

static Status compare_settings(const Launch *launch, const char *text)
{
    Settings theirs;
    TRY(settings_parse(text, "its settings", &theirs));
    SettingChange *changes;
    size_t count = settings_compare(&launch->brief.settings, &theirs, &changes);
    Text differences = {0};
    for (size_t i = 0; i < count; i++)
        if (!identity_is_local(changes[i].key))
            text_add(&differences, "%s%s is %s, and %s on node 0", differences.length ? "; " : "",
                     changes[i].key, changes[i].after, changes[i].before);
    Status status = differences.length ? FAIL(STATUS_BAD_INPUT, "its %s", differences.data) : STATUS_OK;
    text_free(&differences);
    free(changes);
    return status;
}

Status identity_compare(const Launch *launch, const json_t *identity)
{
    if (strcmp(control_text(identity, "version"), MILLRACE_VERSION) != 0)
        return FAIL(STATUS_BAD_INPUT, "it runs version %s, and node 0 runs " MILLRACE_VERSION,
                    control_text(identity, "version"));
    TRY(compare_settings(launch, control_text(identity, "settings")));
    if (launch->brief.network &&
        !network_file_same(launch->brief.network, json_object_get(identity, "network")))
        return FAIL(STATUS_BAD_INPUT, "its %s is another network than node 0's",
                    settings_network_key(&launch->brief.settings));
    Count ours[IDENTITY_COUNTS];
    list_counts(launch, ours);
    for (size_t i = 0; i < COUNT_OF(ours); i++) {
        int64_t theirs = control_integer(identity, ours[i].key);
        if (theirs != ours[i].value)
            return FAIL(STATUS_BAD_INPUT, "%s is %" PRId64 ", and %" PRId64 " on node 0", ours[i].words,
                        theirs, ours[i].value);
    }
    if (strcmp(control_text(identity, "index_hash"), launch->brief.dataset.index_hash) != 0)
        return FAIL(STATUS_BAD_INPUT, "the file names or labels of its data differ from node 0's");
    return STATUS_OK;
}
