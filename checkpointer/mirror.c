/* One thread uploads, and another renews the lease, which a long upload would otherwise let lapse. */
#include "checkpointer/mirror.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "checkpointer/upload.h"
#include "ipc/stage/channel.h"
#include "ipc/stage/notice.h"
#include "storage/policy.h"

#define FIRST_RETRY_SECONDS 0.25
#define LONGEST_RETRY_SECONDS 8.0
#define IDLE_SECONDS 3600.0

struct Mirror {
    Lease lease;
    Uploads uploads;
    pthread_t uploader;
    pthread_t keeper;

    pthread_mutex_t lock; /* over all below */
    pthread_cond_t changed;
    uint64_t offers;
    uint64_t durable;
    bool is_leaving; /* after the offers so far */
};

static atomic_bool is_over;

static bool has_ended(void)
{
    return is_over;
}

static void tell_threads(Mirror *self, bool ends)
{
    pthread_mutex_lock(&self->lock);
    self->is_leaving = true;
    is_over = is_over || ends;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

/* With the lock held. Returns early if anything changes, and says whether the time has come. */
static bool wait_until(Mirror *self, double time)
{
    struct timespec deadline = clock_interval(time);
    return pthread_cond_clockwait(&self->changed, &self->lock, CLOCK_MONOTONIC, &deadline) != 0;
}

static void report_loss(Mirror *self)
{
    stage_log("%s", error_message());
    stage_send(control_message("evicted", "{so}", "text", control_string(error_message())));
    tell_threads(self, true);
}

static void *keep_lease(void *argument)
{
    Mirror *self = argument;
    while (!is_over) {
        bool is_lost = false;
        lease_renew(self->uploads.policy->mirror, &self->lease, &is_lost);
        if (is_lost)
            report_loss(self);
        double due = clock_now() + self->lease.seconds / LEASE_RENEWALS_A_TERM;
        pthread_mutex_lock(&self->lock);
        while (!is_over && !wait_until(self, due))
            continue;
        pthread_mutex_unlock(&self->lock);
    }
    return NULL;
}

static bool try_round(Mirror *self, uint64_t durable, bool was_failing)
{
    int64_t step = 0;
    Status status = upload_round(&self->uploads, &step);
    if (status == STATUS_OK) {
        if (was_failing)
            stage_notice("the mirror is being written again");
        if (step > 0)
            stage_log("mirrored step %" PRId64, step);
        stage_send(control_message("mirrored", "{sI sI}", "sequence", (json_int_t)durable, "step",
                                   (json_int_t)step));
    } else if (self->uploads.is_lost) {
        report_loss(self);
    } else if (status != STATUS_INTERRUPTED && !was_failing) {
        stage_notice("%s; the mirror falls behind, and training goes on while this is tried again",
                     error_message());
    }
    return status == STATUS_OK;
}

static void *upload(void *argument)
{
    Mirror *self = argument;
    uint64_t served = 0;
    double retry_seconds = 0;
    pthread_mutex_lock(&self->lock);
    while (!is_over && !(self->is_leaving && served == self->offers)) {
        if (served == self->offers) {
            wait_until(self, clock_now() + IDLE_SECONDS);
            continue;
        }
        uint64_t offers = self->offers;
        uint64_t durable = self->durable;
        bool is_last_try = self->is_leaving;
        pthread_mutex_unlock(&self->lock);
        bool is_done = try_round(self, durable, retry_seconds > 0);
        pthread_mutex_lock(&self->lock);
        served = is_done || is_last_try ? offers : served;
        retry_seconds =
            is_done ? 0 : fmin(fmax(2 * retry_seconds, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS);
        for (double due = clock_now() + retry_seconds;
             !is_done && !self->is_leaving && !wait_until(self, due);)
            continue;
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void notify(const char *text)
{
    stage_notice("%s", text);
}

Status mirror_start(const Brief *brief, uint64_t durable, Mirror **mirror)
{
    const Settings *settings = &brief->settings;
    *mirror = NULL;
    if (!settings->checkpoint.mirror[0])
        return STATUS_OK;
    storage_configure(
        (StoragePolicy){settings->run.outage_seconds, .notice = notify, .interrupted = has_ended});
    Lease lease = {0};
    TRY(lease_parse(brief->lease, &lease));
    Mirror *self = memory_new(1, sizeof *self);
    *self = (Mirror){lease,
                     {brief->folder, &settings->checkpoint, &self->lease, .sent = json_object()},
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER,
                     .offers = 1,
                     .durable = durable};
    int error = pthread_create(&self->keeper, NULL, keep_lease, self);
    if (error == 0)
        error = pthread_create(&self->uploader, NULL, upload, self);
    *mirror = error == 0 ? self : NULL;
    return error == 0 ? STATUS_OK : FAIL_ERRNO(error, "cannot start the mirror's threads");
}

void mirror_offer(Mirror *mirror, uint64_t durable)
{
    if (!mirror)
        return;
    pthread_mutex_lock(&mirror->lock);
    mirror->offers++;
    mirror->durable = durable;
    pthread_cond_broadcast(&mirror->changed);
    pthread_mutex_unlock(&mirror->lock);
}

void mirror_stop(Mirror *mirror, bool catches_up)
{
    if (!mirror)
        return;
    tell_threads(mirror, !catches_up);
    pthread_join(mirror->uploader, NULL);
    tell_threads(mirror, true);
    pthread_join(mirror->keeper, NULL);
    json_decref(mirror->uploads.sent);
    free(mirror);
}
