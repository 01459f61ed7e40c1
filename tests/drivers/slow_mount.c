/* Runs a command beside a mount that answers slowly and caches no attributes, as a distant server does.
 *
 *     slow_mount FOLDER MOUNT_POINT MILLISECONDS COMMAND...
 *
 * Only the command sees the mount. At its end, a line of JSON on standard error tells how many requests of
 * each kind came for files, and how many of them were ever under way at once. It needs root. */
#define FUSE_USE_VERSION 312

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

enum { FOLDER = 1, MOUNT_POINT, MILLISECONDS, COMMAND };
enum { SERVER_THREADS = 256, EXIT_CANNOT_MOUNT = 77 };

typedef enum { STAT, OPEN, READ, CLOSE, KINDS } Kind;

static struct {
    const char *name;
    int count;
    int under_way;
    int at_once;
} kinds[KINDS] = {[STAT] = {.name = "stat"},
                  [OPEN] = {.name = "open"},
                  [READ] = {.name = "read"},
                  [CLOSE] = {.name = "close"}};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int folder;
static double delay;

static void travel(Kind kind)
{
    pthread_mutex_lock(&lock);
    kinds[kind].count++;
    if (++kinds[kind].under_way > kinds[kind].at_once)
        kinds[kind].at_once = kinds[kind].under_way;
    pthread_mutex_unlock(&lock);
    clock_sleep(delay);
    pthread_mutex_lock(&lock);
    kinds[kind].under_way--;
    pthread_mutex_unlock(&lock);
}

static const char *relative(const char *path)
{
    return path[1] ? path + 1 : ".";
}

static void *on_init(struct fuse_conn_info *connection, struct fuse_config *config)
{
    (void)connection;
    config->entry_timeout = 3600;
    config->attr_timeout = 0;
    return NULL;
}

static int on_getattr(const char *path, struct stat *status, struct fuse_file_info *file)
{
    (void)file;
    if (fstatat(folder, relative(path), status, 0) != 0)
        return -errno;
    if (S_ISREG(status->st_mode))
        travel(STAT);
    return 0;
}

static int on_readdir(const char *path, void *buffer, fuse_fill_dir_t fill, off_t offset,
                      struct fuse_file_info *file, enum fuse_readdir_flags flags)
{
    (void)offset, (void)file, (void)flags;
    struct dirent **entries;
    int count = scandirat(folder, relative(path), &entries, NULL, NULL);
    if (count < 0)
        return -errno;
    for (int i = 0; i < count; i++) {
        fill(buffer, entries[i]->d_name, &(struct stat){.st_mode = DTTOIF(entries[i]->d_type)}, 0, 0);
        free(entries[i]);
    }
    free(entries);
    return 0;
}

static int on_open(const char *path, struct fuse_file_info *file)
{
    travel(OPEN);
    int descriptor = openat(folder, relative(path), O_RDONLY);
    file->fh = (uint64_t)descriptor;
    return descriptor < 0 ? -errno : 0;
}

static int on_read(const char *path, char *data, size_t bytes, off_t offset, struct fuse_file_info *file)
{
    (void)path;
    travel(READ);
    ssize_t got = pread((int)file->fh, data, bytes, offset);
    return got < 0 ? -errno : (int)got;
}

static int on_flush(const char *path, struct fuse_file_info *file)
{
    (void)path, (void)file;
    travel(CLOSE);
    return 0;
}

static int on_release(const char *path, struct fuse_file_info *file)
{
    (void)path;
    return close((int)file->fh);
}

static void *serve(void *fuse)
{
    struct fuse_loop_config *config = fuse_loop_cfg_create();
    fuse_loop_cfg_set_max_threads(config, SERVER_THREADS);
    fuse_loop_mt(fuse, config);
    return NULL;
}

static void report(void)
{
    for (Kind kind = 0; kind < KINDS; kind++)
        fprintf(stderr, "%s\"%s\": {\"count\": %d, \"at_once\": %d}", kind == 0 ? "{" : ", ",
                kinds[kind].name, kinds[kind].count, kinds[kind].at_once);
    fputs("}\n", stderr);
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {.init = on_init,
                                                      .getattr = on_getattr,
                                                      .readdir = on_readdir,
                                                      .open = on_open,
                                                      .read = on_read,
                                                      .flush = on_flush,
                                                      .release = on_release};
    if (argc <= COMMAND) {
        fprintf(stderr, "for the usage, see %s\n", __FILE__);
        return EXIT_FAILURE;
    }
    folder = open(argv[FOLDER], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    delay = strtod(argv[MILLISECONDS], NULL) / 1000;
    struct fuse *fuse =
        fuse_new(&(struct fuse_args)FUSE_ARGS_INIT(1, argv), &operations, sizeof operations, NULL);
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        fuse_mount(fuse, argv[MOUNT_POINT]) != 0) {
        perror("cannot mount");
        _exit(EXIT_CANNOT_MOUNT);
    }

    pid_t child = fork();
    if (child == 0) {
        execvp(argv[COMMAND], argv + COMMAND);
        perror(argv[COMMAND]);
        _exit(EXIT_FAILURE);
    }
    pthread_t server;
    int status = 0;
    if (child < 0 || pthread_create(&server, NULL, serve, fuse) != 0 || waitpid(child, &status, 0) < 0)
        _exit(EXIT_FAILURE);
    report();
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE); /* the mount ends with its namespace */
}
