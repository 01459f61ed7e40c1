/* A stage process's start-up, reporting and end. */
#include "ipc/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <zmq.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#define NAP_SECONDS 0.04

enum { DEFAULT_GRACE_SECONDS = 10 }; /* until the brief has come */

static struct {
    pid_t supervisor;
    int row;
    Board board;
    Brief brief;
    _Atomic unsigned grace_seconds;
    const char *_Atomic log; /* NULL until the brief has come */
    atomic_bool orphaned;
    atomic_bool told_to_finish;
    atomic_bool failure_is_final;

    pthread_mutex_t lock; /* over the socket and the backlog */
    void *context;
    void *socket;
    json_t *backlog; /* messages that came while another was awaited */
} stage = {.grace_seconds = DEFAULT_GRACE_SECONDS, .lock = PTHREAD_MUTEX_INITIALIZER};

/* ---- Signals ---- */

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

static void arrange_signals(void)
{
    /* SIGPIPE and SIGXFSZ become ordinary errors of the write that raised them. */
    static const int ignored[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        sigaction(ignored[i], &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);

    stage.supervisor = getppid();
    /* A trainer's threads do not always have a stack that a handler could use. */
    sigaction(SIGCONT, &(struct sigaction){.sa_handler = on_continue, .sa_flags = SA_RESTART | SA_ONSTACK},
              NULL);
    prctl(PR_SET_PDEATHSIG, SIGCONT);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

bool stage_orphaned(void)
{
    return stage.orphaned;
}

/* ---- The board ---- */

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
        bell_wait(board_bell(&stage.board, stage.row), bell, NAP_SECONDS);
    else
        clock_sleep(NAP_SECONDS);
    stage_set_wait(WAIT_NONE);
}

/* ---- Messages ---- */

void stage_send(json_t *message)
{
    pthread_mutex_lock(&stage.lock);
    if (stage.socket)
        control_send(stage.socket, NULL, message);
    else
        json_decref(message);
    pthread_mutex_unlock(&stage.lock);
}

/* Takes the oldest message, or the oldest of `type` that has `key`, waiting up to `seconds` for one more. */
static json_t *take_message(const char *type, const char *key, double seconds)
{
    pthread_mutex_lock(&stage.lock);
    json_t *message = NULL;
    while (stage.socket && (message = control_receive(stage.socket, NULL, seconds))) {
        if (control_is(message, "finish"))
            stage.told_to_finish = true;
        json_array_append_new(stage.backlog, message);
        seconds = 0;
    }
    json_t *taken = NULL;
    for (size_t i = 0; !taken && i < json_array_size(stage.backlog); i++) {
        message = json_array_get(stage.backlog, i);
        if (!type || (control_is(message, type) && strcmp(control_text(message, "key"), key) == 0)) {
            taken = json_incref(message);
            json_array_remove(stage.backlog, i);
        }
    }
    pthread_mutex_unlock(&stage.lock);
    return taken;
}

json_t *stage_receive(void)
{
    return take_message(NULL, NULL, 0);
}

Status stage_request(json_t *request, const char *reply, json_t **answer)
{
    char *key = string_copy(control_text(request, "key"));
    stage_send(request);
    do {
        stage_set_wait(WAIT_SUPERVISOR);
        *answer = take_message(reply, key, NAP_SECONDS);
    } while (!*answer && stage.socket && !stage.orphaned && !stage.told_to_finish);
    stage_set_wait(WAIT_NONE);
    free(key);
    return *answer ? STATUS_OK : FAIL(STATUS_INTERRUPTED, "the run ended before \"%s\" came", reply);
}

bool stage_should_finish(void)
{
    for (json_t *message = stage_receive(); message; message = stage_receive())
        json_decref(message);
    if (stage.told_to_finish || !stage.orphaned)
        return stage.told_to_finish;
    for (int rank = 0; rank < stage.brief.local_ranks; rank++) {
        if (board_alive(&stage.board, ROW_TRAINER + rank))
            return false;
    }
    return true;
}

/* ---- The log ---- */

VPRINTF_LIKE(1) static void log_line(const char *format, va_list arguments, bool notice)
{
    char *text = text_printable_format(format, arguments);
    char when[32];
    struct tm calendar;
    time_t now = time(NULL);
    strftime(when, sizeof when, "%Y-%m-%d %H:%M:%S", localtime_r(&now, &calendar));
    fprintf(stderr, "%s %s\n", when, text);
    if (notice)
        stage_send(control_message("notice", "{so}", "text", control_string(text)));
    free(text);
}

void stage_log(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line(format, arguments, false);
    va_end(arguments);
}

void stage_notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line(format, arguments, true);
    va_end(arguments);
}

