/* The reader and decoder threads. */
#include "loader/pool.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/ulimit.h"
#include "ipc/stage/notice.h"
#include "ipc/stage/row.h"
#include "loader/feed.h"
#include "loader/mix.h"
#include "loader/task.h"
#include "loader/uploader.h"

enum {
    PARCEL_PIXELS = 200 * 1000, /* of output: enough work that taking the lock costs nothing beside it */
    PARCEL_MAX_ROWS = 32,
    DECODERS_PER_RING = 4, /* one io_uring thread can keep this many supplied */
    MAX_URING_THREADS = 8,
    MIN_PREAD_THREADS = 4,
    MAX_PREAD_THREADS = 32,
    LEAST_REQUESTS = 192, /* in flight: a decoder takes that many files while one crosses a continent */
    REQUESTS_PER_DECODER = 64,
    MOST_REQUESTS = 1024,
    OTHER_DESCRIPTORS = 32, /* the standard ones, segments, the control socket and the io_urings themselves */
};

#define READ_PATIENCE_SECONDS 0.01 /* a reader whose files are slow looks for other work this often */

typedef struct {
    Pool *pool;
    pthread_t thread;
    bool started;
    Reader *reader; /* NULL for a decoder */
    Fetcher fetcher;
    bool busy;
} Worker;

struct Pool {
    Source *source;
    Worker *workers; /* the readers, then the decoders */
    int reader_count;
    int worker_count;
    int reader_parcels; /* that each has under way at most */
    Feed feeds[BOARD_MAX_RANKS * SPLIT_COUNT];
    Uploader uploaders[BOARD_MAX_RANKS * SPLIT_COUNT];
    int feed_count;

    pthread_mutex_t lock; /* over the feeds, each worker's `busy`, and all below */
    pthread_cond_t can_read;
    pthread_cond_t can_fill;
    bool stopping;
    Status failure;
    char *failure_message;
    _Atomic bool progressed;
};

/* ---- Under the lock ---- */

static Parcel *most_urgent(Pool *pool, ParcelState state)
{
    Parcel *best = NULL;
    int least = INT_MAX;
    for (int i = 0; i < pool->feed_count && !pool->stopping; i++) {
        int distance = 0;
        Parcel *parcel = feed_next(&pool->feeds[i], state, &distance);
        if (parcel && distance < least) {
            best = parcel;
            least = distance;
        }
    }
    return best;
}

/* Wakes one thread of each kind that has work. It wakes the next in turn, so no more run than are needed. */
static void wake_workers(Pool *pool)
{
    if (most_urgent(pool, PARCEL_UNREAD))
        pthread_cond_signal(&pool->can_read);
    if (most_urgent(pool, PARCEL_READ))
        pthread_cond_signal(&pool->can_fill);
}

static void advance(Pool *pool, Parcel *parcel)
{
    parcel_advance(parcel);
    wake_workers(pool);
}

static void begin_stopping(Pool *pool)
{
    pool->stopping = true;
    pthread_cond_broadcast(&pool->can_read);
    pthread_cond_broadcast(&pool->can_fill);
}

/* ---- Readers ---- */

/* Starts reading those of the parcel's files that are not in the cache. Returns the parcel if there are none,
 * and otherwise NULL. */
static Parcel *start_reads(Worker *worker, Parcel *parcel)
{
    const Source *source = worker->pool->source;
    const PendingBatch *pending = parcel->pending;
    size_t capacity = 0;
    for (int64_t row = parcel->rows.first; row < parcel->rows.first + parcel->rows.count; row++) {
        Draw draw = sampler_draw(&pending->feed->sampler, &pending->deal, row);
        const IndexSample *sample = draw_sample(&source->index, &draw);
        int64_t files[TASK_MAX_FILES];
        files[0] = sample->first_file;
        int count = source->task->choose_files ? source->task->choose_files(source, &draw, sample, files) : 1;
        for (int i = 0; i < count; i++) {
            if (cache_find(&source->cache, files[i]))
                continue;
            parcel->reads = memory_grow(parcel->reads, &capacity, parcel->read_count + 1, sizeof(FileRead));
            parcel->reads[parcel->read_count] = fetcher_plan_read(&source->index, files[i]);
            parcel->reads[parcel->read_count++].owner = parcel;
        }
    }
    parcel->reads_pending = parcel->read_count;
    for (size_t i = 0; i < parcel->read_count; i++)
        reader_start(worker->reader, &parcel->reads[i]);
    return parcel->read_count == 0 ? parcel : NULL;
}

