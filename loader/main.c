/* The loader stage: files on disk to batches in the rings. */
#include "ipc/stage/channel.h"
#include "ipc/stage/life.h"
#include "ipc/stage/row.h"
#include "loader/check.h"
#include "loader/pool.h"
#include "loader/review/review.h"

#define SILENT_NAP_SECONDS 0.04

/* The stage beats on behalf of its threads, so it stays quiet while they get nowhere. */
static void report_and_sleep(PoolReport report, uint32_t bell)
{
    static const Wait waits[] = {
        [POOL_IDLE] = WAIT_WORK, [POOL_WORKING] = WAIT_NONE, [POOL_ON_DISK] = WAIT_DISK};
    if (report.activity == POOL_SILENT) {
        bell_wait(board_bell(stage_board(), stage_row()), bell, SILENT_NAP_SECONDS);
        return;
    }
    stage_set_step(report.batches);
    stage_sleep(bell, waits[report.activity]);
}

static Status serve(Source *source)
{
    Pool *pool = NULL;
    TRY(source_open_cache(source));
    TRY(pool_start(source, &pool));
    stage_ready(0);
    Status status = STATUS_OK;
    for (uint32_t bell = stage_bell(); !stage_should_finish(); bell = stage_bell()) {
        PoolReport report;
        status = pool_tend(pool, &report);
        if (status != STATUS_OK)
            break;
        report_and_sleep(report, bell);
    }
    pool_stop(pool);
    return status == STATUS_OK ? status : stage_final(status);
}

static Status check(Source *source)
{
    stage_ready(0);
    json_t *result = NULL;
    TRY(check_data(source, &result));
    stage_send(control_message("result", "o", result));
    return STATUS_OK;
}

static Status describe(Source *source, bool reviews)
{
    Text doubt = {0};
    Status status = reviews ? review_sample(source, &doubt) : STATUS_OK;
    if (status == STATUS_OK)
        status = stage_describe(json_pack("{so so}", "dataset", dataset_to_json(&source->index.dataset),
                                          "doubt", control_string(doubt.length ? doubt.data : "")));
    text_free(&doubt);
    return status;
}

static Status work(const Brief *brief)
{
    /* The supervisor keeps an index only once it has been described, and so reviewed. A check has its own
     * review, and a bench learns nothing, so any data will do for it. */
    bool reviews = !index_is_complete(brief->descriptors.index) && brief->mode != MODE_CHECK &&
                   brief->mode != MODE_BENCH;
    Source source;
    TRY(source_open(brief, &source));
    Status status = describe(&source, reviews);
    if (status == STATUS_OK)
        status = brief->mode == MODE_CHECK ? check(&source) : serve(&source);
    source_close(&source);
    return status;
}

int main(int argc, char **argv)
{
    return stage_main(argc, argv, work);
}
