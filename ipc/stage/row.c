/* A stage's row on the board, and its watch on the supervisor. */
#include "ipc/stage/row.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "ipc/stage/beat.h"
#include "ipc/stage/parts.h"

enum { DEFAULT_GRACE_SECONDS = 10 }; /* until the brief has come */

static struct {
    pid_t supervisor;
    int row;
    Board board;
    _Atomic unsigned grace_seconds;
    const char *_Atomic log; /* NULL until the brief has come */
    atomic_bool orphaned;
} stage = {.grace_seconds = DEFAULT_GRACE_SECONDS};

/* ---- The supervisor's death ---- */

/* Output goes through the supervisor, so an orphan must write to its log by itself. Safe in a handler. */
static void take_over_log(void)
{
    int saved_errno = errno;
    int log = stage.log ? open(stage.log, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (log >= 0) {
        dup2(log, STDOUT_FILENO);
        dup2(log, STDERR_FILENO);
        close(log);
    }
    errno = saved_errno;
}

/* The parent-death signal is SIGCONT, so that even a stopped stage wakes up to find that it is an orphan. */
static void on_continue(int signal_number)
{
    (void)signal_number;
    if (getppid() != stage.supervisor && !atomic_exchange(&stage.orphaned, true)) {
        alarm(stage.grace_seconds);
        take_over_log();
    }
}

void stage_watch_supervisor(void)
{
    stage.supervisor = getppid();
    /* A trainer's threads do not always have a stack that a handler could use. */
    sigaction(SIGCONT, &(struct sigaction){.sa_handler = on_continue, .sa_flags = SA_RESTART | SA_ONSTACK},
              NULL);
    prctl(PR_SET_PDEATHSIG, SIGCONT);
}

bool stage_orphaned(void)
{
    return stage.orphaned;
}

/* ---- The board ---- */

Status stage_take_row(const Brief *brief, int row)
{
    stage.row = row;
    /* The writers wait for the ranks, and need time of their own after one that is stuck. */
    double share = stage.row >= ROW_TRAINER ? 0.5 : 1;
    stage.grace_seconds = (unsigned)(share * brief->settings.run.grace_seconds) + 1;
    stage.log = brief->log;
    TRY(board_open(brief->descriptors.board, &stage.board));
    TRY(board_claim(&stage.board, stage.row));
    stage_set_phase(PHASE_STARTING);
    return STATUS_OK;
}

int stage_row(void)
{
    return stage.row;
}

Board *stage_board(void)
{
    return &stage.board;
}

bool stage_gone(int row)
{
    return stage.orphaned && !board_alive(&stage.board, row);
}

/* Beats, and says whether this process has a row at all. */
static bool beat(void)
{
    if (stage.board.rows)
        board_beat(&stage.board, stage.row);
    return stage.board.rows != NULL;
}

void stage_beat(void)
{
    beat();
}

void stage_set_step(int64_t step)
{
    if (beat())
        board_set_step(&stage.board, stage.row, step);
}

void stage_set_phase(Phase phase)
{
    if (beat())
        board_set_phase(&stage.board, stage.row, phase);
}

void stage_set_wait(Wait wait)
{
    if (beat())
        board_set_wait(&stage.board, stage.row, wait);
}

uint32_t stage_bell(void)
{
    return stage.board.rows ? bell_read(board_bell(&stage.board, stage.row)) : 0;
}

void stage_sleep(uint32_t bell, Wait wait)
{
    stage_set_wait(wait);
    if (stage.board.rows)
        bell_wait(board_bell(&stage.board, stage.row), bell, STAGE_NAP_SECONDS);
    else
        clock_sleep(STAGE_NAP_SECONDS);
    stage_set_wait(WAIT_NONE);
}
