/* The short self-test before a run on a GPU, and the memory of its verdict. */
#include <dlfcn.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "trainer/selftest/conformance.h"
#include "trainer/selftest/peers.h"
#include "trainer/selftest/rendezvous.h"
#include "trainer/selftest/selftest.h"

enum { PROGRAM_LIMIT_BYTES = 1 << 30 };

static uint64_t hash_file(const char *path, uint64_t seed)
{
    char *contents = NULL;
    size_t bytes = 0;
    if (file_read(path, PROGRAM_LIMIT_BYTES, &contents, &bytes) != STATUS_OK)
        return seed;
    uint64_t hash = XXH3_64bits_withSeed(contents, bytes, seed);
    free(contents);
    return hash;
}

/* The name covers the build, so no other version ever reads the file. */
static char *verdict_path(const Backend *backend, DType precision)
{
    uint64_t hash = hash_file("/proc/self/exe", XXH3_64bits(backend->identity, strlen(backend->identity)));
    Dl_info plugin;
    if (dladdr(backend->table, &plugin))
        hash = hash_file(plugin.dli_fname, hash);
    const char *cache = getenv("XDG_CACHE_HOME");
    char *folder = path_absolute(cache && *cache == '/' ? cache : "~/.cache", NULL);
    char *path = string_format("%s/millrace/selftest-%016llx-%s.json", folder, (unsigned long long)hash,
                               dtype_name(precision));
    free(folder);
    return path;
}

static bool recall(const char *path, DeviceVerdict *verdict)
{
    json_t *record = json_load_file(path, 0, NULL);
    int replay = 0;
    int ipc = 0;
    const char *notice = NULL;
    bool known = json_unpack(record, "{sb sb ss}", "replay", &replay, "ipc", &ipc, "notice", &notice) == 0;
    if (known) {
        *verdict = (DeviceVerdict){.replay = replay, .ipc = ipc};
        snprintf(verdict->notice, sizeof verdict->notice, "%s", notice);
    }
    json_decref(record);
    return known;
}

/* Ranks that race each replace the file whole. If it cannot be written, the next run checks again. */
static void remember(const char *path, const DeviceVerdict *verdict)
{
    json_t *record =
        json_pack("{sb sb ss}", "replay", verdict->replay, "ipc", verdict->ipc, "notice", verdict->notice);
    char *text = json_dumps(record, 0);
    char *folder = path_folder(path);
    if (text && folder_make(folder) == STATUS_OK)
        file_write(path, text, strlen(text));
    free(folder);
    free(text);
    json_decref(record);
}

static void add_notice(DeviceVerdict *verdict, const char *what, const char *why)
{
    size_t length = strlen(verdict->notice);
    snprintf(verdict->notice + length, sizeof verdict->notice - length, "%s%s (%.180s)", length ? "; " : "",
             what, why);
}

static Status examine(Conformance *suite, int device, DType precision, DeviceVerdict *verdict)
{
    for (OpKind op = 0; op < OP_COUNT; op++) {
        if (op_is_collective(op))
            continue;
        /* Heads and losses are fp32 in every run. */
        Status status = conformance_check(suite, op, precision);
        if (status == STATUS_OK && precision != DTYPE_F32)
            status = conformance_check(suite, op, DTYPE_F32);
        if (status != STATUS_OK)
            return FAIL(STATUS_BAD_INPUT,
                        "%s failed its self-test: %s; see `launch selftest`, or set run.device = \"cpu\"",
                        suite->backend->name, error_message());
    }
    *verdict = (DeviceVerdict){.replay = suite->replay};
    if (!verdict->replay)
        add_notice(verdict, "CUDA graphs failed the self-test and are off", suite->replay_fault);
    verdict->ipc = peers_check_ipc(suite->backend, device) == STATUS_OK;
    if (!verdict->ipc)
        add_notice(verdict, "CUDA IPC failed the self-test, so batches go by shared memory", error_message());
    return STATUS_OK;
}

static Status open_and_examine(const BackendTable *table, int device, DType precision, DeviceVerdict *verdict)
{
    Backend *cpu = NULL;
    TRY(selftest_open(cpu_backend(), 0, NULL, &cpu));
    Conformance suite = {.oracle = conformance_oracle(cpu), .replay = true, .brief = true};
    Status status = selftest_open(table, device, NULL, &suite.backend);
    if (status == STATUS_OK) {
        status = examine(&suite, device, precision, verdict);
        table->close(suite.backend);
    }
    cpu->table->close(cpu);
    return status;
}

Status selftest_device(const Backend *backend, int device, DType precision, DeviceVerdict *verdict)
{
    char *path = verdict_path(backend, precision);
    Status status = STATUS_OK;
    if (!recall(path, verdict)) {
        status = open_and_examine(backend->table, device, precision, verdict);
        if (status == STATUS_OK)
            remember(path, verdict);
    }
    if (status == STATUS_OK && *verdict->notice)
        add_notice(verdict, "to test again, delete the record", path);
    free(path);
    return status;
}
