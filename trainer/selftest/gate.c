/* The checks before a run on a GPU, and the memory of their verdicts. */
#include "trainer/selftest/gate.h"

#include <dlfcn.h>
#include <omp.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/memo.h"
#include "base/memory.h"
#include "base/path.h"
#include "trainer/selftest/conformance.h"
#include "trainer/selftest/peers.h"

/* A verdict is this word, or the reason for a failure. */
#define PASSED "passed"
#define GRAPHS "CUDA graphs"
#define IPC "CUDA IPC"

enum { PROGRAM_LIMIT_BYTES = 1 << 30 };

struct Gate {
    Backend *backend;
    BackendHost host;
    char *memo; /* NULL if it cannot be written */
    bool admitted[CALL_COUNT][DTYPE_F16 + 1];
};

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

/* The name covers the build, so no other version ever reads the folder. */
static char *memo_path(const Backend *backend)
{
    uint64_t hash = hash_file("/proc/self/exe", XXH3_64bits(backend->identity, strlen(backend->identity)));
    Dl_info plugin;
    if (dladdr(backend->table, &plugin))
        hash = hash_file(plugin.dli_fname, hash);
    const char *cache = getenv("XDG_CACHE_HOME");
    char *folder = path_absolute(cache && *cache == '/' ? cache : "~/.cache", NULL);
    char *path = string_format("%s/millrace/gpu-%016llx", folder, (unsigned long long)hash);
    free(folder);
    return path;
}

/* Takes `text` over. */
static void tell(const Gate *gate, char *text)
{
    if (gate->host.notice)
        gate->host.notice(gate->host.context, text);
    free(text);
}

static void tell_off(const Gate *gate, const char *consequence, const char *reason)
{
    tell(gate, string_format("%s (%s)%s%s", consequence, reason, gate->memo ? "; to test again, delete " : "",
                             gate->memo ? gate->memo : ""));
}

/* ---- Verdicts ---- */

static char *verdict_key(const Gate *gate, const char *subject, DType precision)
{
    return string_format("%s%s%s on %s", subject, precision ? " in " : "",
                         precision ? dtype_name(precision) : "", gate->backend->serial);
}

static char *recall(const Gate *gate, const char *subject, DType precision)
{
    char *key = verdict_key(gate, subject, precision);
    char *verdict = memo_get(gate->memo, key);
    free(key);
    return verdict;
}

static void note(const Gate *gate, const char *subject, DType precision, const char *verdict)
{
    char *key = verdict_key(gate, subject, precision);
    memo_put(gate->memo, key, verdict);
    free(key);
}

void gate_note_operation(const Gate *gate, CallKind kind, DType precision)
{
    note(gate, call_name(kind), precision, PASSED);
}

void gate_note_ipc(const Gate *gate)
{
    note(gate, IPC, DTYPE_NONE, PASSED);
}

static void stop_replaying(Gate *gate, const char *reason)
{
    gate->backend->replays = false;
    tell_off(gate, GRAPHS " failed the self-test and are off", reason);
}

Gate *gate_open(Backend *backend, BackendHost host)
{
    Gate *gate = memory_new(1, sizeof *gate);
    *gate = (Gate){backend, host, .memo = memo_path(backend)};
    if (memo_create(gate->memo) != STATUS_OK) {
        tell(gate,
             string_format("%s; so each run tests and times the GPU afresh, and two with one seed may differ "
                           "in their last bits. Set XDG_CACHE_HOME to a folder that can hold symbolic links",
                           error_message()));
        free(gate->memo);
        gate->memo = NULL;
    }
    backend->memo = gate->memo;
    char *fault = recall(gate, GRAPHS, DTYPE_NONE);
    if (fault)
        stop_replaying(gate, fault);
    free(fault);
    return gate;
}

void gate_close(Gate *gate)
{
    if (!gate)
        return;
    gate->backend->memo = NULL;
    free(gate->memo);
    free(gate);
}

const BackendHost *gate_host(const Gate *gate)
{
    return &gate->host;
}

/* ---- Checks ---- */

static Status examine(Gate *gate, CallKind kind, DType precision)
{
    Backend *backend = gate->backend;
    Backend *cpu = NULL;
    int threads = omp_get_max_threads(); /* which the oracle changes */
    TRY(cpu_backend()->open(&(BackendOptions){.threads = 1, .deterministic = true}, &cpu));
    Conformance suite = {backend, conformance_oracle(cpu), METHOD_PLAIN, .replay = backend->replays,
                         .brief = true};
    Status status = conformance_check(&suite, kind, precision);
    cpu->table->close(cpu);
    omp_set_num_threads(threads);
    if (status != STATUS_OK && !suite.misbehaved)
        return FAIL(status, "cannot test GPU %d: %s", backend->ordinal, error_message());
    if (status != STATUS_OK)
        return FAIL(
            STATUS_BAD_INPUT,
            "GPU %d, %s, failed its self-test: %s; see `launch selftest`, or set run.device = \"cpu\"",
            backend->ordinal, backend->name, error_message());
    if (backend->replays && !suite.replay) {
        note(gate, GRAPHS, DTYPE_NONE, suite.replay_fault);
        stop_replaying(gate, suite.replay_fault);
    }
    gate_note_operation(gate, kind, precision);
    return STATUS_OK;
}

Status gate_admit(Gate *gate, const Call *call)
{
    DType precision = call_precision(call);
    bool *admitted = &gate->admitted[call->kind][precision];
    if (*admitted || call_is_collective(call->kind))
        return STATUS_OK;
    char *verdict = recall(gate, call_name(call->kind), precision);
    Status status = verdict ? STATUS_OK : examine(gate, call->kind, precision);
    free(verdict);
    *admitted = status == STATUS_OK;
    return status;
}

bool gate_admits_ipc(Gate *gate)
{
    char *verdict = recall(gate, IPC, DTYPE_NONE);
    if (!verdict) {
        verdict = string_copy(peers_check_ipc(gate->backend) == STATUS_OK ? PASSED : error_message());
        note(gate, IPC, DTYPE_NONE, verdict);
    }
    bool passed = strcmp(verdict, PASSED) == 0;
    if (!passed)
        tell_off(gate, IPC " failed the self-test, so batches go by shared memory", verdict);
    free(verdict);
    return passed;
}
