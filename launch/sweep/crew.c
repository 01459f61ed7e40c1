/* One poll loop over the launchers' output and the signals. */
#include "launch/sweep/crew.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/memory.h"
#include "base/path.h"
#include "launch/console.h"
#include "launch/study/summary.h"
#include "launch/supervisor/child.h"
#include "launch/supervisor/signals.h"

#define VISIBLE_DEVICES "CUDA_VISIBLE_DEVICES"

enum { MOST_DEATHS = 5 };

typedef struct {
    Child launcher;
    Trial *trial; /* NULL: it is free */
} Job;

typedef struct {
    const Crew *crew;
    Job *jobs;
    int busy;
    char *visible; /* our own VISIBLE_DEVICES, or NULL */
    int signal;    /* that has asked for a stop */
} Shift;

static FolderListing command_for(const Crew *crew, const Trial *trial)
{
    FolderListing words = {0};
    folder_listing_add(&words, path_beside_program("launch"));
    folder_listing_add(&words, string_copy("train"));
    folder_listing_add(&words, string_copy("--nodes=1"));
    for (size_t i = 0; i < trial->overrides.count; i++)
        folder_listing_add(&words, string_format("--set=%s", trial->overrides.names[i]));
    if (trial->stop_at != TRIAL_END)
        folder_listing_add(&words, string_format("--stop-at=%" PRId64, trial->stop_at));
    folder_listing_add(&words, string_copy("--"));
    folder_listing_add(&words, string_copy(crew->run));
    folder_listing_add(&words, NULL);
    return words;
}

static void note_harm(Trial *trial, Status harm, const char *words)
{
    trial->is_out = true;
    trial->harm = harm;
    console_notice("%s: %s", trial->name, words);
}

static void start(Shift *shift, Trial *trial)
{
    Job *job = shift->jobs;
    while (job->trial)
        job++;
    const Shares *shares = &shift->crew->shares;
    char *devices = shares_devices(shares, (int)(job - shift->jobs), shift->visible);
    if (shares->gpus > 0)
        setenv(VISIBLE_DEVICES, devices, true);
    FolderListing words = command_for(shift->crew, trial);
    if (child_spawn(&job->launcher, words.names, NULL, 0) == STATUS_OK) {
        job->trial = trial;
        shift->busy++;
        if (!shift->crew->is_quiet)
            console_line("Started   %s%s%s", trial->name, shares->gpus > 0 ? " on GPU " : "", devices);
    } else {
        note_harm(trial, STATUS_FAILED, error_message());
    }
    folder_listing_free(&words);
    free(devices);
}

static void tell_arrival(const Trial *trial)
{
    Summary run;
    if (summary_read(trial->name, trial->folder, &run) == STATUS_OK) {
        Text line = {0};
        const char *verb = summary_is(&run, "diverged") ? "Diverged" : "Paused";
        verb = summary_is(&run, "finished") ? "Finished" : verb;
        text_add(&line, "%-9s %s at step %" PRId64, verb, trial->name, run.step);
        if (run.best.step)
            text_add(&line, "; best %s %s", run.best.tag, text_score(run.best.score).text);
        console_line("%s", line.data);
        text_free(&line);
    }
    summary_free(&run);
}

/* The launcher's own last word, if it had one. */
static void blame(Job *job, int ending)
{
    static const char COMPLAINT[] = "launch: ";
    Text *output = &job->launcher.tail;
    while (output->length > 0 && output->data[output->length - 1] == '\n')
        text_truncate(output, output->length - 1);
    const char *words = "its launcher was killed or stopped";
    for (const char *at = output->data; at; at = strchr(at, '\n') ? strchr(at, '\n') + 1 : NULL)
        words = text_after(at, COMPLAINT) ? text_after(at, COMPLAINT) : words;
    bool is_bad_input = WIFEXITED(ending) && WEXITSTATUS(ending) == EXIT_BAD_INPUT;
    note_harm(job->trial, is_bad_input ? STATUS_BAD_INPUT : STATUS_FAILED, words);
}

/* A launcher that is killed is replaced, as it would replace a stage. */
static void bury(Shift *shift, Job *job)
{
    Trial *trial = job->trial;
    int ending = child_await(&job->launcher);
    bool has_arrived = trial_has_arrived(trial);
    bool is_owed = !has_arrived && !shift->signal;
    bool goes_on = is_owed && WIFSIGNALED(ending) && ++trial->deaths <= MOST_DEATHS;
    if (has_arrived && !shift->crew->is_quiet)
        tell_arrival(trial);
    if (is_owed && !goes_on)
        blame(job, ending);
    child_close(&job->launcher);
    job->trial = NULL;
    shift->busy--;
    if (goes_on) {
        console_notice("the launcher of %s was killed; launching it again", trial->name);
        start(shift, trial);
    }
}

/* They get SIGTERM whatever came, since a terminal's Ctrl-C has reached them too and a second ends a run at
 * once. */
static void take_signals(Shift *shift)
{
    for (int number; (number = signals_next(shift->crew->signals));) {
        if (number == SIGCHLD)
            continue;
        if (number != SIGUSR1 && !shift->signal) {
            shift->signal = number;
            console_notice("SIG%s: stopping each run with a checkpoint", sigabbrev_np(number));
        }
        for (const Job *job = shift->jobs; job < shift->jobs + shift->crew->shares.jobs; job++)
            if (job->trial)
                kill(job->launcher.pid, number == SIGUSR1 ? SIGUSR1 : SIGTERM);
    }
}

static void await_news(Shift *shift)
{
    int jobs = shift->crew->shares.jobs;
    struct pollfd *items = memory_new((size_t)jobs + 1, sizeof *items);
    for (int i = 0; i <= jobs; i++)
        items[i] = (struct pollfd){i < jobs ? shift->jobs[i].launcher.pipe : shift->crew->signals, POLLIN, 0};
    poll(items, (nfds_t)jobs + 1, -1);
    free(items);
    take_signals(shift);
    for (Job *job = shift->jobs; job < shift->jobs + jobs; job++) {
        child_read(&job->launcher);
        if (job->trial && job->launcher.pipe < 0)
            bury(shift, job);
    }
}

Status crew_run(const Crew *crew, Trial *trials, size_t count)
{
    Shift shift = {crew, memory_new((size_t)crew->shares.jobs, sizeof(Job)),
                   .visible = getenv(VISIBLE_DEVICES) ? string_copy(getenv(VISIBLE_DEVICES)) : NULL};
    for (int i = 0; i < crew->shares.jobs; i++)
        shift.jobs[i].launcher = CHILD_NONE;
    take_signals(&shift);
    for (Trial *next = trials; shift.busy > 0 || (next < trials + count && !shift.signal);) {
        if (next == trials + count || shift.signal || shift.busy == crew->shares.jobs) {
            await_news(&shift);
            continue;
        }
        if (!next->is_out && !trial_has_arrived(next))
            start(&shift, next);
        next++;
    }
    if (shift.visible)
        setenv(VISIBLE_DEVICES, shift.visible, true);
    else
        unsetenv(VISIBLE_DEVICES);
    free(shift.visible);
    free(shift.jobs);
    if (shift.signal)
        return FAIL(STATUS_INTERRUPTED, "ended by SIG%s; the same command continues the sweep",
                    sigabbrev_np(shift.signal));
    return STATUS_OK;
}