/* ---- Start-up and exit ---- */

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

Status stage_final(Status status)
{
    stage.failure_is_final = true;
    return status;
}

static Status receive_brief(const char *endpoint, const char *name, json_int_t generation, Brief *brief)
{
    stage.backlog = json_array();
    stage.context = zmq_ctx_new();
    stage.socket = control_socket(stage.context, ZMQ_DEALER);
    if (!stage.socket)
        return STATUS_FAILED;
    /* However long the supervisor is suspended, no message may be dropped. */
    zmq_setsockopt(stage.socket, ZMQ_SNDHWM, &(int){0}, sizeof(int));
    if (zmq_connect(stage.socket, endpoint) != 0)
        return FAIL_ERRNO(errno, "cannot connect to %s", endpoint);

    json_t *message = NULL;
    json_t *hello = control_message("hello", "{ss sI}", "name", name, "generation", generation);
    TRY(stage_request(hello, "brief", &message));
    Status status = brief_from_message(message, brief);
    json_decref(message);
    return status;
}

static Status take_row(const Brief *brief)
{
    /* The writers wait for the ranks, and need time of their own after one that is stuck. */
    double share = stage.row >= ROW_TRAINER ? 0.5 : 1;
    stage.grace_seconds = (unsigned)(share * brief->settings.run.grace_seconds) + 1;
    stage.log = brief->log;
    TRY(board_open(brief->descriptors.board, &stage.board));
    TRY(board_claim(&stage.board, stage.row));
    stage_set_phase(PHASE_STARTING);
    return STATUS_OK;
}

static void report_failure(Status status)
{
    stage_log("error: %s", error_message());
    stage_send(control_message("failed", "{si so sb}", "status", (int)status, "text",
                               control_string(error_message()), "final",
                               stage.failure_is_final || status == STATUS_BAD_INPUT));
}

/* Messages come in order, so the answer shows that all have arrived, and the exit cannot overtake them. */
static void take_leave(void)
{
    json_t *answer = NULL;
    stage_send(control_message("leave", "{}"));
    while (!stage.orphaned && !(answer = take_message("left", "", NAP_SECONDS)))
        stage_set_wait(WAIT_SUPERVISOR);
    json_decref(answer);
}

static void disconnect(void)
{
    if (stage.socket && stage.orphaned)
        zmq_setsockopt(stage.socket, ZMQ_LINGER, &(int){0}, sizeof(int));
    control_close(stage.context, stage.socket);
    stage.socket = NULL;
    json_decref(stage.backlog);
    stage.backlog = NULL;
}

int stage_main(int argc, char **argv, Status (*work)(const Brief *brief))
{
    enum { ENDPOINT = 1, NAME, ROW, GENERATION, ARGUMENTS };
    stage.row = argc == ARGUMENTS ? (int)strtol(argv[ROW], NULL, 10) : -1;
    if (stage.row < 0 || stage.row >= BOARD_ROWS) {
        fprintf(stderr, "%s is a stage of Millrace, started by `launch`; see `launch --help`\n", argv[0]);
        return EXIT_BAD_INPUT;
    }
    arrange_signals();

    Brief *brief = &stage.brief;
    Status status = receive_brief(argv[ENDPOINT], argv[NAME], strtoll(argv[GENERATION], NULL, 10), brief);
    bool briefed = status == STATUS_OK;
    if (briefed)
        status = take_row(brief);
    if (status == STATUS_OK)
        status = work(brief);

    stage_set_phase(PHASE_ENDING);
    if (status == STATUS_INTERRUPTED)
        status = STATUS_OK;
    if (status != STATUS_OK)
        report_failure(status);
    if (briefed)
        take_leave();
    disconnect();
    brief_free(brief);
    return error_exit_code(status);
}
