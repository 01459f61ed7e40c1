/* The supervisor's set-up, its one poll loop, and its end. */
#include "launch/supervisor/supervisor.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "launch/console.h"
#include "launch/supervisor/messages.h"
#include "launch/supervisor/network.h"
#include "launch/supervisor/signals.h"
#include "launch/supervisor/states.h"
#include "launch/supervisor/weights.h"

/* The short tick is for waits on shared memory, which wakes no poll. */
enum { TICK_MILLISECONDS = 100, SHORT_TICK_MILLISECONDS = 2 };

/* A longer gap means that the supervisor itself was not running, and probably nor were the stages. */
static const double LONGEST_TICK_SECONDS = 0.25;

static void answer_sender(void *context, Sender sender, json_t *message)
{
    Supervisor *self = context;
    if (sender.node == self->launch->cluster.node)
        stages_tell(&self->stages, &self->stages.rows[sender.row], message);
    else
        nodes_relay(&self->nodes, sender, message);
}

/* Who uses whom. A pointer that a part only reads through is const in its header. */
static void connect_parts(Supervisor *self, Launch *launch)
{
    Settings *settings = &launch->brief.settings;
    /* clang-format off */
    *self = (Supervisor){
        .launch = launch, .settings = settings, .signals = -1, .listener = LISTENER_NONE,
        .segments = {.launch = launch, .settings = settings, .machine = &self->resources.machine},
        .stages = {.listener = &self->listener, .board = &self->segments.board},
        .resume = {.launch = launch, .settings = settings, .run = &self->run},
        .mirroring = {.launch = launch, .settings = settings, .run = &self->run},
        .folder = {.launch = launch, .settings = settings, .stages = &self->stages, .resume = &self->resume,
                   .mirroring = &self->mirroring},
        .store = {.folder = &self->folder, .choices = launch->brief.choices, .answer = answer_sender,
                  .context = self},
        .deaths = {.brief = &launch->brief, .run = &self->run, .segments = &self->segments,
                   .stages = &self->stages},
        .watch = {.brief = &launch->brief, .run = &self->run, .segments = &self->segments,
                  .stages = &self->stages, .deaths = &self->deaths},
        .edits = {.launch = launch, .settings = settings, .run = &self->run, .segments = &self->segments,
                  .stages = &self->stages, .folder = &self->folder},
        .requests = {.launch = launch, .settings = settings, .run = &self->run, .listener = &self->listener,
                     .segments = &self->segments, .stages = &self->stages, .edits = &self->edits},
        .nodes = {
            .leader = {.launch = launch, .settings = settings, .run = &self->run, .segments = &self->segments,
                       .store = &self->store, .deaths = &self->deaths, .requests = &self->requests},
            .follower = {.launch = launch, .settings = settings, .run = &self->run,
                         .segments = &self->segments, .stages = &self->stages, .deaths = &self->deaths,
                         .watch = &self->watch},
        },
        .report = {.launch = launch, .settings = settings, .run = &self->run, .resources = &self->resources,
                   .segments = &self->segments, .stages = &self->stages, .resume = &self->resume,
                   .folder = &self->folder, .nodes = &self->nodes},
        .upkeep = {.launch = launch, .run = &self->run, .listener = &self->listener, .stages = &self->stages,
                   .folder = &self->folder, .requests = &self->requests, .report = &self->report},
        .reconciler = {.launch = launch, .run = &self->run, .resources = &self->resources,
                       .segments = &self->segments, .stages = &self->stages, .folder = &self->folder,
                       .deaths = &self->deaths},
    };
    /* clang-format on */
}

/* Until its last line a signal simply ends the process, which has started nothing that could be left over. */
static Status set_up(Supervisor *self)
{
    Brief *brief = &self->launch->brief;
    signals_prepare();
    TRY(launch_guard_data(self->launch));
    TRY(resources_choose(&self->resources, self->launch));
    stages_create(&self->stages, brief);
    TRY(limits_prepare(brief, resources_threads(&self->resources, brief, ROW_LOADER)));
    TRY(listener_open(&self->listener, brief->runtime_dir));
    if (launch_writes(self->launch))
        TRY(folder_survey(&self->folder));
    TRY(network_provide(self->launch));
    TRY(weights_provide(self->launch));
    upkeep_label(&self->upkeep);
    oom_init(&self->deaths.oom);
    TRY(segments_create(&self->segments));
    TRY(nodes_open(&self->nodes, &self->launch->cluster, self->listener.context));
    return signals_catch(&self->signals);
}

