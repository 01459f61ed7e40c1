/* A stage process's start-up and end. */
#include "ipc/stage/life.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "ipc/stage/channel.h"
#include "ipc/stage/notice.h"
#include "ipc/stage/parts.h"
#include "ipc/stage/row.h"

static struct {
    Brief brief;
    atomic_bool failure_is_final;
} stage;

static void arrange_signals(void)
{
    /* SIGPIPE and SIGXFSZ become ordinary errors of the write that raised them. */
    static const int ignored[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        sigaction(ignored[i], &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    stage_watch_supervisor();

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

Status stage_describe(json_t *description)
{
    json_t *start = NULL;
    TRY(stage_request(control_message("describe", "o", description ? description : json_object()), "start",
                      &start));
    stage.brief.cache_bytes = control_integer(start, "cache_bytes");
    json_decref(start);
    return STATUS_OK;
}

void stage_ready(int64_t step)
{
    stage_set_step(step);
    stage_set_phase(PHASE_WORKING);
    stage_send(control_message("ready", "{sI}", "step", (json_int_t)step));
}

bool stage_should_finish(void)
{
    for (json_t *message = stage_receive(); message; message = stage_receive())
        json_decref(message);
    if (stage_told_to_finish() || !stage_orphaned())
        return stage_told_to_finish();
    for (int rank = 0; rank < stage.brief.local_ranks; rank++) {
        if (board_alive(stage_board(), ROW_TRAINER + rank))
            return false;
    }
    return true;
}

Status stage_final(Status status)
{
    stage.failure_is_final = true;
    return status;
}

static Status receive_brief(const char *endpoint, const char *name, json_int_t generation, Brief *brief)
{
    TRY(stage_connect(endpoint));
    json_t *message = NULL;
    json_t *hello = control_message("hello", "{ss sI}", "name", name, "generation", generation);
    TRY(stage_request(hello, "brief", &message));
    Status status = brief_from_message(message, brief);
    json_decref(message);
    return status;
}

static void report_failure(Status status)
{
    stage_log("error: %s", error_message());
    stage_send(control_message("failed", "{si so sb}", "status", (int)status, "text",
                               control_string(error_message()), "final",
                               stage.failure_is_final || status == STATUS_BAD_INPUT));
}

int stage_main(int argc, char **argv, Status (*work)(const Brief *brief))
{
    enum { ENDPOINT = 1, NAME, ROW, GENERATION, ARGUMENTS };
    int row = argc == ARGUMENTS ? (int)strtol(argv[ROW], NULL, 10) : -1;
    if (row < 0 || row >= BOARD_ROWS) {
        fprintf(stderr, "%s is a stage of Millrace, started by `launch`; see `launch --help`\n", argv[0]);
        return EXIT_BAD_INPUT;
    }
    arrange_signals();

    Brief *brief = &stage.brief;
    Status status = receive_brief(argv[ENDPOINT], argv[NAME], strtoll(argv[GENERATION], NULL, 10), brief);
    bool briefed = status == STATUS_OK;
    if (briefed)
        status = stage_take_row(brief, row);
    if (status == STATUS_OK)
        status = work(brief);

    stage_set_phase(PHASE_ENDING);
    if (status == STATUS_INTERRUPTED)
        status = STATUS_OK;
    if (status != STATUS_OK)
        report_failure(status);
    if (briefed)
        stage_take_leave();
    stage_disconnect();
    brief_free(brief);
    return error_exit_code(status);
}
