/* What `launch selftest` finds: a line on the terminal for each check, and all of it as JSON on request. */
#ifndef TRAINER_SELFTEST_REPORT_H
#define TRAINER_SELFTEST_REPORT_H

#include <jansson.h>

#include "trainer/selftest/conformance.h"

typedef struct {
    const char *path; /* NULL: no file is wanted */
    json_t *record;   /* docs/formats.md describes it */
    int gpu;          /* that the checks are on just now, or -1 */
    double start;
    double latest; /* when the last check ended */
    int passed;
    int failed;
    int skipped;
} Report;

/* The file is written now and after every check, so a crash or a timeout keeps what came before. */
Status report_open(Report *report, const char *path);

/* Prints the totals, and returns the exit code. */
int report_close(Report *report);

/* `detail` is for a success; a failure shows its message. The second form adds what the suite has measured.
 */
void report_status(Report *report, const char *check, Status status, const char *detail);
void report_suite(Report *report, const char *check, Status status, const char *detail,
                  const Conformance *suite);
void report_skip(Report *report, const char *check, const char *reason);

/* A host whose notices are printed and recorded. */
BackendHost report_host(Report *report);

#endif
