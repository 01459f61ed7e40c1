/* The two ways of reading. On FUSE and network mounts every call on a file may wait for the server, so under
 * io_uring a file takes three trips through the ring: to open, to read and to close. A member of an archive
 * that is open already takes one. */
#include "loader/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/path.h"
#include "storage/local.h"

enum { OPEN_FLAGS = O_RDONLY | O_CLOEXEC | O_NOCTTY };

#define SHARED_WAIT_SECONDS 0.001 /* for the ring, while requests need tending too */

typedef struct {
    FileRead *first;
    FileRead *last;
} ReadQueue;

struct Reader {
    int depth; /* 0 without a ring */
    struct io_uring ring;
    int in_ring;
    ReadQueue local; /* these two wait to begin */
    ReadQueue remote;
    WebClient *client;
    int requested;
};

/* ---- The steps of a read. Each takes a call's result or negated errno, and gives the next step. ---- */

static ReadStep end_with(FileRead *read, int error)
{
    read->error = error;
    return read->descriptor >= 0 && !read->shares_descriptor ? READ_STEP_CLOSE : READ_STEP_DONE;
}

/* Says whether all is well. */
static bool note_status(FileRead *read, Status status)
{
    if (status != STATUS_OK) {
        read->error = EIO;
        read->verdict = status;
        read->complaint = string_copy(error_message());
    }
    return status == STATUS_OK;
}

static bool is_loose(const FileRead *read)
{
    return !read->address.container.path;
}

/* There is room for one byte more, which only a file that is longer than expected fills. */
static ReadStep expect(FileRead *read, uint64_t bytes)
{
    if (bytes > READER_MAX_FILE_BYTES)
        return end_with(read, EFBIG);
    uint8_t *data = realloc(read->data, bytes + 1);
    if (!data)
        return end_with(read, ENOMEM);
    read->data = data;
    read->expected = bytes;
    return READ_STEP_READ;
}

/* The size is the one that the kernel remembers, which needs no server and may be out of date. */
static ReadStep after_open(FileRead *read, ssize_t result)
{
    if (result < 0)
        return end_with(read, (int)-result);
    read->descriptor = (int)result;
    struct statx status;
    if (statx(read->descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_SIZE, &status) !=
        0)
        return end_with(read, errno);
    bool endless = !S_ISREG(status.stx_mode) && status.stx_size == 0; /* a pipe or a device */
    return endless ? end_with(read, 0) : expect(read, status.stx_size);
}

static ReadStep after_read(FileRead *read, ssize_t result)
{
    if (result == -EINTR)
        return READ_STEP_READ;
    if (result < 0)
        return end_with(read, (int)-result);
    read->bytes += (size_t)result;
    bool is_complete = read->bytes == read->expected;
    if (!is_loose(read) && (result == 0 || is_complete))
        note_status(read, local_judge_read(&read->address.container, read->descriptor, is_complete));
    if (result == 0 || is_complete)
        return end_with(read, read->error);
    if (read->bytes > read->expected)
        return expect(read, MAX(read->bytes, MIN(2 * read->bytes, (size_t)READER_MAX_FILE_BYTES)));
    return READ_STEP_READ;
}

static ReadStep after_close(FileRead *read, ssize_t result)
{
    (void)result;
    read->descriptor = -1;
    return READ_STEP_DONE;
}

/* Says whether there is another step. */
static bool advance(FileRead *read, ssize_t result)
{
    static ReadStep (*const after[])(FileRead *, ssize_t) = {
        [READ_STEP_OPEN] = after_open, [READ_STEP_READ] = after_read, [READ_STEP_CLOSE] = after_close};
    read->step = after[read->step](read, result);
    return read->step != READ_STEP_DONE;
}

static ReadStep open_member(FileRead *read)
{
    const Address *address = &read->address;
    LocalFile archive;
    if (!note_status(read, range_check(&address->range, READER_MAX_FILE_BYTES)) ||
        !note_status(read, local_open(&address->container, &archive)))
        return READ_STEP_DONE;
    read->descriptor = archive.descriptor;
    read->shares_descriptor = archive.is_kept;
    ReadStep next = expect(read, address->range.bytes);
    return next == READ_STEP_READ && read->expected == 0 ? end_with(read, 0) : next;
}

