/* The logger: moves rows from the metric ring to metrics.jsonl, TensorBoard's event files and subscribers.
 *
 * A row is acknowledged only when it is durable in both files. Rows that a killed logger wrote but did not
 * acknowledge are still in the ring, so its successor rewinds to the first of them and writes them again. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <zmq.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ipc/control.h"
#include "ipc/stage/beat.h"
#include "ipc/stage/life.h"
#include "ipc/stage/notice.h"
#include "ipc/stage/row.h"
#include "logger/events.h"
#include "logger/lines.h"

/* Rows that come faster than this share their flushes to the disk. */
#define COMMIT_SECONDS 0.02
#define RETRY_SECONDS 0.25

typedef struct {
    const char *folder;
    MetricRing ring;
    MetricRow row; /* the latest one read */
    Appender lines;
    Events events;
    bool rewound;  /* at least once */
    bool dropping; /* the user has been told that the ring drops pictures */
    void *context;
    void *subscribers; /* NULL if the socket could not be made */
} Logger;

static Status rewind_files(Logger *self)
{
    TRY(events_rewind(&self->events, self->row.step));
    return lines_rewind(&self->lines, self->folder, self->row.step);
}

static Status commit_files(Logger *self)
{
    TRY(events_commit(&self->events));
    char *lines = string_copy(self->lines.pending.length ? self->lines.pending.data : "");
    Status status = lines_commit(&self->lines);
    if (status == STATUS_OK && self->subscribers && lines[0])
        zmq_send(self->subscribers, lines, strlen(lines), ZMQ_DONTWAIT);
    free(lines);
    return status;
}

/* Tries until the disk gives in or the stage must end. Meanwhile rows wait in the ring. */
static Status insist(Logger *self, Status (*action)(Logger *))
{
    for (bool warned = false;; warned = true) {
        bool last_try = warned && stage_should_finish();
        stage_set_wait(WAIT_DISK);
        if (action(self) == STATUS_OK) {
            stage_set_wait(WAIT_NONE);
            if (warned)
                stage_notice("metrics are being written again");
            return STATUS_OK;
        }
        metric_ring_declare_stuck(&self->ring);
        if (last_try)
            return STATUS_FAILED;
        if (!warned)
            stage_notice("%s; metrics wait in memory while this is tried again", error_message());
        clock_sleep(RETRY_SECONDS);
    }
}

static Status take_row(Logger *self)
{
    if (self->row.rewind || !self->rewound) {
        TRY(insist(self, commit_files));
        TRY(insist(self, rewind_files));
        self->rewound = true;
        stage_log("logging from step %" PRId64, self->row.step);
    }
    if (!self->row.rewind) {
        lines_format(&self->row, &self->lines.pending);
        events_add(&self->events, &self->row);
    }
    return STATUS_OK;
}

static bool has_rows(const Logger *self)
{
    return self->ring.read != metric_ring_published(&self->ring);
}

/* Said before the rows are written, so that no kill leaves a gap that nothing explains. */
static void tell_of_drops(Logger *self)
{
    if (self->dropping || metric_ring_dropped(&self->ring) == 0)
        return;
    self->dropping = true;
    stage_notice("some pictures and histograms were left out, because metrics came faster than the disk took "
                 "them");
}

/* Writes every row that is in the ring now. */
static Status drain(Logger *self)
{
    if (!has_rows(self))
        return STATUS_OK;
    /* Until they are acknowledged the ring takes no more than it can hold, so this ends. */
    while (metric_ring_read(&self->ring, &self->row)) {
        tell_of_drops(self);
        TRY(take_row(self));
        stage_beat();
    }
    TRY(insist(self, commit_files));
    metric_ring_acknowledge(&self->ring);
    bell_ring(board_bell(stage_board(), ROW_CHECKPOINTER));
    stage_set_step(self->row.rewind ? self->row.step - 1 : self->row.step);
    return STATUS_OK;
}

static Status serve(Logger *self)
{
    for (uint32_t bell = stage_bell(); !stage_should_finish(); bell = stage_bell()) {
        if (!has_rows(self)) {
            stage_sleep(bell, WAIT_WORK);
            continue;
        }
        TRY(drain(self));
        clock_sleep(COMMIT_SECONDS);
    }
    TRY(drain(self));
    if (self->dropping)
        stage_log("%" PRIu64 " pictures and histograms were left out", metric_ring_dropped(&self->ring));
    return STATUS_OK;
}

/* Subscribers can do without it, by reading the file. */
static void open_socket(Logger *self, const char *runtime_dir)
{
    char *endpoint = string_format(METRIC_ENDPOINT_FORMAT, runtime_dir);
    self->context = zmq_ctx_new();
    self->subscribers = control_socket(self->context, ZMQ_PUB);
    if (!self->subscribers || zmq_setsockopt(self->subscribers, ZMQ_LINGER, &(int){0}, sizeof(int)) != 0 ||
        zmq_bind(self->subscribers, endpoint) != 0)
        stage_log("cannot publish at %s: %s", endpoint, zmq_strerror(errno));
    free(endpoint);
}

static Status work(const Brief *brief)
{
    TRY(stage_describe(NULL));
    Logger self = {.folder = brief->folder};
    TRY(metric_ring_open(brief->descriptors.metrics, board_bell(stage_board(), ROW_TRAINER), &self.ring));
    char *settings = settings_format(&brief->settings);
    self.events = (Events){.folder = self.folder, .settings = settings};
    open_socket(&self, brief->runtime_dir);
    stage_ready(board_read(stage_board(), stage_row()).step);

    Status status = serve(&self);

    control_close(self.context, self.subscribers);
    events_close(&self.events);
    appender_close(&self.lines);
    metric_row_free(&self.row);
    metric_ring_close(&self.ring);
    free(settings);
    return status;
}

int main(int argc, char **argv)
{
    return stage_main(argc, argv, work);
}