/* A parcel whose reads have all ended, or NULL if that is taking a while. */
static Parcel *collect_parcel(Worker *worker)
{
    for (FileRead *read = NULL; (read = reader_collect(worker->reader, READ_PATIENCE_SECONDS));) {
        Parcel *parcel = read->owner;
        if (--parcel->reads_pending == 0)
            return parcel;
    }
    return NULL;
}

/* Like run_decoder, it is entered with the lock held, and lets go of it while it works. */
static void run_reader(Worker *worker)
{
    Pool *pool = worker->pool;
    for (int under_way = 0; under_way > 0 || !pool->stopping;) {
        Parcel *taken = under_way < pool->reader_parcels ? most_urgent(pool, PARCEL_UNREAD) : NULL;
        if (taken) {
            advance(pool, taken);
            under_way++;
        } else if (under_way == 0) {
            pthread_cond_wait(&pool->can_read, &pool->lock);
            continue;
        }

        pthread_mutex_unlock(&pool->lock);
        Parcel *ended = taken ? start_reads(worker, taken) : collect_parcel(worker);
        pthread_mutex_lock(&pool->lock);

        if (ended) {
            advance(pool, ended);
            under_way--;
        }
    }
}

/* ---- Decoders ---- */

static Status fill_parcel(Worker *worker, Parcel *parcel)
{
    const PendingBatch *pending = parcel->pending;
    const Sampler *sampler = &pending->feed->sampler;
    for (size_t i = 0; i < parcel->read_count; i++)
        reader_unpack(&parcel->reads[i]);
    worker->fetcher.ahead = parcel->reads;
    worker->fetcher.ahead_count = parcel->read_count;
    Row row = {pending->slot.batch, pending->slot.payload, parcel->rows.first};
    while (row.number < parcel->rows.first + parcel->rows.count) {
        TRY(mix_fill(&worker->fetcher, sampler, &pending->deal, &row, &parcel->bad_samples));
        if (!worker->pool->progressed) /* a store each time would have the cores fight over its cache line */
            worker->pool->progressed = true;
    }
    for (size_t i = 0; i < parcel->read_count; i++)
        reader_release(&parcel->reads[i]);
    return STATUS_OK;
}

/* Whoever fills a batch's last parcel sends it on its way. */
static void finish_parcel(Pool *pool, Parcel *parcel)
{
    PendingBatch *pending = parcel->pending;
    Feed *feed = pending->feed;
    parcel_advance(parcel);
    bool complete = pending->counts[PARCEL_FILLED] == pending->parcel_count;
    if (complete && !pending->abandoned) {
        pending->uploading = true;
        pthread_mutex_unlock(&pool->lock);
        if (pool->source->task->finish)
            pool->source->task->finish(pool->source, feed->sampler.split, pending->slot.batch,
                                       pending->slot.payload);
        uploader_upload(&pool->uploaders[feed - pool->feeds], &feed->ring, &pending->slot);
        pthread_mutex_lock(&pool->lock);
        pending->uploading = false;
    }
    if (complete || pending->abandoned) {
        feed_update(feed);
        wake_workers(pool);
    }
}

static void run_decoder(Worker *worker)
{
    Pool *pool = worker->pool;
    while (!pool->stopping) {
        Parcel *parcel = most_urgent(pool, PARCEL_READ);
        worker->busy = parcel != NULL;
        if (!parcel) {
            pthread_cond_wait(&pool->can_fill, &pool->lock);
            continue;
        }
        advance(pool, parcel);

        pthread_mutex_unlock(&pool->lock);
        Status status = fill_parcel(worker, parcel);
        pthread_mutex_lock(&pool->lock);

        if (status == STATUS_OK) {
            finish_parcel(pool, parcel);
        } else if (pool->failure == STATUS_OK) {
            pool->failure = status;
            pool->failure_message = string_copy(error_message());
            begin_stopping(pool);
        }
    }
}

