/* Both ways of reading, on files whose size is true, too small, too large or meaningless. */
#include "tests/support/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "loader/reader.h"

static const struct {
    const char *path;
    int error;
    bool empty;
} FILES[] = {
    {"byte", 0, false},
    {"pages", 0, false},
    {"empty", 0, true},
    {"/proc/version", 0, false},                  /* claims to be empty */
    {"/sys/devices/system/cpu/online", 0, false}, /* claims a page */
    {"/dev/zero", 0, true},
    {"missing", ENOENT, true},
    {"huge", EFBIG, true},
};

static int lowest_free_descriptor(void)
{
    int descriptor = dup(STDERR_FILENO);
    close(descriptor);
    return descriptor;
}

static void assert_as_expected(FileRead *read)
{
    assert_int_equal(read->error, FILES[read->file].error);
    char *contents = NULL;
    size_t bytes = 0;
    if (!FILES[read->file].empty)
        EXPECT_OK(file_read(read->path, 1 << 20, &contents, &bytes));
    assert_int_equal(read->bytes, bytes);
    if (contents)
        assert_memory_equal(read->data, contents, bytes);
    free(contents);
    reader_release(read);
}

static void read_all(Reader *reader)
{
    static const char pages[3 * 4096] = "some";
    scratch_write("byte", "1");
    scratch_write("empty", "");
    scratch_write("huge", "");
    EXPECT_OK(file_write("pages", pages, sizeof pages));
    assert_int_equal(truncate("huge", READER_MAX_FILE_BYTES + 1), 0);

    int lowest = lowest_free_descriptor();
    FileRead reads[COUNT_OF(FILES)];
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        reads[i] = (FileRead){.file = (int64_t)i, .path = string_copy(FILES[i].path)};
        reader_start(reader, &reads[i]);
    }
    for (size_t collected = 0; collected < COUNT_OF(FILES);) {
        FileRead *read = reader_collect(reader, 1);
        if (read)
            assert_as_expected(read);
        collected += read != NULL;
    }
    assert_int_equal(lowest_free_descriptor(), lowest);
    reader_close(reader);
}

static void pread_gives_each_files_own_bytes(void **state)
{
    (void)state;
    read_all(reader_open_pread());
}

static void so_does_io_uring_at_any_depth(void **state)
{
    (void)state;
    static const int depths[] = {1, 3, READER_DEPTH};
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        Reader *reader = NULL;
        if (reader_open_uring(depths[i], &reader) != STATUS_OK)
            skip();
        read_all(reader);
    }
}

/* Ends the process, whose limit cannot be raised again. The limit does not bind root. */
static void read_without_threads(void)
{
    enum { NOBODY = 65534 };
    Reader *reader = NULL;
    if ((geteuid() == 0 && setuid(NOBODY) != 0) || setrlimit(RLIMIT_NPROC, &(struct rlimit){0}) != 0 ||
        reader_open_uring(1, &reader) != STATUS_OK)
        _exit(ENOTSUP);
    FileRead read = {.path = string_copy("/proc/version")};
    reader_start(reader, &read);
    while (!reader_collect(reader, 1))
        continue;
    _exit(read.error == 0 && read.bytes == 0 ? ENODATA : read.error);
}

static void and_where_no_thread_can_be_started(void **state)
{
    (void)state;
    pid_t child = fork();
    if (child == 0)
        read_without_threads();
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    if (WEXITSTATUS(status) == ENOTSUP)
        skip();
    assert_int_equal(WEXITSTATUS(status), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(pread_gives_each_files_own_bytes),
        SCRATCH_TEST(so_does_io_uring_at_any_depth),
        SCRATCH_TEST(and_where_no_thread_can_be_started),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
