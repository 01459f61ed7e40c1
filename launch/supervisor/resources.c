/* Counts the GPUs, and shares out the cores. */
#include "launch/supervisor/resources.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "ipc/control.h"
#include "launch/supervisor/child.h"

enum {
    CPU_CORES_PER_DECODER = 4, /* a CPU trainer takes far longer over a sample than its decoding does */
    MAX_DEFAULT_DECODERS = 64,
};

static int at_least_one(int count)
{
    return count > 1 ? count : 1;
}

/* The trainer counts the GPUs, so that the supervisor never loads a driver. Libraries may print before it. */
static Status probe(json_t **found)
{
    char *argv[] = {launch_program("trainer"), "--probe", NULL};
    Child child = CHILD_NONE;
    Status status = child_spawn(&child, argv, NULL, 0);
    free(argv[0]);
    if (status == STATUS_OK) {
        child_await(&child);
        const char *answer = child.tail.data ? strstr(child.tail.data, "{\"") : NULL;
        *found = json_loads(answer, JSON_DISABLE_EOF_CHECK, NULL);
    }
    if (status == STATUS_OK && !*found) {
        char *lines = child_last_lines(&child);
        status = FAIL(STATUS_FAILED, "the trainer failed to look for GPUs; run.device = \"cpu\" skips that%s",
                      lines);
        free(lines);
    }
    child_close(&child);
    return status;
}

Status resources_count_devices(Resources *self, const Launch *launch, int64_t *devices)
{
    DeviceKind wanted = launch->brief.settings.run.device;
    if (wanted == DEVICE_CPU)
        return STATUS_OK;
    json_t *found = NULL;
    TRY(probe(&found));
    *devices = control_integer(found, "devices");
    Status status = STATUS_OK;
    if (*devices == 0 && wanted == DEVICE_CUDA)
        status = FAIL_SETTING(launch, "run.device", "run.device is \"cuda\", but no GPU can be used: %s",
                              control_text(found, "reason"));
    else if (*devices == 0)
        snprintf(self->no_gpu, sizeof self->no_gpu, "%s", control_text(found, "reason"));
    json_decref(found);
    return status;
}

Status resources_choose(Resources *self, Launch *launch)
{
    Brief *brief = &launch->brief;
    const Settings *settings = &brief->settings;
    int64_t devices = 0;
    TRY(resources_count_devices(self, launch, &devices));
    brief->device = devices > 0 ? DEVICE_CUDA : DEVICE_CPU;

    int64_t ranks = settings->run.ranks ? settings->run.ranks : at_least_one((int)devices);
    if (!launch_takes_steps(launch))
        ranks = 1;
    if (ranks > BOARD_MAX_RANKS)
        return FAIL_SETTING(launch, "run.ranks", "a node can have at most %d ranks", BOARD_MAX_RANKS);
    brief->local_ranks = (int)ranks;
    brief->ranks = brief->local_ranks * launch->cluster.nodes;
    brief->first_rank = brief->local_ranks * launch->cluster.node;
    if (settings->data.batch < brief->ranks * settings->data.accumulate)
        return FAIL_SETTING(launch, "data.batch",
                            "data.batch is %" PRId64 ", too few for %d ranks and data.accumulate = %" PRId64
                            "; raise it, or lower run.ranks",
                            settings->data.batch, brief->ranks, settings->data.accumulate);
    snprintf(brief->address, sizeof brief->address, "127.0.0.1");
    self->machine = machine_describe();
    return STATUS_OK;
}

int resources_decoders(int cores, DeviceKind device, int ranks)
{
    return MIN(at_least_one(device == DEVICE_CPU ? cores / CPU_CORES_PER_DECODER : cores - ranks),
               MAX_DEFAULT_DECODERS);
}

static int decode_threads(const Resources *self, const Brief *brief)
{
    if (brief->mode == MODE_CHECK)
        return MIN(self->machine.cores, MAX_DEFAULT_DECODERS);
    return resources_decoders(self->machine.cores, brief->device, brief->local_ranks);
}

static int compute_threads(const Resources *self, const Brief *brief)
{
    return at_least_one(machine_compute_cores(&self->machine) / brief->local_ranks);
}

int resources_threads(const Resources *self, const Brief *brief, int row)
{
    const Settings *settings = &brief->settings;
    if (row == ROW_LOADER)
        return settings->data.threads ? (int)settings->data.threads : decode_threads(self, brief);
    return settings->run.threads ? (int)settings->run.threads : compute_threads(self, brief);
}