static void *run_worker(void *argument)
{
    Worker *worker = argument;
    pthread_setname_np(pthread_self(), worker->reader ? "reader" : "decoder");
    /* On the CPU, a waking thread that preempts one compute thread leaves all the others spinning. */
    if (worker->pool->source->brief->device == DEVICE_CPU)
        pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    pthread_mutex_lock(&worker->pool->lock);
    (worker->reader ? run_reader : run_decoder)(worker);
    pthread_mutex_unlock(&worker->pool->lock);
    return NULL;
}

/* ---- The main thread ---- */

/* Small enough that all the decoders can share the batch that a trainer is waiting for. */
static int64_t choose_parcel_rows(const Source *source)
{
    const Brief *brief = source->brief;
    const int64_t *size = source->settings->data.size;
    int64_t pixels = source->task->row_work ? source->task->row_work(source->settings) : size[0] * size[1];
    int64_t by_work = PARCEL_PIXELS / MAX(1, pixels);
    int64_t by_threads = batch_capacity(&brief->settings, brief->ranks) / brief->threads;
    return MAX(1, MIN(PARCEL_MAX_ROWS, MIN(by_work, by_threads)));
}

/* The descriptors that `ulimit -n` leaves to each of that many users. */
static int choose_depth(const Brief *brief, int users, int most)
{
    int64_t others = OTHER_DESCRIPTORS + brief->local_ranks * SPLIT_COUNT + brief->threads;
    return (int)MAX(1, MIN(most, (ulimit_of(ULIMIT_OPEN_FILES) - others) / users));
}

static void create_readers(Pool *pool, int decoders, int64_t parcel_rows)
{
    int wanted = MIN((decoders + DECODERS_PER_RING - 1) / DECODERS_PER_RING, MAX_URING_THREADS);
    if (pool->source->settings->data.reader == READER_AUTO) {
        int depth = choose_depth(pool->source->brief, wanted, READER_DEPTH);
        while (pool->reader_count < wanted &&
               reader_open_uring(depth, &pool->workers[pool->reader_count].reader) == STATUS_OK)
            pool->reader_count++;
        pool->reader_parcels = (int)MAX(2, READER_DEPTH / parcel_rows);
        if (pool->reader_count > 0)
            return;
        stage_notice("%s; files are read with pread instead", error_message());
    }
    pool->reader_count = MIN(MAX(MIN_PREAD_THREADS, 2 * decoders), MAX_PREAD_THREADS);
    pool->reader_parcels = 1;
    for (int i = 0; i < pool->reader_count; i++)
        pool->workers[i].reader = reader_open_pread();
}

/* Returns the requests that may be in flight, which get half of the descriptors at most. */
static int connect_readers(Pool *pool, int decoders, int64_t parcel_rows)
{
    int wanted = MIN(MAX(LEAST_REQUESTS, REQUESTS_PER_DECODER * decoders), MOST_REQUESTS);
    int width = choose_depth(pool->source->brief, 2 * pool->reader_count, wanted / pool->reader_count);
    for (int i = 0; i < pool->reader_count; i++)
        reader_connect(pool->workers[i].reader, width);
    pool->reader_parcels = (int)MAX(2, width / parcel_rows);
    return width * pool->reader_count;
}

/* Training rings come first, and so win a tie in urgency. */
static Status open_feeds(Pool *pool, FeedTuning tuning)
{
    const Brief *brief = pool->source->brief;
    const Index *index = &pool->source->index;
    for (Split split = SPLIT_TRAIN; split < SPLIT_COUNT; split++) {
        for (int rank = 0; rank < brief->local_ranks && index->sample_counts[split] > 0; rank++) {
            int descriptor = brief->descriptors.rings[rank][split];
            if (descriptor < 0)
                continue;
            Sampler sampler = source_sampler(pool->source, split, brief->first_rank + rank);
            Bell *consumer = stage_board()->rows ? board_bell(stage_board(), ROW_TRAINER + rank) : NULL;
            tuning.in_bursts = brief->device == DEVICE_CPU && split == SPLIT_TRAIN;
            TRY(feed_open(descriptor, consumer, sampler, tuning, &pool->feeds[pool->feed_count]));
            uploader_init(&pool->uploaders[pool->feed_count++]);
        }
    }
    return STATUS_OK;
}

