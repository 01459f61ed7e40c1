/* libFuzzer's entry points, the seeds and the private folder. */
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"

enum { MOST_SEED_BYTES = 1 << 20, MOST_OPEN_FOLDERS = 16 };

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, readability-identifier-naming) */
int LLVMFuzzerInitialize(const int *count, char ***words);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
const char *__asan_default_options(void);
void __sanitizer_report_error_summary(const char *summary);

static const char *corpus; /* NULL when single inputs are being repeated */
static char *private_folder;

const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=32";
}

void fuzz_fail(const char *condition)
{
    __sanitizer_report_error_summary(
        string_format("not so: %s (last error: %s)", condition, error_message()));
    abort();
}

static void put(const char *path, const void *data, size_t bytes)
{
    /* Cutting a file to nothing first would make ext4 write it out each time. */
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    REQUIRE(file_write_at(descriptor, data, bytes, 0, path) == STATUS_OK);
    REQUIRE(ftruncate(descriptor, (off_t)bytes) == 0);
    close(descriptor);
}

void fuzz_seed(const void *data, size_t bytes)
{
    static int seeds;
    if (!corpus)
        return;
    char *path = string_format("%s/seed-%d", corpus, ++seeds);
    put(path, data, bytes);
    free(path);
}

void fuzz_seed_text(const char *text)
{
    fuzz_seed(text, strlen(text));
}

void fuzz_seed_file(const char *path)
{
    char *data = NULL;
    size_t bytes = 0;
    REQUIRE(file_read(path, MOST_SEED_BYTES, &data, &bytes) == STATUS_OK);
    fuzz_seed(data, bytes);
    free(data);
}

const char *fuzz_path(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", private_folder, name);
    char *folder = path_folder(path);
    REQUIRE(folder_exists(folder) || folder_make(folder) == STATUS_OK);
    free(folder);
    return path;
}

const char *fuzz_file(const char *name, const void *data, size_t bytes)
{
    const char *path = fuzz_path(name);
    put(path, data, bytes);
    return path;
}

char *fuzz_string(const uint8_t *data, size_t bytes)
{
    return memcpy(memory_new(bytes + 1, 1), data, bytes);
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *place)
{
    (void)facts;
    (void)type;
    (void)place;
    return remove(path);
}

static void remove_private_folder(void)
{
    nftw(private_folder, remove_entry, MOST_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

int LLVMFuzzerInitialize(const int *count, char ***words)
{
    const char *last = (*words)[*count - 1];
    corpus = folder_exists(last) ? last : NULL;
    private_folder = path_join(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", "millrace-fuzz-XXXXXX");
    REQUIRE(mkdtemp(private_folder) && atexit(remove_private_folder) == 0);
    fuzz_begin();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    fuzz_one(data, bytes);
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, readability-identifier-naming) */
