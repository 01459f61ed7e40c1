/* `launch report`: gathers what the runs' folders say, examines the best run's samples, and writes the page.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "launch/commands/commands.h"
#include "launch/commands/inference.h"
#include "launch/commands/output.h"
#include "launch/console.h"
#include "launch/report/page.h"
#include "launch/suffix.h"
#include "launch/supervisor/signals.h"
#include "launch/task.h"

/* In the order of the words of --examine. */
typedef enum { EXAMINE_ALL, EXAMINE_VAL, EXAMINE_NONE } Examine;

typedef struct {
    const Arguments *arguments;
    Comparison comparison;
    Dossier dossier;
    Launch *passes[SPLIT_COUNT];
    json_t *by_class;
    char *excuse;
} Work;

/* The rest of the page is worth having even if the data is gone, so a failure is only noted, unless it may
 * be that of an option. */
static Status examine_split(Work *work, Split split, const json_t **result)
{
    Arguments alone = *work->arguments;
    char *folder = work->comparison.ranked[0]->folder;
    alone.operands = &folder;
    alone.operand_count = 1;
    Launch *launch = work->passes[split] = launch_create(MODE_EVAL);
    launch->brief.assesses = true;
    launch->brief.on_training = split == SPLIT_TRAIN;
    Status status = inference_evaluate(&alone, launch);
    if (status == STATUS_OK)
        *result = launch->trainer_result;
    bool is_asked_for = alone.options[OPTION_CHECKPOINT] || alone.options[OPTION_DATA] ||
                        text_after(error_message(), "--set");
    if (status == STATUS_OK || status == STATUS_INTERRUPTED || is_asked_for)
        return status;
    signals_release();
    if (!work->excuse)
        work->excuse = string_copy(error_message());
    return STATUS_OK;
}

static Status examine(Work *work, Examine wanted)
{
    Evidence *evidence = &work->dossier.evidence;
    TRY(examine_split(work, SPLIT_VAL, &evidence->validation));
    const Launch *launch = work->passes[SPLIT_VAL];
    const LaunchTask *task = launch_task(launch->brief.settings.run.task);
    evidence->checkpoint = path_name(launch->held_path);
    evidence->dataset = &launch->brief.dataset;
    evidence->scored_by = task->scored_by ? task->scored_by : "class";
    evidence->by_class = work->by_class = inference_by_class(launch);
    evidence->doubts_labels = task->doubts_labels;
    if (wanted == EXAMINE_ALL && task->doubts_labels && launch->held_path[0]) {
        console_line("Looking for wrong labels in the training data; --examine val does without");
        TRY(examine_split(work, SPLIT_TRAIN, &evidence->training));
    }
    evidence->excuse = work->excuse;
    if (work->excuse)
        console_notice("the report lacks samples, because %s", work->excuse);
    return STATUS_OK;
}

static Status read_chronicle(const Summary *run, Chronicle *chronicle)
{
    TRY(chronicle_read(run->folder, chronicle));
    if (chronicle->strangers > 0)
        console_notice("%s/" RUN_METRICS
                       " has lines that are not as the run wrote them (%s); the curves lack "
                       "those",
                       run->name, text_count(chronicle->strangers).text);
    return STATUS_OK;
}

static Status save(const Dossier *dossier, const char *path)
{
    Text page = {0};
    page_write(&page, dossier);
    Status status = file_write(path, page.data, page.length);
    if (status == STATUS_OK)
        output_line("Wrote %s (%s)", path, text_size(page.length).text);
    text_free(&page);
    return status;
}

static Status report(Work *work)
{
    const Arguments *arguments = work->arguments;
    const char *path = arguments->options[OPTION_OUT];
    if (!path)
        return FAIL(STATUS_BAD_INPUT, "report needs --out FILE.html, the page to write");
    TRY(suffix_check_target(path, ".html"));
    int wanted = EXAMINE_ALL;
    TRY(arguments_choice(arguments, OPTION_EXAMINE, &wanted));
    TRY(comparison_gather(arguments, &work->comparison));

    Dossier *dossier = &work->dossier;
    dossier->comparison = &work->comparison;
    while ((size_t)dossier->chronicle_count < MIN(work->comparison.count, CHART_COLOURS)) {
        int place = dossier->chronicle_count++;
        TRY(read_chronicle(work->comparison.ranked[place], &dossier->chronicles[place]));
    }
    if (wanted != EXAMINE_NONE)
        TRY(examine(work, wanted));
    console_close();
    return save(dossier, path);
}

Status command_report(const Arguments *arguments)
{
    Work work = {.arguments = arguments};
    Status status = report(&work);
    for (int i = 0; i < work.dossier.chronicle_count; i++)
        chronicle_free(&work.dossier.chronicles[i]);
    for (Split split = 0; split < SPLIT_COUNT; split++)
        if (work.passes[split])
            launch_destroy(work.passes[split]);
    comparison_free(&work.comparison);
    json_decref(work.by_class);
    free(work.excuse);
    return status;
}
