/* A locked file holds the bytes that have been drawn so far. A kill or a deletion leaves that too high, which
 * is put right by counting the files once it reaches the bound. */
#include "storage/remote/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"

#define LEDGER_FILE "ledger"

/* Of the bound: what is drawn at a time, and what is freed at a time. */
enum { DRAWS = 64, CLEARINGS = 8, MOST_DRAWN_BYTES = 64 << 20, NAME_DIGITS = 32 };

static struct {
    pthread_mutex_t lock;
    uint64_t drawn; /* and not yet spent */
    _Atomic double began_at;
} ledger = {.lock = PTHREAD_MUTEX_INITIALIZER};

typedef struct {
    const char *name;
    double used_at;
    uint64_t bytes;
} CachedFile;

/* By the clock that stamps files. */
static double began_at(void)
{
    if (ledger.began_at == 0)
        ledger.began_at = clock_read(CLOCK_REALTIME_COARSE);
    return ledger.began_at;
}

static double used_at(const struct stat *facts)
{
    return (double)facts->st_mtim.tv_sec + (double)facts->st_mtim.tv_nsec * 1e-9;
}

void ledger_mark_used(int descriptor)
{
    struct stat facts;
    if (fstat(descriptor, &facts) == 0 && used_at(&facts) < began_at())
        futimens(descriptor, NULL);
}

bool ledger_spend(uint64_t bytes)
{
    began_at();
    pthread_mutex_lock(&ledger.lock);
    bool suffices = bytes <= ledger.drawn;
    ledger.drawn -= suffices ? bytes : 0;
    pthread_mutex_unlock(&ledger.lock);
    return suffices;
}

static int by_use(const void *first, const void *second)
{
    double a = ((const CachedFile *)first)->used_at;
    double b = ((const CachedFile *)second)->used_at;
    return (a > b) - (a < b);
}

/* Counts the files, and deletes idle ones until they take no more than `goal`. */
static uint64_t clear_to(const char *folder, uint64_t goal)
{
    FolderListing listing;
    folder_list(folder, &listing);
    int place = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CachedFile *files = memory_new(listing.count, sizeof *files);
    size_t count = 0;
    uint64_t total = 0;
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.names[i];
        struct stat facts;
        if (strspn(name, "0123456789abcdef") == NAME_DIGITS && fstatat(place, name, &facts, 0) == 0) {
            files[count] = (CachedFile){name, used_at(&facts), (uint64_t)facts.st_blocks * S_BLKSIZE};
            total += files[count++].bytes;
        }
    }
    qsort(files, count, sizeof *files, by_use);
    for (size_t i = 0; i < count && total > goal && files[i].used_at < began_at(); i++)
        total -= unlinkat(place, files[i].name, 0) == 0 ? files[i].bytes : 0;
    if (place >= 0)
        close(place);
    free(files);
    folder_listing_free(&listing);
    return total;
}

static uint64_t bound_for(const char *folder, int64_t limit, uint64_t used)
{
    struct statvfs disk;
    if (limit >= 0)
        return (uint64_t)limit;
    return statvfs(folder, &disk) == 0 ? (used + disk.f_bavail * disk.f_frsize) / 2 : 0;
}

/* Returns what it has drawn: nothing, or at least `bytes`. */
static uint64_t draw_locked(const char *folder, int64_t limit, uint64_t bytes, uint64_t *used, Room *room)
{
    uint64_t bound = bound_for(folder, limit, *used);
    uint64_t wanted = MAX(bytes, MIN(bound / DRAWS, MOST_DRAWN_BYTES));
    if (*used > bound || wanted > bound - *used) {
        *used = clear_to(folder, UINT64_MAX);
        bound = bound_for(folder, limit, *used);
    }
    if (*used + wanted > bound && wanted <= bound)
        *used = clear_to(folder, bound - MAX(wanted, bound / CLEARINGS));
    /* Counting again for every last crumb would take longer than fetching it. */
    *room = *used + wanted <= bound ? ROOM_TAKEN : *used + bound / DRAWS < bound ? ROOM_TOO_SMALL : ROOM_NONE;
    return *room == ROOM_TAKEN ? wanted : 0;
}

Status ledger_draw(const char *folder, int64_t limit, uint64_t bytes, Room *room)
{
    char *path = path_join(folder, LEDGER_FILE);
    pthread_mutex_lock(&ledger.lock);
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    Status status = descriptor < 0 ? FAIL_ERRNO(errno, "cannot write %s", path) : STATUS_OK;
    uint64_t drawn = 0;
    if (status == STATUS_OK) {
        flock(descriptor, LOCK_EX);
        uint64_t used = 0;
        if (pread(descriptor, &used, sizeof used, 0) != sizeof used)
            used = clear_to(folder, UINT64_MAX);
        drawn = draw_locked(folder, limit, bytes, &used, room);
        status = file_write_at(descriptor, &(uint64_t){used + drawn}, sizeof used, 0, path);
        close(descriptor);
    }
    *room = status == STATUS_OK ? *room : ROOM_NONE;
    /* What was left over is given up, since the count may have forgotten it. */
    ledger.drawn = *room == ROOM_TAKEN ? drawn - bytes : 0;
    pthread_mutex_unlock(&ledger.lock);
    free(path);
    return status;
}