static Status start_threads(Pool *pool)
{
    for (Worker *worker = pool->workers; worker < pool->workers + pool->worker_count; worker++) {
        worker->pool = pool;
        if (!worker->reader)
            fetcher_init(&worker->fetcher, pool->source);
        int error = pthread_create(&worker->thread, NULL, run_worker, worker);
        if (error != 0)
            return FAIL_ERRNO(error, "cannot start the loader's threads; lower data.threads");
        worker->started = true;
    }
    return STATUS_OK;
}

Status pool_start(Source *source, Pool **started)
{
    Pool *pool = memory_new(1, sizeof *pool);
    pool->source = source;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->can_read, NULL);
    pthread_cond_init(&pool->can_fill, NULL);

    int decoders = source->brief->threads;
    FeedTuning tuning = {.parcel_rows = choose_parcel_rows(source)};
    pool->workers = memory_new((size_t)decoders + MAX_PREAD_THREADS, sizeof(Worker));
    create_readers(pool, decoders, tuning.parcel_rows);
    if (source->index.is_remote)
        tuning.ahead_rows = 2 * connect_readers(pool, decoders, tuning.parcel_rows);
    pool->worker_count = pool->reader_count + decoders;
    tuning.max_reading = pool->reader_count * pool->reader_parcels * 3 / 4;

    Status status = open_feeds(pool, tuning);
    if (status == STATUS_OK)
        status = start_threads(pool);
    if (status != STATUS_OK)
        pool_stop(pool);
    *started = status == STATUS_OK ? pool : NULL;
    return status;
}

static PoolActivity judge_activity(Pool *pool)
{
    if (pool->progressed) {
        pool->progressed = false;
        return POOL_WORKING;
    }
    bool on_disk = false;
    for (Worker *worker = pool->workers; worker < pool->workers + pool->worker_count; worker++) {
        if (worker->busy && !worker->fetcher.on_disk)
            return POOL_SILENT;
        on_disk |= worker->busy;
    }
    for (int i = 0; i < pool->feed_count; i++)
        on_disk |= pool->feeds[i].reading > 0;
    return on_disk ? POOL_ON_DISK : POOL_IDLE;
}

Status pool_tend(Pool *pool, PoolReport *report)
{
    pthread_mutex_lock(&pool->lock);
    *report = (PoolReport){.activity = judge_activity(pool)};
    for (int i = 0; i < pool->feed_count; i++) {
        feed_update(&pool->feeds[i]);
        report->batches += pool->feeds[i].published;
    }
    wake_workers(pool);
    Status status = pool->failure == STATUS_OK ? STATUS_OK : FAIL(pool->failure, "%s", pool->failure_message);
    pthread_mutex_unlock(&pool->lock);
    return status;
}

void pool_stop(Pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    begin_stopping(pool);
    pthread_mutex_unlock(&pool->lock);
    for (Worker *worker = pool->workers; worker < pool->workers + pool->worker_count; worker++) {
        if (worker->started)
            pthread_join(worker->thread, NULL);
        if (worker->reader)
            reader_close(worker->reader);
        if (worker->fetcher.source)
            fetcher_free(&worker->fetcher);
    }
    for (int i = 0; i < pool->feed_count; i++) {
        uploader_free(&pool->uploaders[i]);
        feed_close(&pool->feeds[i]);
    }
    pthread_cond_destroy(&pool->can_fill);
    pthread_cond_destroy(&pool->can_read);
    pthread_mutex_destroy(&pool->lock);
    free(pool->failure_message);
    free(pool->workers);
    free(pool);
}
