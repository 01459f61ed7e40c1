/* The supervisor's set-up, its one poll loop, and its end. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "launch/runtime.h"
#include "launch/supervisor/nodes.h"

/* The short tick is for waits on shared memory, which wakes no poll. */
enum { TICK_MILLISECONDS = 100, SHORT_TICK_MILLISECONDS = 2 };

/* A longer gap means that the supervisor itself was not running, and probably nor were the stages. */
static const double LONGEST_TICK_SECONDS = 0.25;

static sigset_t handled_signals(void)
{
    static const int NUMBERS[] = {SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(NUMBERS); i++)
        sigaddset(&set, NUMBERS[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaddset(&set, SIGHUP);
    return set;
}

static Status catch_signals(Supervisor *self)
{
    sigset_t set = handled_signals();
    sigprocmask(SIG_BLOCK, &set, NULL);
    self->signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    return self->signals >= 0 ? STATUS_OK : FAIL_ERRNO(errno, "cannot receive signals");
}

/* For a command that goes on to print a result: it may wait for its reader, and a signal must end that. */
static void release_signals(void)
{
    sigset_t set = handled_signals();
    sigdelset(&set, SIGUSR1);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

static void receive_signals(Supervisor *self)
{
    struct signalfd_siginfo signal;
    while (read(self->signals, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGUSR1)
            requests_save_for_signal(self);
        else if (signal.ssi_signo != SIGCHLD)
            states_stop_for_signal(self, (int)signal.ssi_signo);
    }
}

/* What the caller left ignored or closed must not reach the stages that way. */
static void settle_inheritance(void)
{
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    int spare = STDIN_FILENO;
    while (spare >= 0 && spare <= STDERR_FILENO)
        spare = open("/dev/null", O_RDWR);
    if (spare >= 0)
        close(spare);
}

static Status open_control(Supervisor *self)
{
    TRY(runtime_create(self->brief->runtime_dir, &self->runtime));
    /* ZeroMQ's threads start with the first socket, and block signals only once they get to run. Until then
     * one that is meant for the loop would reach them, and end the process. */
    sigset_t handled = handled_signals();
    sigset_t before;
    sigprocmask(SIG_BLOCK, &handled, &before);
    self->context = zmq_ctx_new();
    self->control = control_socket(self->context, ZMQ_ROUTER);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return self->control ? messages_listen(self) : STATUS_FAILED;
}

/* Until its last line a signal simply ends the process, which has started nothing that could be left over.
 * SIGUSR1 asks for no end, and is kept for the loop. */
static Status set_up(Supervisor *self)
{
    sigset_t kept;
    sigemptyset(&kept);
    sigaddset(&kept, SIGUSR1);
    sigprocmask(SIG_BLOCK, &kept, NULL);
    settle_inheritance();
    TRY(resources_choose(self));
    stages_create(self);
    TRY(limits_prepare(self));
    TRY(open_control(self));
    if (supervisor_writes(self)) {
        TRY(folder_survey(self));
        runtime_label(self->runtime, self->job->file, self->settings->run.dir);
    }
    TRY(segments_create(self));
    TRY(nodes_open(self));
    return catch_signals(self);
}

static void wait_for_news(Supervisor *self)
{
    zmq_pollitem_t items[2 + NODES_POLL_ITEMS + BOARD_ROWS] = {
        {.socket = self->control, .events = ZMQ_POLLIN},
        {.fd = self->signals, .events = ZMQ_POLLIN},
    };
    int count = 2 + nodes_poll_items(self, items + 2);
    for (int row = 0; row < self->stage_count; row++)
        if (self->stages[row].child.pipe >= 0)
            items[count++] = (zmq_pollitem_t){.fd = self->stages[row].child.pipe, .events = ZMQ_POLLIN};
    bool impatient = self->state == RUN_DRAINING || self->state == RUN_SWITCHING || self->request_count > 0;
    zmq_poll(items, count, impatient ? SHORT_TICK_MILLISECONDS : TICK_MILLISECONDS);
}

static void gather_facts(Supervisor *self)
{
    receive_signals(self);
    messages_receive(self);
    stages_reap(self);
    for (int row = 0; row < self->stage_count; row++)
        child_read(&self->stages[row].child);
    nodes_tend(self);
    segments_tend(self);
    upkeep_tend(self);
    watch_board(self);
}

/* The table goes first, so that a new rank 0 hears of a pending halt before it is told to start. */
static void act(Supervisor *self)
{
    RunState before;
    bool buried;
    do {
        states_advance(self);
        requests_tend(self);
        buried = stages_tend(self);
        before = self->state;
        states_advance(self);
    } while (buried || self->state != before);
    report_tick(self);
}

static void run_loop(Supervisor *self)
{
    states_begin(self);
    double last = clock_now();
    for (act(self); self->state != RUN_ENDED; act(self)) {
        wait_for_news(self);
        double now = clock_now();
        self->now += fmin(now - last, LONGEST_TICK_SECONDS);
        last = now;
        gather_facts(self);
    }
}

static void conclude(Supervisor *self)
{
    if (self->status == STATUS_OK && self->stop_signal && !self->complete) {
        const char *name = sigabbrev_np(self->stop_signal);
        if (self->brief->mode == MODE_TRAIN && self->durable_step > 0)
            error_set("ended by SIG%s with a checkpoint of step %" PRId64
                      "; the same command continues the run",
                      name, self->durable_step);
        else
            error_set("ended by SIG%s", name);
        states_fail(self, STATUS_INTERRUPTED);
    }
    if (self->failure)
        console_log("%s", self->failure);
    folder_save_status(self);
    report_ending(self);
}

/* Whoever has asked for a stop may launch again as soon as the answer comes, so the port and the lock go
 * first. */
static void tear_down(Supervisor *self)
{
    stages_destroy(self);
    nodes_close(self);
    folder_close(self);
    requests_conclude(self);
    control_close(self->context, self->control);
    if (self->runtime >= 0)
        runtime_remove(self->brief->runtime_dir, self->runtime);
    if (self->signals >= 0)
        close(self->signals);
    segments_destroy(self);
    deaths_forget(self);
    json_t *values[] = {self->description, self->folder.resumed, self->notices, self->posts, self->fetches};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        json_decref(values[i]);
    console_close();
}

Status job_run(Job *job)
{
    Supervisor *self = memory_new(1, sizeof *self);
    self->job = job;
    self->brief = &job->brief;
    self->settings = &job->brief.settings;
    self->interrupted_at = INFINITY;
    self->pace.progress = (Progress){.loss = NAN, .samples_per_s = NAN};
    self->folder.lock = RUN_LOCK_NONE;
    self->folder.held = HELD_NONE;
    memcpy(self->folder.name, self->settings->run.dir, sizeof self->folder.name);
    self->notices = json_object();
    self->posts = json_object();
    self->fetches = json_object();
    self->signals = self->runtime = -1;

    Status status = set_up(self);
    if (status == STATUS_OK)
        run_loop(self);
    else
        states_fail(self, status);
    conclude(self);
    tear_down(self);
    if (job->brief.mode != MODE_TRAIN && self->status == STATUS_OK)
        release_signals();

    status = self->status;
    if (self->failure) {
        error_set("%s", self->failure);
        ulimit_explain_processes();
    }
    free(self->failure);
    free(self);
    return status;
}
