/* `launch selftest`: runs every check of this machine and prints a line for each. */
#include "trainer/selftest/selftest.h"

#include <errno.h>
#include <liburing.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "ipc/control.h"
#include "ipc/segment.h"
#include "trainer/selftest/peers.h"
#include "trainer/selftest/rendezvous.h"

enum { SEGMENT_BYTES = 128 << 20, PROBE_BYTES = 4096 };
enum { FIRST_OVERRIDE = 4 }; /* among the arguments */

static Status read_both_ways(struct io_uring *ring, int descriptor, const char *path)
{
    static char direct[PROBE_BYTES];
    static char queued[PROBE_BYTES];
    TRY(file_read_at(descriptor, direct, PROBE_BYTES, 0, path));
    io_uring_prep_read(io_uring_get_sqe(ring), descriptor, queued, PROBE_BYTES, 0);
    struct io_uring_cqe *completion = NULL;
    int result = io_uring_submit(ring);
    if (result >= 0)
        result = io_uring_wait_cqe(ring, &completion);
    if (result >= 0)
        result = completion->res;
    if (result < 0)
        return FAIL_ERRNO(-result, "set data.reader = \"pread\", as a read failed");
    if (memcmp(direct, queued, PROBE_BYTES) != 0)
        return FAIL(STATUS_FAILED, "set data.reader = \"pread\", as a read gave wrong bytes");
    return STATUS_OK;
}

static void check_io_uring(Report *report)
{
    struct io_uring ring;
    int refusal = io_uring_queue_init(1, &ring, 0);
    if (refusal < 0) {
        error_set_errno(-refusal, "files will be read by pread, as the system refuses it");
        report_skip(report, "io_uring", error_message());
        return;
    }
    const char *path = "/proc/self/exe";
    int descriptor = -1;
    Status status = file_open(path, &descriptor);
    if (status == STATUS_OK) {
        status = read_both_ways(&ring, descriptor, path);
        close(descriptor);
    }
    io_uring_queue_exit(&ring);
    report_status(report, "io_uring", status, "reads what pread reads");
}

static Status share_segment(int descriptor)
{
    Segment segment;
    TRY(segment_reserve(descriptor, SEGMENT_BYTES, "the self-test"));
    TRY(segment_map(descriptor, true, &segment));
    volatile unsigned char *last = (unsigned char *)segment.memory + SEGMENT_BYTES - 1;
    pid_t child = fork();
    if (child == 0) {
        *last = 1;
        _exit(0);
    }
    bool seen = child > 0 && waitpid(child, NULL, 0) == child && *last == 1;
    segment_unmap(&segment);
    return seen ? STATUS_OK : FAIL(STATUS_FAILED, "what a second process wrote did not show");
}

static void check_shared_memory(Report *report)
{
    int descriptor = -1;
    Status status = segment_create("selftest", &descriptor);
    if (status == STATUS_OK) {
        status = share_segment(descriptor);
        close(descriptor);
    }
    report_status(report, "shared memory", status, "128 MiB reserved, and written by a second process");
}

static void check_collectives(Report *report, bool gpu)
{
    report_status(report, gpu ? "NCCL" : "Gloo", peers_check_collectives(gpu),
                  "two ranks reduce, gather and broadcast");
}

static Status check_cpu_methods(Conformance *suite, CallKind kind)
{
    suite->method = METHOD_PLAIN;
    for (int next = 0; suite->method; suite->method = suite->backend->table->fast_method(kind, next++))
        for (DType type = DTYPE_F32; type <= DTYPE_BF16; type++)
            if (conformance_check(suite, kind, type) != STATUS_OK)
                return FAIL(STATUS_FAILED, "by the method %s, %s", suite->method, error_message());
    return STATUS_OK;
}

/* This shows that the kernels run on this processor, stay within their operands and repeat themselves, and
 * that the fast ones agree with the plain ones. */
static void check_cpu(Report *report, Backend *cpu)
{
    Conformance suite = {.backend = cpu, .oracle = conformance_oracle(cpu), .brief = true};
    Status status = STATUS_OK;
    for (CallKind kind = 0; kind < CALL_COUNT && status == STATUS_OK; kind++)
        if (!call_is_collective(kind))
            status = check_cpu_methods(&suite, kind);
    char detail[256];
    snprintf(detail, sizeof detail,
             "%d calls stay in bounds, repeat exactly and match the plain methods on %s", suite.trials,
             cpu->name);
    report_status(report, "CPU operations", status, detail);
}

/* `no_gpu` says why, if there is no table. */
static void check_devices(Report *report, const BackendTable *table, int devices, const char *no_gpu)
{
    Backend *cpu = NULL;
    Status status = selftest_open(cpu_backend(), 0, NULL, &cpu);
    if (status != STATUS_OK) {
        report_status(report, "CPU operations", status, NULL);
        return;
    }
    json_object_set_new(report->record, "cpu", control_string(cpu->identity));
    check_cpu(report, cpu);
    if (table) {
        selftest_cards(report, table, devices, cpu);
    } else {
        report_skip(report, "CUDA operations", no_gpu);
        report_skip(report, "CUDA graphs", "no GPU");
        report_skip(report, "CUDA IPC", "no GPU");
    }
    cpu->table->close(cpu);

    if (!table)
        report_skip(report, "NCCL", "no GPU");
    else if (devices < 2 && !getenv(CUDA_SHARE_VARIABLE))
        report_skip(report, "NCCL", "there is only one GPU; " CUDA_SHARE_VARIABLE "=1 tries two ranks on it");
    else
        check_collectives(report, true);
}

int selftest_main(int argc, char **argv)
{
    bool reports = argc > FIRST_OVERRIDE - 1 && strcmp(argv[2], "--report") == 0;
    if (argc > 2 && !reports)
        return peers_play(argv[2]);

    const BackendTable *table = NULL;
    int devices = 0;
    char no_gpu[1024] = "";
    if (cuda_backend_load(&table, &devices) != STATUS_OK)
        snprintf(no_gpu, sizeof no_gpu, "%s", error_message());
    static Settings timed;
    static Report report;
    if ((reports && selftest_step_settings(table != NULL, (const char *const *)argv + FIRST_OVERRIDE,
                                           argc - FIRST_OVERRIDE, &timed) != STATUS_OK) ||
        report_open(&report, reports ? argv[3] : NULL) != STATUS_OK) {
        fprintf(stderr, "launch: %s\n", error_message());
        return EXIT_BAD_INPUT;
    }
    check_io_uring(&report);
    check_shared_memory(&report);
    check_collectives(&report, false);
    check_devices(&report, table, devices, no_gpu);
    if (reports)
        selftest_step(&report, table && timed.run.device != DEVICE_CPU ? table : cpu_backend(), &timed);
    return report_close(&report);
}
