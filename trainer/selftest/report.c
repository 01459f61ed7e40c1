/* The self-test's table and its file. */
#include "trainer/selftest/report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "ipc/control.h"

enum { REPORT_VERSION = 1, JSON_DIGITS = 4, DRIVER_FILE_BYTES = 4096 };
enum { NAME_COLUMNS = 28, METHOD_COLUMNS = 52 }; /* the fast methods stand together, and have longer names */

static Status save(const Report *report)
{
    if (!report->path)
        return STATUS_OK;
    char *text = json_dumps(report->record, JSON_INDENT(1) | JSON_REAL_PRECISION(JSON_DIGITS));
    Status status =
        text ? file_write(report->path, text, strlen(text)) : FAIL(STATUS_FAILED, "out of memory");
    free(text);
    return status;
}

/* Only those that steer the libraries: the file is meant to be sent to strangers. */
static json_t *describe_environment(void)
{
    static const char *const prefixes[] = {"CUDA_", "CUDNN_", "CUBLAS_", "NCCL_", "OMP_", "MILLRACE_"};
    json_t *variables = json_array();
    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < COUNT_OF(prefixes); i++)
            if (text_after(*variable, prefixes[i]))
                json_array_append_new(variables, control_string(*variable));
    return variables;
}

static json_t *describe_versions(void)
{
    struct utsname system = {0};
    char *driver = NULL;
    uname(&system);
    json_t *versions = json_pack("{ss so so}", "millrace", MILLRACE_VERSION, "linux",
                                 control_string(system.release), "machine", control_string(system.machine));
    if (file_read("/proc/driver/nvidia/version", DRIVER_FILE_BYTES, &driver, NULL) == STATUS_OK)
        json_object_set_new(versions, "driver", control_string(driver));
    free(driver);
    return versions;
}

Status report_open(Report *report, const char *path)
{
    *report = (Report){.path = path, .gpu = -1, .start = clock_now()};
    report->latest = report->start;
    report->record =
        json_pack("{si so so s[] s[] s[]}", "version", REPORT_VERSION, "versions", describe_versions(),
                  "environment", describe_environment(), "gpus", "notices", "checks");
    return save(report);
}

int report_close(Report *report)
{
    printf("\n%d passed, %d failed, %d skipped, in %s\n", report->passed, report->failed, report->skipped,
           text_duration(clock_now() - report->start).text);
    json_object_set_new(report->record, "complete", json_true());
    Status status = save(report);
    json_decref(report->record);
    if (status != STATUS_OK)
        fprintf(stderr, "launch: %s\n", error_message());
    return report->failed || status != STATUS_OK ? EXIT_FAILED : EXIT_DONE;
}

static void add_check(Report *report, const char *check, const char *result, const char *detail,
                      const Conformance *suite)
{
    printf("%-*s %-8s %s\n", strstr(check, " by ") ? METHOD_COLUMNS : NAME_COLUMNS, check, result, detail);
    fflush(stdout);
    json_t *entry = json_pack("{ss ss so sf}", "name", check + strspn(check, " "), "result", result, "detail",
                              control_string(detail), "seconds", clock_now() - report->latest);
    if (report->gpu >= 0)
        json_object_set_new(entry, "gpu", json_integer(report->gpu));
    if (suite) {
        json_object_set_new(entry, "calls", json_integer(suite->trials));
        json_object_set_new(entry, "error", isfinite(suite->worst) ? json_real(suite->worst) : json_null());
    }
    json_array_append_new(json_object_get(report->record, "checks"), entry);
    save(report); /* a failure that lasts is told at the end */
    report->latest = clock_now();
}

void report_suite(Report *report, const char *check, Status status, const char *detail,
                  const Conformance *suite)
{
    report->passed += status == STATUS_OK;
    report->failed += status != STATUS_OK;
    add_check(report, check, status == STATUS_OK ? "ok" : "FAILED",
              status == STATUS_OK ? detail : error_message(), suite);
}

void report_status(Report *report, const char *check, Status status, const char *detail)
{
    report_suite(report, check, status, detail, NULL);
}

void report_skip(Report *report, const char *check, const char *reason)
{
    report->skipped++;
    add_check(report, check, "skipped", reason, NULL);
}

static void notice(void *context, const char *text)
{
    printf("Notice: %s\n", text);
    json_array_append_new(json_object_get(((Report *)context)->record, "notices"), control_string(text));
}

BackendHost report_host(Report *report)
{
    return (BackendHost){.context = report, .notice = notice};
}
