/* The rounds, and who is left after each. */
#include "launch/sweep/halving.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "launch/console.h"
#include "launch/study/best.h"

typedef struct {
    Trial *trial;
    double merit; /* higher is better; minus infinity without a score */
} Entrant;

static int better_first(const void *left, const void *right)
{
    const Entrant *a = left;
    const Entrant *b = right;
    if (a->merit != b->merit)
        return a->merit > b->merit ? -1 : 1;
    return (a->trial > b->trial) - (a->trial < b->trial);
}

/* That of the first trial that has one decides for all. */
static Best yardstick(const Trial *trials, size_t count)
{
    Best best = {0};
    for (size_t i = 0; i < count && !best.step; i++)
        best = best_read(trials[i].folder);
    return best;
}

static void halve(Entrant *entrants, size_t count, const Best *best, bool is_quiet)
{
    for (Entrant *entrant = entrants; entrant < entrants + count; entrant++) {
        double score = entrant->trial->is_out ? NAN : trial_score(entrant->trial, best->tag, best->least);
        entrant->merit = isnan(score) ? -INFINITY : best->least ? -score : score;
    }
    qsort(entrants, count, sizeof *entrants, better_first);
    for (Entrant *entrant = entrants + (count + 1) / 2; entrant < entrants + count; entrant++) {
        if (!is_quiet && isfinite(entrant->merit) && entrant->trial->stop_at != TRIAL_END)
            console_line("Halved    %s, with %s %s", entrant->trial->name, best->tag,
                         text_score(best->least ? -entrant->merit : entrant->merit).text);
        entrant->trial->is_out = true;
    }
}

/* How many steps a run has is known only once it has seen its data. */
static Status take_first_steps(const Crew *crew, Trial *trials, size_t count)
{
    Crew quiet = *crew;
    quiet.is_quiet = true;
    for (size_t i = 0; i < count; i++)
        trials[i].stop_at = 1;
    return crew_run(&quiet, trials, count);
}

Status halving_run(const Crew *crew, Trial *trials, size_t count, int rounds)
{
    TRY(take_first_steps(crew, trials, count));
    Entrant *entrants = memory_new(count, sizeof *entrants);
    for (size_t i = 0; i < count; i++)
        entrants[i].trial = &trials[i];
    Status status = STATUS_OK;
    for (size_t left = count; rounds > 0 && left > 1 && status == STATUS_OK;
         rounds--, left = (left + 1) / 2) {
        bool pauses = false;
        for (Entrant *entrant = entrants; entrant < entrants + left; entrant++) {
            entrant->trial->stop_at = trial_rung(entrant->trial, ldexp(1, -rounds));
            entrant->trial->at_validation = true;
            pauses |= entrant->trial->stop_at != TRIAL_END;
        }
        status = crew_run(crew, trials, count);
        Best best = yardstick(trials, count);
        if (status == STATUS_OK && best.step && !pauses)
            console_notice_once("the runs are not validated before their ends, so none can be halved; lower "
                                "validate.every_epochs or every_steps");
        else if (status == STATUS_OK && best.step)
            halve(entrants, left, &best, crew->is_quiet);
        if (!best.step || !pauses)
            break;
    }
    free(entrants);
    return status;
}
