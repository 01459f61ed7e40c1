/* Counts and reports bad samples. */
#include "loader/bad_samples.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "ipc/stage/notice.h"

enum {
    FEW = 3,        /* that even a small set may have */
    MAX_SHOWN = 20, /* of each split; the stage's log names them all */
};

int64_t bad_samples_allowed(double fraction, int64_t total)
{
    if (fraction <= 0)
        return 0;
    return MIN(MAX((int64_t)(fraction * (double)total), MIN(FEW, total / 2)), total - 1);
}

void bad_samples_init(BadSamples *bad, const Brief *brief, const Index *index)
{
    *bad = (BadSamples){.mode = brief->mode};
    pthread_mutex_init(&bad->lock, NULL);
    for (int split = 0; split < SPLIT_COUNT; split++) {
        bad->totals[split] = index->sample_counts[split];
        bad->allowed[split] = bad_samples_allowed(brief->settings.data.max_bad_fraction, bad->totals[split]);
    }
}

void bad_samples_free(BadSamples *bad)
{
    pthread_mutex_destroy(&bad->lock);
    for (int split = 0; split < SPLIT_COUNT; split++) {
        names_free(&bad->seen[split]);
        free(bad->listed[split]);
    }
}

static void report(BadSamples *bad, Split split, const char *path, const char *reason)
{
    int count = bad->seen[split].count;
    const char *outcome = split == SPLIT_TRAIN ? "another sample takes its place" : "it is left out";
    if (count > MAX_SHOWN) {
        stage_log("bad sample %s: %s; %s", path, reason, outcome);
        if (count == MAX_SHOWN + 1)
            stage_notice("further bad samples are named in the loader's log, and by `launch check`");
        return;
    }
    stage_notice("bad sample %s: %s; %s", path_brief(path), reason, outcome);
    char *before = bad->listed[split];
    bad->listed[split] = string_format("%s\n  %s: %s", before ? before : "", path_brief(path), reason);
    free(before);
}

static Status judge(const BadSamples *bad, Split split)
{
    int count = bad->seen[split].count;
    /* A prediction does not suffer from the other inputs. */
    if (count <= bad->allowed[split] || mode_takes_inputs(bad->mode))
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT,
                "at least %d of the %" PRId64 " %s samples are bad, more than data.max_bad_fraction allows; "
                "`launch check` lists them all, to be mended or removed:%s%s",
                count, bad->totals[split], split == SPLIT_TRAIN ? "training" : "validation",
                bad->listed[split], count > MAX_SHOWN ? "\n  ..." : "");
}

Status bad_samples_add(BadSamples *bad, Split split, int64_t sample, const char *path, const char *reason)
{
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, sample);
    pthread_mutex_lock(&bad->lock);
    if (names_find(&bad->seen[split], number) < 0) {
        names_add(&bad->seen[split], number);
        char *shown = text_printable(path);
        report(bad, split, shown, reason);
        free(shown);
    }
    Status status = judge(bad, split);
    pthread_mutex_unlock(&bad->lock);
    return status;
}
