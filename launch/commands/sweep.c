/* `launch sweep`: a run for each combination of settings, and a table of how they did. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/run_folder.h"
#include "launch/commands/commands.h"
#include "launch/console.h"
#include "launch/run.h"
#include "launch/study/comparison.h"
#include "launch/supervisor/resources.h"
#include "launch/supervisor/signals.h"
#include "launch/sweep/halving.h"

typedef struct {
    const Arguments *arguments;
    Launch *base; /* the run as it is without --try, which is never launched */
    Space space;
    Crew crew;
    Trial *trials;
    size_t count;
    int lock;
    Comparison comparison;
} Sweep;

static Status add_axis(Sweep *sweep, const char *word)
{
    const Arguments *arguments = sweep->arguments;
    TRY(space_add_axis(&sweep->space, word, sweep->base->brief.settings.run.task));
    const char *key = sweep->space.axes[sweep->space.axis_count - 1].row->key;
    if (settings_overridden(arguments->overrides, arguments->override_count, key))
        return FAIL(STATUS_BAD_INPUT, "%s is given to both --set and --try; keep one of them", key);
    return STATUS_OK;
}

/* Further keys may follow a --try without another. */
static Status make_points(Sweep *sweep)
{
    const Arguments *arguments = sweep->arguments;
    for (int i = 0; i < arguments->try_count; i++)
        TRY(add_axis(sweep, arguments->tries[i]));
    for (int i = 1; i < arguments->operand_count; i++) {
        const char *word = arguments->operands[i];
        if (!strchr(word, '='))
            return FAIL(STATUS_BAD_INPUT,
                        "\"%s\" belongs to no option; write --try KEY=A,B without spaces, and --halve=ROUNDS",
                        word);
        TRY(add_axis(sweep, word));
    }
    int64_t draws = 0;
    TRY(arguments_integer(arguments, OPTION_DRAWS, 1, &draws));
    if (draws == 0)
        return space_make_grid(&sweep->space);
    return space_draw(&sweep->space, draws, (uint64_t)sweep->base->brief.settings.run.seed);
}

/* A mistake in a value that is tried is told as one of --try. */
static Status reword(const Sweep *sweep, Status status)
{
    const char *rest = text_after(error_message(), "--set ");
    char *key = string_format("%.*s", rest ? (int)strcspn(rest, ":") : 0, rest ? rest : "");
    if (status != STATUS_OK && space_has_key(&sweep->space, key))
        error_set("--try %s", rest);
    free(key);
    return status;
}

/* Every trial's settings are checked before any is launched. */
static Status prepare(Sweep *sweep)
{
    const Arguments *arguments = sweep->arguments;
    Launch *base = sweep->base;
    TRY(run_settings(arguments, base->file, &base->source, &base->brief.settings));
    TRY(make_points(sweep));
    int64_t jobs = 0;
    int64_t gpus = 0;
    TRY(arguments_integer(arguments, OPTION_JOBS, 1, &jobs));
    TRY(resources_count_devices(&(Resources){0}, base, &gpus));
    sweep->crew.shares =
        shares_divide(&base->brief.settings, machine_describe(), (int)gpus, jobs, sweep->space.count);
    sweep->trials = memory_new(sweep->space.count, sizeof(Trial));
    while (sweep->count < sweep->space.count) {
        size_t i = sweep->count++;
        TRY(reword(sweep, trial_prepare(&sweep->trials[i], arguments, &sweep->space.points[i],
                                        &sweep->crew.shares)));
    }
    return STATUS_OK;
}