static void wait_for_news(Supervisor *self)
{
    zmq_pollitem_t items[2 + NODES_POLL_ITEMS + BOARD_ROWS] = {
        {.socket = self->listener.socket, .events = ZMQ_POLLIN},
        {.fd = self->signals, .events = ZMQ_POLLIN},
    };
    int count = 2 + nodes_poll_items(&self->nodes, items + 2);
    for (int row = 0; row < self->stages.count; row++)
        if (self->stages.rows[row].child.pipe >= 0)
            items[count++] = (zmq_pollitem_t){.fd = self->stages.rows[row].child.pipe, .events = ZMQ_POLLIN};
    bool impatient =
        self->run.state == RUN_DRAINING || self->run.state == RUN_SWITCHING || self->requests.count > 0;
    zmq_poll(items, count, impatient ? SHORT_TICK_MILLISECONDS : TICK_MILLISECONDS);
}

static void receive_signals(Supervisor *self)
{
    for (int number; (number = signals_next(self->signals));) {
        if (number == SIGUSR1 && launch_follows(self->launch))
            nodes_tell_leader(&self->nodes, control_message("save", "{}"));
        else if (number == SIGUSR1)
            requests_save(&self->requests);
        else if (number != SIGCHLD)
            lifecycle_stop_for_signal(&self->run, self->launch, number, nodes_led(&self->nodes));
    }
}

static void gather_facts(Supervisor *self)
{
    receive_signals(self);
    messages_receive(self);
    stages_reap(&self->stages, self->launch->brief.mode);
    nodes_tend(&self->nodes);
    oom_tend(&self->deaths.oom, self->run.now);
    upkeep_tend(&self->upkeep);
    watch_board(&self->watch, nodes_deadlocked(&self->nodes));
}

/* The table goes first, so that a new rank 0 hears of a pending halt before it is told to start. */
static void act(Supervisor *self)
{
    RunState before;
    bool buried;
    do {
        states_advance(self);
        requests_tend(&self->requests);
        buried = reconciler_tend(&self->reconciler);
        before = self->run.state;
        states_advance(self);
    } while (buried || self->run.state != before);
    report_tick(&self->report);
}

static void run_loop(Supervisor *self)
{
    states_begin(self);
    double last = clock_now();
    for (act(self); self->run.state != RUN_ENDED; act(self)) {
        wait_for_news(self);
        double now = clock_now();
        self->run.now += fmin(now - last, LONGEST_TICK_SECONDS);
        last = now;
        gather_facts(self);
    }
}

static void conclude(Supervisor *self)
{
    if (self->run.status == STATUS_OK && self->run.stop_signal && !self->run.complete) {
        const char *name = sigabbrev_np(self->run.stop_signal);
        if (self->launch->brief.mode == MODE_TRAIN && self->run.durable_step > 0)
            error_set("ended by SIG%s with a checkpoint of step %" PRId64
                      "; the same command continues the run",
                      name, self->run.durable_step);
        else
            error_set("ended by SIG%s", name);
        lifecycle_fail(&self->run, STATUS_INTERRUPTED);
    }
    if (self->run.failure)
        console_log("%s", self->run.failure);
    json_t *record = report_status(&self->report);
    folder_save_status(&self->folder, record);
    json_decref(record);
    report_ending(&self->report);
}

/* Whoever has asked for a stop may launch again as soon as the answer comes, so the port, the lease and the
 * lock go first. */
static void tear_down(Supervisor *self)
{
    stages_destroy(&self->stages);
    nodes_close(&self->nodes);
    mirroring_close(&self->mirroring);
    folder_close(&self->folder);
    requests_conclude(&self->requests);
    listener_close(&self->listener);
    if (self->signals >= 0)
        close(self->signals);
    segments_destroy(&self->segments);
    deaths_forget(&self->deaths);
    store_free(&self->store);
    resume_free(&self->resume);
    console_close();
}

Status supervisor_run(Launch *launch)
{
    Supervisor *self = memory_new(1, sizeof *self);
    connect_parts(self, launch);
    lifecycle_init(&self->run);
    folder_init(&self->folder);
    store_init(&self->store);
    report_init(&self->report);

    Status status = set_up(self);
    if (status == STATUS_OK)
        run_loop(self);
    else
        lifecycle_fail(&self->run, status);
    conclude(self);
    tear_down(self);
    if (launch->brief.mode != MODE_TRAIN && self->run.status == STATUS_OK)
        signals_release();

    status = self->run.status;
    if (self->run.failure) {
        error_set("%s", self->run.failure);
        ulimit_explain_processes();
    }
    lifecycle_free(&self->run);
    free(self);
    return status;
}