/* Says whether there is any step. */
static bool begin_read(FileRead *read)
{
    read->descriptor = -1;
    read->step = is_loose(read) ? READ_STEP_OPEN : open_member(read);
    return read->step != READ_STEP_DONE;
}

static size_t room_left(const FileRead *read)
{
    return read->expected + is_loose(read) - read->bytes;
}

static uint64_t next_offset(const FileRead *read)
{
    return read->address.range.offset + read->bytes;
}

static ssize_t take_step(const FileRead *read)
{
    ssize_t result;
    if (read->step == READ_STEP_OPEN)
        result = open(read->path, OPEN_FLAGS);
    else if (read->step == READ_STEP_READ)
        result = pread(read->descriptor, read->data + read->bytes, room_left(read), (off_t)next_offset(read));
    else
        result = close(read->descriptor);
    return result < 0 ? -errno : result;
}

static void take_steps(FileRead *read)
{
    for (bool goes_on = begin_read(read); goes_on;)
        goes_on = advance(read, take_step(read));
}

void reader_read_now(FileRead *read)
{
    if (is_loose(read))
        take_steps(read);
    else if (note_status(read, address_read(&read->address, READER_MAX_FILE_BYTES, &read->data)))
        read->bytes = read->address.range.unpacked_bytes;
}

void reader_unpack(FileRead *read)
{
    if (!is_loose(read) && read->error == 0 &&
        note_status(read, range_unpack(&read->address.range, &read->data)))
        read->bytes = read->address.range.unpacked_bytes;
}

void reader_release(FileRead *read)
{
    free(read->path);
    free(read->data);
    free(read->complaint);
    read->path = read->complaint = NULL;
    read->data = NULL;
}

/* ---- The queue ---- */

Reader *reader_open_pread(void)
{
    return memory_new(1, sizeof(Reader));
}

/* A sandbox may allow the set-up and forbid the rest, so this goes all the way. Returns an errno value. */
static int try_ring(struct io_uring *ring)
{
    struct io_uring_probe *probe = io_uring_get_probe_ring(ring);
    bool able = probe && io_uring_opcode_supported(probe, IORING_OP_OPENAT) &&
                io_uring_opcode_supported(probe, IORING_OP_READ) &&
                io_uring_opcode_supported(probe, IORING_OP_CLOSE);
    io_uring_free_probe(probe);
    if (!able)
        return EOPNOTSUPP;
    io_uring_prep_nop(io_uring_get_sqe(ring));
    int result = io_uring_submit_and_wait(ring, 1);
    if (result < 0)
        return -result;
    io_uring_cq_advance(ring, 1);
    return 0;
}

Status reader_open_uring(int depth, Reader **reader)
{
    *reader = reader_open_pread();
    int error = -io_uring_queue_init((unsigned)depth, &(*reader)->ring, 0);
    (*reader)->depth = error == 0 ? depth : 0;
    if (error == 0)
        error = try_ring(&(*reader)->ring);
    if (error == 0) {
        /* Otherwise, and before Linux 5.15, four calls for each core may wait at once. */
        io_uring_register_iowq_max_workers(&(*reader)->ring, (unsigned[]){(unsigned)depth, 0});
        return STATUS_OK;
    }
    reader_close(*reader);
    *reader = NULL;
    return FAIL_ERRNO(error, "io_uring is not available");
}

void reader_connect(Reader *reader, int width)
{
    reader->client = client_create(width);
}

void reader_close(Reader *reader)
{
    if (reader->depth > 0)
        io_uring_queue_exit(&reader->ring);
    if (reader->client)
        client_destroy(reader->client);
    free(reader);
}

void reader_start(Reader *reader, FileRead *read)
{
    bool is_remote = !is_loose(read) && path_is_remote(read->address.container.path);
    ReadQueue *queue = is_remote ? &reader->remote : &reader->local;
    read->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = read;
    queue->last = read;
}

static FileRead *take_first(ReadQueue *queue)
{
    FileRead *read = queue->first;
    if (read)
        queue->first = read->next;
    return read;
}