/* A file system without locks is no reason not to train. */
static Status claim_folder(Sweep *sweep, const char *folder)
{
    if (file_exists(folder) || run_is_folder(folder))
        return FAIL(STATUS_BAD_INPUT, "%s is a %s; give --out a folder for the sweep's runs", folder,
                    file_exists(folder) ? "file" : "run folder");
    TRY(folder_make(folder));
    sweep->lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (flock(sweep->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return FAIL(STATUS_BAD_INPUT, "a sweep is already running in %s; watch it with `launch compare %s`",
                    folder, folder);
    return STATUS_OK;
}

static Status train(Sweep *sweep, int rounds)
{
    signals_prepare();
    TRY(signals_catch(&sweep->crew.signals));
    if (!sweep->crew.is_quiet)
        console_line("Sweep     %zu run%s, %d at a time", sweep->count, sweep->count == 1 ? "" : "s",
                     sweep->crew.shares.jobs);
    TRY(rounds > 0 ? halving_run(&sweep->crew, sweep->trials, sweep->count, rounds) : STATUS_OK);
    for (size_t i = 0; i < sweep->count; i++)
        sweep->trials[i].stop_at = TRIAL_END;
    return crew_run(&sweep->crew, sweep->trials, sweep->count);
}

/* A trial that diverged has given its answer. Any other that has ended early is owed. */
static Status conclude(Sweep *sweep)
{
    size_t harmed = 0;
    Status worst = STATUS_BAD_INPUT;
    for (const Trial *trial = sweep->trials; trial < sweep->trials + sweep->count; trial++) {
        harmed += trial->harm != STATUS_OK;
        worst = trial->harm == STATUS_FAILED ? STATUS_FAILED : worst;
        if (folder_holds(trial->folder, RUN_SETTINGS))
            TRY(comparison_add(&sweep->comparison, trial->name, trial->folder));
    }
    comparison_settle(&sweep->comparison);
    if (sweep->comparison.count > 0 && !sweep->crew.is_quiet)
        putchar('\n');
    if (sweep->comparison.count > 0)
        comparison_print(&sweep->comparison, sweep->crew.is_quiet);
    if (harmed > 0)
        return FAIL(worst, "%zu of the %zu runs ended early; the same command tries them again", harmed,
                    sweep->count);
    for (size_t i = 0; i < sweep->comparison.count; i++)
        if (!summary_is(&sweep->comparison.runs[i], "diverged"))
            return STATUS_OK;
    return FAIL(STATUS_FAILED, "every run has diverged; `launch status` on one of them says more");
}

static Status run_sweep(Sweep *sweep)
{
    const Arguments *arguments = sweep->arguments;
    if (arguments->try_count == 0 || !arguments->options[OPTION_OUT])
        return FAIL(STATUS_BAD_INPUT, "usage: launch sweep RUN --try KEY=A,B --out DIR; --help says more");
    int64_t rounds = 0;
    TRY(arguments_integer(arguments, OPTION_HALVE, 1, &rounds));
    if (rounds > HALVING_MOST_ROUNDS)
        return FAIL(STATUS_BAD_INPUT, "--halve may be at most %d", HALVING_MOST_ROUNDS);
    TRY(prepare(sweep));
    TRY(claim_folder(sweep, arguments->options[OPTION_OUT]));
    Status status = train(sweep, (int)rounds);
    console_close();
    TRY(status);
    signals_release();
    return conclude(sweep);
}

static Status sweep_from(const Arguments *arguments, Launch *base)
{
    Sweep sweep = {
        .arguments = arguments,
        .base = base,
        .crew = {.run = arguments->operands[0], .signals = -1, .is_quiet = arguments->options[OPTION_JSON]},
        .lock = -1,
    };
    Status status = run_sweep(&sweep);
    for (size_t i = 0; i < sweep.count; i++)
        trial_free(&sweep.trials[i]);
    free(sweep.trials);
    space_free(&sweep.space);
    comparison_free(&sweep.comparison);
    if (sweep.crew.signals >= 0)
        close(sweep.crew.signals);
    if (sweep.lock >= 0)
        close(sweep.lock);
    return status;
}

Status command_sweep(const Arguments *arguments)
{
    return launch_perform(MODE_TRAIN, sweep_from, arguments);
}
