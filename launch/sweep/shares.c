/* Deals out GPUs, cores and memory. */
#include "launch/sweep/shares.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "launch/supervisor/resources.h"

enum {
    CORES_PER_JOB = 4, /* on the CPU, where run.threads does not say */
    CACHE_PART = 4,    /* of the memory, for all caches together */
    CACHE_GRAIN = 100 * 1000 * 1000,
};

/* A run that has the machine to itself keeps its settings, and so is the very one that a user would launch.
 */
Shares shares_divide(const Settings *settings, Machine machine, int gpus, int64_t jobs, size_t runs)
{
    int64_t ranks = MAX(1, settings->run.ranks);
    int64_t threads = settings->run.threads ? settings->run.threads : CORES_PER_JOB;
    if (jobs == 0)
        jobs = gpus > 0 ? gpus / ranks : machine_compute_cores(&machine) / (ranks * threads);
    Shares shares = {.jobs = (int)MAX(1, MIN(jobs, (int64_t)runs)), .gpus = gpus};
    shares.gpus_each = (int)MIN(ranks, gpus);
    shares.ranks = gpus > 1;
    if (shares.jobs == 1)
        return shares;
    int cores = machine.cores / shares.jobs;
    shares.threads = gpus > 0 ? 0 : MAX(1, machine_compute_cores(&machine) / shares.jobs / ranks);
    shares.decoders = resources_decoders(cores, gpus > 0 ? DEVICE_CUDA : DEVICE_CPU, (int)ranks);
    shares.cache = MAX(1, machine.memory / CACHE_PART / shares.jobs / CACHE_GRAIN) * CACHE_GRAIN;
    return shares;
}

char *shares_devices(const Shares *shares, int job, const char *visible)
{
    Text list = {0};
    for (int i = 0; i < shares->gpus_each; i++) {
        int device = (job * shares->gpus_each + i) % shares->gpus;
        const char *name = visible;
        for (int before = 0; before < device && name; before++)
            name = strchr(name, ',') ? strchr(name, ',') + 1 : NULL;
        if (name)
            text_add(&list, "%s%.*s", i ? "," : "", (int)strcspn(name, ","), name);
        else
            text_add(&list, "%s%d", i ? "," : "", device);
    }
    return text_take(&list);
}