/* There is always an entry to be had: each read in the ring has one at most. */
static void queue_step(Reader *reader, FileRead *read)
{
    struct io_uring_sqe *entry = io_uring_get_sqe(&reader->ring);
    if (read->step == READ_STEP_OPEN) {
        io_uring_prep_openat(entry, AT_FDCWD, read->path, OPEN_FLAGS, 0);
    } else if (read->step == READ_STEP_READ) {
        io_uring_prep_read(entry, read->descriptor, read->data + read->bytes, (unsigned)room_left(read),
                           next_offset(read));
    } else {
        io_uring_prep_close(entry, read->descriptor);
    }
    /* The kernel would first try these on this thread, where FUSE and NFS wait for their server after all. */
    if (read->step != READ_STEP_CLOSE)
        io_uring_sqe_set_flags(entry, IOSQE_ASYNC);
    io_uring_sqe_set_data(entry, read);
}

/* Enters the kernel only when no completion is at hand, so one call carries the steps of many files. */
static struct io_uring_cqe *next_completion(Reader *reader, double seconds)
{
    struct io_uring_cqe *completion = NULL;
    if (io_uring_peek_cqe(&reader->ring, &completion) == 0)
        return completion;
    if (io_uring_submit(&reader->ring) < 0) /* short of memory: the entries stay queued */
        clock_sleep(seconds);
    struct timespec interval = clock_interval(seconds);
    struct __kernel_timespec timeout = {interval.tv_sec, interval.tv_nsec};
    return io_uring_wait_cqe_timeout(&reader->ring, &completion, &timeout) == 0 ? completion : NULL;
}

static FileRead *collect_from_ring(Reader *reader, double seconds)
{
    for (; reader->in_ring < reader->depth && reader->local.first; reader->in_ring++) {
        FileRead *read = take_first(&reader->local);
        if (!begin_read(read))
            return read;
        queue_step(reader, read);
    }
    struct io_uring_cqe *completion = NULL;
    while (reader->in_ring > 0 && (completion = next_completion(reader, seconds))) {
        FileRead *read = io_uring_cqe_get_data(completion);
        ssize_t result = completion->res;
        io_uring_cqe_seen(&reader->ring, completion);
        if (result == -ECANCELED) /* the ring could get no thread for it, as under `ulimit -u` */
            result = take_step(read);
        if (!advance(read, result)) {
            reader->in_ring--;
            return read;
        }
        queue_step(reader, read);
    }
    return NULL;
}

/* Says whether a request is needed. */
static bool request_remote(Reader *reader, FileRead *read)
{
    const Address *address = &read->address;
    Pull pull = {address->container, address->range.offset, address->range.bytes, .request = {0}};
    if (!note_status(read, range_check(&address->range, READER_MAX_FILE_BYTES)))
        return false;
    read->bytes = address->range.bytes;
    if (pull_begin(&pull, &read->data))
        return false;
    read->pull = memcpy(memory_new(1, sizeof pull), &pull, sizeof pull);
    read->pull->request.owner = read;
    client_start(reader->client, &read->pull->request);
    reader->requested++;
    return true;
}

static FileRead *collect_remote(Reader *reader, double seconds)
{
    for (FileRead *read = NULL; (read = take_first(&reader->remote));)
        if (!request_remote(reader, read))
            return read;
    const WebRequest *request = reader->requested > 0 ? client_collect(reader->client, seconds) : NULL;
    if (!request)
        return NULL;
    FileRead *read = request->owner;
    note_status(read, pull_finish(read->pull, &read->data));
    free(read->pull);
    reader->requested--;
    return read;
}

FileRead *reader_collect(Reader *reader, double seconds)
{
    bool has_local = reader->local.first || reader->in_ring > 0;
    FileRead *read = collect_remote(reader, has_local ? 0 : seconds);
    if (read || !has_local)
        return read;
    if (reader->depth > 0)
        return collect_from_ring(reader, reader->requested > 0 ? SHARED_WAIT_SECONDS : seconds);
    read = take_first(&reader->local);
    take_steps(read);
    return read;
}
