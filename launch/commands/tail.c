/* `launch tail`: a run's metrics so far, and then as they come.
 *
 * The logger's socket says when there is news, but a PUB socket loses messages whenever either side is new.
 * So the rows themselves are read from metrics.jsonl, and each one shown is remembered by its place and hash.
 * A restarted logger cuts the file and writes the same lines again, which are passed over; after a rollback
 * other lines take their place, because each holds its time. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>
#include <zmq.h>

#include "base/file.h"
#include "base/held.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "ipc/control.h"
#include "ipc/metrics.h"
#include "launch/commands/commands.h"
#include "launch/commands/ticker.h"
#include "launch/run.h"

enum { WINDOW_BYTES = 256 << 10, LOOK_MILLISECONDS = 200 };

typedef struct {
    uint64_t offset;
    uint64_t hash;
    int64_t step;
} Shown;

typedef struct {
    bool json;
    Ticker ticker;
    char *path;
    int descriptor; /* -1 until the file exists */
    Shown *shown;
    size_t count;
    size_t capacity;
    size_t standing; /* how many of the lines shown are in the file now */
    char *window;    /* one read, so that it is one state of the file */
} Tail;

static void mark_rollback(Tail *tail)
{
    if (tail->standing == tail->count)
        return;
    int64_t step = tail->standing ? tail->shown[tail->standing - 1].step : 0;
    printf(tail->json ? "{\"rollback\": %" PRId64 "}\n"
                      : "-- rollback: the rows after step %" PRId64 " are void --\n",
           step);
    tail->count = tail->standing;
}

static void take_line(Tail *tail, const char *line, size_t bytes, uint64_t offset)
{
    uint64_t hash = XXH3_64bits(line, bytes);
    if (tail->standing < tail->count && tail->shown[tail->standing].hash == hash) {
        tail->standing++;
        return;
    }
    mark_rollback(tail);
    json_t *row = json_loadb(line, bytes, 0, NULL);
    if (row && tail->json)
        fwrite(line, 1, bytes, stdout);
    else if (row)
        ticker_print(&tail->ticker, row);
    tail->shown = memory_grow(tail->shown, &tail->capacity, tail->count + 1, sizeof *tail->shown);
    tail->shown[tail->count++] = (Shown){offset, hash, control_integer(row, "step")};
    tail->standing = tail->count;
    json_decref(row);
}

/* With its end; 0 if it is not whole. */
static size_t line_bytes(const char *line, size_t available)
{
    const char *end = memchr(line, '\n', available);
    return end ? (size_t)(end - line) + 1 : 0;
}

/* Reads on from the last line that stands, which shows whether it still does. */
static Status read_window(Tail *tail, bool *changed)
{
    size_t standing = tail->standing;
    uint64_t offset = standing ? tail->shown[standing - 1].offset : 0;
    ssize_t got = pread(tail->descriptor, tail->window, WINDOW_BYTES, (off_t)offset);
    if (got < 0)
        return FAIL_ERRNO(errno, "cannot read %s", tail->path);
    size_t at = standing ? line_bytes(tail->window, (size_t)got) : 0;
    if (standing && XXH3_64bits(tail->window, at) != tail->shown[standing - 1].hash) {
        tail->standing--;
    } else {
        for (size_t bytes = 0; (bytes = line_bytes(tail->window + at, (size_t)got - at)); at += bytes)
            take_line(tail, tail->window + at, bytes, offset + at);
    }
    *changed = tail->standing != standing;
    return STATUS_OK;
}

static Status catch_up(Tail *tail)
{
    if (tail->descriptor < 0 && file_exists(tail->path))
        TRY(file_open(tail->path, &tail->descriptor));
    for (bool changed = tail->descriptor >= 0; changed;)
        TRY(read_window(tail, &changed));
    return STATUS_OK;
}

/* False once nobody reads our output any more. */
static bool await_news(void *socket)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    if (fflush(stdout) != 0 || poll(&output, 1, 0) > 0)
        return false;
    zmq_poll(&(zmq_pollitem_t){.socket = socket, .events = ZMQ_POLLIN}, 1, LOOK_MILLISECONDS);
    char ignored = 0;
    while (zmq_recv(socket, &ignored, sizeof ignored, ZMQ_DONTWAIT) >= 0)
        continue;
    return true;
}

static Status follow(Tail *tail, const char *folder, void *socket)
{
    char runtime_dir[PATH_MAX];
    if (run_is_live(folder, runtime_dir)) {
        char *endpoint = string_format(METRIC_ENDPOINT_FORMAT, runtime_dir);
        zmq_setsockopt(socket, ZMQ_LINGER, &(int){0}, sizeof(int));
        zmq_setsockopt(socket, ZMQ_SUBSCRIBE, "", 0);
        zmq_connect(socket, endpoint);
        free(endpoint);
        do {
            TRY(catch_up(tail));
        } while (await_news(socket) && run_is_live(folder, NULL));
    }
    TRY(catch_up(tail));
    mark_rollback(tail);
    return STATUS_OK;
}

Status command_tail(const Arguments *arguments)
{
    char folder[PATH_MAX];
    TRY(run_find_started(arguments, folder));
    HeldFolder held = HELD_NONE;
    TRY(held_open(folder, &held));
    Tail tail = {.json = arguments->options[OPTION_JSON] != NULL,
                 .path = path_join(held.path, RUN_METRICS),
                 .descriptor = -1,
                 .window = memory_new(WINDOW_BYTES, 1)};
    void *context = zmq_ctx_new();
    void *socket = control_socket(context, ZMQ_SUB);
    Status status = socket ? follow(&tail, held.path, socket) : STATUS_FAILED;
    control_close(context, socket);
    if (tail.descriptor >= 0)
        close(tail.descriptor);
    held_close(&held);
    ticker_free(&tail.ticker);
    free(tail.path);
    free(tail.shown);
    free(tail.window);
    return status;
}
