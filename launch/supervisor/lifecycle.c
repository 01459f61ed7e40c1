/* The run's state, its failure and the signals that end it. */
#include "launch/supervisor/lifecycle.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "launch/console.h"

/* Two SIGINTs closer than this are one, sent to both the launcher and its process group. */
static const double DOUBLE_SIGNAL_SECONDS = 0.05;

void lifecycle_init(Lifecycle *run)
{
    *run = (Lifecycle){.interrupted_at = INFINITY};
}

void lifecycle_free(Lifecycle *run)
{
    json_decref(run->description);
    free(run->failure);
}

void lifecycle_enter(Lifecycle *run, RunState state)
{
    run->state = state;
    run->entered_at = run->now;
    console_log("state: %s", lifecycle_state_name(run));
}

const char *lifecycle_state_name(const Lifecycle *run)
{
    static const char *const NAMES[RUN_STATE_COUNT] = {
        [RUN_ASSEMBLING] = "assembling", [RUN_PLANNING] = "planning",   [RUN_WORKING] = "working",
        [RUN_RECOVERING] = "recovering", [RUN_HALTING] = "halting",     [RUN_SWITCHING] = "switching",
        [RUN_STOPPING] = "stopping",     [RUN_CLEARING] = "clearing",   [RUN_DRAINING] = "draining",
        [RUN_MIRRORING] = "mirroring",   [RUN_FINISHING] = "finishing", [RUN_KILLING] = "killing",
        [RUN_ENDED] = "ended",
    };
    return NAMES[run->state];
}

void lifecycle_fail(Lifecycle *run, Status status)
{
    if (!lifecycle_has_failed(run)) {
        run->status = status;
        free(run->failure);
        run->failure = string_copy(error_message());
    } else if (strcmp(run->failure, error_message()) != 0) {
        console_log("%s", error_message());
    }
    run->raised[TRIGGER_ABORT] = true;
}

void lifecycle_stop_for_signal(Lifecycle *run, const Launch *launch, int number, bool led)
{
    if (number == SIGINT && run->now - run->interrupted_at > DOUBLE_SIGNAL_SECONDS) {
        lifecycle_fail(run, FAIL(STATUS_FAILED, "ended at once, without waiting for a checkpoint"));
        run->raised[TRIGGER_QUIT] = true;
    }
    if (number == SIGINT && run->interrupted_at > run->now)
        run->interrupted_at = run->now;
    if (!run->stop_signal && launch->brief.mode == MODE_TRAIN && run->sized)
        console_notice("SIG%s: stopping with a checkpoint%s", sigabbrev_np(number),
                       number == SIGINT ? "; Ctrl-C again ends at once" : "");
    if (!run->stop_signal)
        run->stop_signal = number;
    if (!led)
        run->raised[launch_writes(launch) ? TRIGGER_STOP : TRIGGER_ABORT] = true;
}
