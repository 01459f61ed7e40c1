/* The supervisor's state, and the parts that work on it.
 *
 * Everything happens in one poll loop (loop.c). Signals, exits, messages and ticks only record facts and
 * raise events; states.c then moves the run through its table, and stages.c brings each process in line
 * with what is wanted of it. */
#ifndef LAUNCH_SUPERVISOR_SUPERVISOR_H
#define LAUNCH_SUPERVISOR_SUPERVISOR_H

#include "base/held.h"
#include "base/machine.h"
#include "base/ulimit.h"
#include "ipc/control.h"
#include "ipc/metrics.h"
#include "ipc/ring.h"
#include "ipc/snapshot.h"
#include "launch/console.h"
#include "launch/lock.h"
#include "launch/supervisor/child.h"
#include "launch/supervisor/job.h"

/* From RUN_STOPPING on, no state leads back to an earlier one. */
typedef enum {
    RUN_NONE,
    RUN_ASSEMBLING, /* the loader indexes the data, and the nodes come together */
    RUN_PLANNING,   /* the ranks describe themselves */
    RUN_WORKING,
    RUN_RECOVERING, /* the ranks are killed and reaped */
    RUN_HALTING,    /* they snapshot and exit, to be restarted */
    RUN_SWITCHING,  /* an edit waits for its checkpoint */
    RUN_STOPPING,   /* they checkpoint and exit, for good */
    RUN_CLEARING,   /* any that are left are killed and reaped */
    RUN_DRAINING,   /* the logger and the checkpointer catch up */
    RUN_FINISHING,  /* and exit */
    RUN_KILLING,
    RUN_ENDED,
    RUN_STATE_COUNT,
} RunState;

/* In order of precedence. An event stays raised until it is lowered, so a state may leave it to another. */
typedef enum {
    EVENT_QUIT,     /* a second Ctrl-C */
    EVENT_ABORT,    /* end without asking the ranks */
    EVENT_FINISHED, /* the ranks have done all that there was to do */
    EVENT_STOP,
    EVENT_LOST, /* this generation of ranks cannot go on */
    EVENT_RESTART,
    EVENT_DONE, /* what the state waits for has happened */
    EVENT_TIMEOUT,
    EVENT_COUNT,
} Event;

typedef enum {
    STAGE_DOWN,
    STAGE_SPAWNED,
    STAGE_GREETED, /* waits for its brief */
    STAGE_BRIEFED,
    STAGE_DESCRIBED, /* waits for `start` */
    STAGE_STARTED,
    STAGE_READY,
    STAGE_EXITED, /* reaped, and yet to be buried */
} StageState;

/* One process of a stage. */
typedef struct {
    StageState state;
    int64_t generation;
    ControlPeer peer;
    bool worked;      /* has been ready */
    bool done;        /* has said that its work is complete */
    bool dismissed;   /* told to finish */
    bool written_off; /* killed by us, or its death has been dealt with */
    int wait_status;
    uint64_t beats;     /* on the board, when last read */
    double cpu_seconds; /* used, when its silence was last judged */
    double heard_at;    /* its latest beat, or excuse */
    bool slow_disk_reported;
    bool silence_reported;
} Life;

/* Deaths without progress. */
typedef struct {
    int deaths;
    int64_t mark; /* how far things had come at the last one */
} Tally;

/* A row of the board, and the processes that fill it one after another. */
typedef struct {
    char name[24];
    const char *program;
    int row;
    bool wanted;       /* to be spawned whenever it is down */
    double not_before; /* the back-off after a death */
    int launches;
    Tally tally; /* the first rank's counts for all ranks */
    Child child;
    Life life;
} Stage;

/* When one rank dies the others fail too, so the weightiest cause is the one to name. */
typedef enum { BLAME_NONE, BLAME_FAILED, BLAME_DIED } BlameWeight;

typedef struct {
    BlameWeight weight;
    char *text;
    char *last_lines;
} Blame;

typedef struct {
    int64_t bytes;
    Ulimit cause;
} CacheLimit;

typedef struct {
    int64_t spare_bytes; /* what the budget leaves for the cache */
    CacheLimit cache_limit;
    int64_t oom_kills;      /* the machine's count, of those that explain no death to come */
    int64_t oom_kills_seen; /* a later reading, which takes its place once it is old */
    double oom_kills_seen_at;
    bool cache_stale; /* to be emptied before the next loader starts */
    bool rings_stale; /* to be sized anew, when the loader and the ranks are down */
    Ring rings[BOARD_MAX_RANKS][SPLIT_COUNT];
    MetricRing metrics;
    Snapshots snapshots;
} Segments;

typedef struct {
    HeldFolder held;     /* every file in it is reached by this, since it may be moved at any time */
    char name[PATH_MAX]; /* what to call it: run.dir until it is moved */
    char seen[PATH_MAX]; /* the kernel's name for it, at the last look */
    RunLock lock;
    bool holds_source; /* the run was started from the run.toml in it */
    bool writable;     /* made or taken over by this launch */
    json_t *resumed; /* {path, step, classes, index_hash} of the checkpoint that the run continues, or NULL */
    Settings trained_with; /* that checkpoint's */
    char origin[64];       /* the checksum of the checkpoint given to --from */
} Folder;

typedef enum { REQUEST_SAVE, REQUEST_STOP, REQUEST_RESTART } RequestKind;

/* A command that waits for its answer. */
typedef struct {
    RequestKind kind;
    ControlPeer peer; /* empty for a signal */
    int64_t ticket;
    SettingOwner stage; /* to restart */
    json_t *overrides;  /* its --set, as control_bytes */
    bool begun;
    double begun_at;
    uint64_t sequence; /* of the snapshot to be saved, once known */
    int64_t step;
} Request;

/* The restart in progress. */
typedef struct {
    bool active;
    SettingOwner stage;
    Settings before;
    Settings after;
    int earlier_overrides; /* how many of the source's came before this restart's own */
    bool changes;          /* anything */
    bool changes_results;
    bool takes_overrides; /* that change anything */
    bool applied;         /* or refused; either way, only the new processes are awaited */
    bool leaves_pending;  /* the file also has edits for other stages */
    int64_t generation;   /* processes up to this one are the old ones */
    Text notes;
    char *refusal; /* why it was not taken, or NULL */
} Edit;

/* How fast the run goes, for the time left. */
typedef struct {
    Progress progress;
    double since;
    int64_t since_step;
} Pace;

/* A process of any node. */
typedef struct {
    int node;
    int row;
} Sender;

typedef struct Nodes Nodes;

enum { MAX_REQUESTS = 64 };

typedef struct {
    Job *job;
    Brief *brief;       /* the job's */
    Settings *settings; /* in force; the brief's */

    /* Seconds by the loop's own ticks, so that time spent suspended does not count. */
    double now;
    RunState state;
    double entered_at;
    bool raised[EVENT_COUNT];

    bool indexed;        /* the loader has described the data */
    bool sized;          /* the segments have been sized */
    bool begun;          /* all stages have been ready at once */
    json_t *description; /* the first local rank's */
    char no_gpu[256];    /* why run.device = "auto" came to mean the CPU */
    int64_t step;
    int64_t highest_step; /* which a rollback does not lower */
    int64_t durable_step; /* of the newest checkpoint */
    double flowing_at;    /* when the ranks were last seen to do more than wait for each other */
    double unblocked_at;  /* and when none of them waited */
    uint64_t validated_batches;
    Pace pace;

    bool complete;         /* the schedule's end has been reached */
    bool distrusted;       /* a rank has given up, so even a finite snapshot may have diverged */
    int stop_signal;       /* 0 if none came */
    double interrupted_at; /* the first SIGINT; infinite until then */
    Status status;
    char *failure;

    Machine machine; /* as it was at launch */
    Board board;
    Stage stages[BOARD_ROWS];
    int stage_count; /* rows in use; a job without writers leaves theirs unwanted */
    int64_t generation;
    Blame blame;
    Segments segments;
    Folder folder;
    Edit edit;
    Request requests[MAX_REQUESTS];
    int request_count;
    int64_t tickets;
    json_t *notices; /* those shown, as a set */
    json_t *posts;
    json_t *fetches; /* unanswered: {key: [{node, row}]} */

    void *context; /* ZeroMQ's */
    void *control; /* the socket */
    int signals;   /* a signalfd */
    int runtime;   /* the runtime folder's descriptor */
    double kept_up_at;
    Nodes *nodes; /* NULL on a single node */
} Supervisor;

/* Whether this supervisor has a run folder, a logger and a checkpointer. */
static inline bool supervisor_writes(const Supervisor *self)
{
    return self->brief->mode == MODE_TRAIN && self->job->cluster.node == 0;
}

static inline bool supervisor_follows(const Supervisor *self)
{
    return self->job->cluster.node > 0;
}

/* Whether the ranks take steps, and so go through the data many times. */
static inline bool supervisor_steps(const Supervisor *self)
{
    return self->brief->mode == MODE_TRAIN || self->brief->mode == MODE_BENCH;
}

/* Whether the ranks have had their last chance to work. */
static inline bool supervisor_is_ending(const Supervisor *self)
{
    return self->state >= RUN_CLEARING;
}

/* An end by a signal or a lost node is no failure. */
static inline bool supervisor_has_failed(const Supervisor *self)
{
    return self->status != STATUS_OK && self->status != STATUS_INTERRUPTED;
}

/* ---- states.c: the run's state table ---- */

void states_begin(Supervisor *self);

/* Makes every transition that is due. */
void states_advance(Supervisor *self);
const char *states_name(RunState state);

/* Ends the run with this status and the current error message, unless it has failed already. */
void states_fail(Supervisor *self, Status status);
void states_stop_for_signal(Supervisor *self, int number);

/* ---- stages.c: processes, from spawning to reaping ---- */

void stages_create(Supervisor *self);
void stages_destroy(Supervisor *self);

/* Spawns, briefs, starts and buries whichever are due. Returns whether any was buried. */
bool stages_tend(Supervisor *self);
void stages_reap(Supervisor *self);

/* Whether all rows from `first` on are in this state. */
bool stages_all(const Supervisor *self, int first, StageState state);
bool stages_all_ready(const Supervisor *self);

/* Takes ownership of the message. */
void stages_tell(Supervisor *self, Stage *stage, json_t *message);

/* Either way, a stage that is still wanted is started anew. */
void stages_dismiss(Supervisor *self, Stage *stage);
void stages_kill(Supervisor *self, Stage *stage);

/* ---- deaths.c: who died, whether to go on, and when ---- */

/* `cause` completes a sentence that starts with the stage's name. Kills the process if it still lives. */
void deaths_record(Supervisor *self, Stage *stage, BlameWeight weight, const char *cause);
void deaths_record_exit(Supervisor *self, Stage *stage);
void deaths_record_failure(Supervisor *self, Stage *stage, const json_t *message);

void deaths_blame(Supervisor *self, BlameWeight weight, const char *text, const char *last_lines);

/* Counts the loss of the ranks, if anyone is to blame, and delays their successors or ends the run. */
void deaths_judge_ranks(Supervisor *self);

/* Names the culprit, if there is one, and forgets it. */
void deaths_announce(Supervisor *self);
void deaths_forget(Supervisor *self);

/* ---- watch.c: the board ---- */

/* Follows the step, and replaces what hangs. */
void watch_board(Supervisor *self);

/* Whether this node's ranks have done nothing but wait for other ranks for too long. */
bool watch_deadlocked(const Supervisor *self);

/* ---- messages.c: the control socket ---- */

Status messages_listen(Supervisor *self);
void messages_receive(Supervisor *self);

/* Shows a text unless it has been shown. */
void messages_notice(Supervisor *self, const char *text);

/* ---- store.c: choices, and the ranks' rendezvous ---- */

/* Ignores all but choose, post and fetch. */
void store_serve(Supervisor *self, Sender sender, const json_t *message);
void store_clear_posts(Supervisor *self);

/* ---- requests.c: commands that wait ---- */

/* Ignores a message that is no command's. */
void requests_accept(Supervisor *self, const ControlPeer *peer, const json_t *message);
void requests_save_for_signal(Supervisor *self);
void requests_tend(Supervisor *self);
void requests_saved(Supervisor *self, const json_t *message);

/* For a new rank 0, which has heard of no save. */
void requests_repeat(Supervisor *self);
void requests_conclude(Supervisor *self);

/* ---- edits.c: restarts, and the settings that they take ---- */

const char *edits_stage_name(SettingOwner stage);
Status edits_begin(Supervisor *self, SettingOwner stage, const json_t *overrides);

/* Puts the new settings in force. No rank may be running if they change results. */
void edits_apply(Supervisor *self);

/* Gives the edit up, for the reason in the current error message. */
void edits_refuse(Supervisor *self);
bool edits_is_complete(const Supervisor *self);
void edits_end(Supervisor *self);

/* ---- resources.c: the device, ranks and threads ---- */

Status resources_choose(Supervisor *self);
int resources_threads(const Supervisor *self, int row);

/* ---- limits.c: what `ulimit` allows ---- */

/* Refuses a run that could not open its files, and sets what the stages need to stay within the limits. */
Status limits_prepare(const Supervisor *self);

/* For a loader that also maps `shared_bytes`. */
CacheLimit limits_on_cache(uint64_t shared_bytes);

/* Clauses that name the limits on memory, to follow a failure that they may explain. The caller frees it. */
char *limits_on_memory(void);

/* ---- segments.c: shared memory and its budget ---- */

Status segments_create(Supervisor *self);
void segments_destroy(Supervisor *self);

/* Sizes the segments for what the loader and the ranks have described. */
Status segments_size(Supervisor *self);
Status segments_size_rings(Supervisor *self);

/* Discards what the next loader must not find. */
Status segments_prepare_loader(Supervisor *self);
int64_t segments_cache_bytes(const Supervisor *self);
Descriptors segments_for(const Supervisor *self, int row);

/* Says whether the kernel has lately killed for memory, and if so gives up half of the cache. */
bool segments_relieve(Supervisor *self);

/* Forgets such kills once they are old: the count is the whole machine's, so they were a neighbour's. */
void segments_tend(Supervisor *self);

/* ---- folder.c: the run folder ---- */

/* Before any stage starts: locks a folder that exists, and picks the checkpoint to continue from. */
Status folder_survey(Supervisor *self);

/* Once settings and data have proved sound: makes the folder, or takes it over. */
Status folder_open(Supervisor *self);
Status folder_make_within(Folder *folder, const char *name);

/* For a folder or lock that has been removed from under the run. */
Status folder_replace(Supervisor *self);
void folder_close(Supervisor *self);

/* ---- folder_files.c: the supervisor's files in it ---- */

void folder_open_logs(Supervisor *self);

/* The path of that stage's log. The caller frees it. */
char *folder_stage_log(const Supervisor *self, const Stage *stage);

/* Whether its run.toml is one that a launch wrote. */
bool folder_has_saved_settings(const char *folder);

/* These warn if they cannot write. */
void folder_save_settings(Supervisor *self, bool edits_pending);
void folder_save_choices(Supervisor *self);
void folder_save_status(Supervisor *self);

/* ---- history.c: what a folder shows of an earlier run ---- */

/* Whether Millrace has logged there. */
bool history_has_events(const char *folder);

/* Refuses to start anew over the metrics of a run that has had a checkpoint. */
Status history_protect(const char *folder);

/* ---- upkeep.c: folders that are moved or removed while the run goes on ---- */

void upkeep_tend(Supervisor *self);

/* ---- resume.c: what has changed since the checkpoint ---- */

Status resume_from(Supervisor *self, const Checkpoint *checkpoint);
Status resume_check_classes(const Supervisor *self);

/* These two need the ranks' description. The second lists the changes, or refuses them if they are in vain.
 */
bool resume_is_idle(const Supervisor *self);
Status resume_review(const Supervisor *self);

/* ---- report.c: what the user is told ---- */

json_t *report_status(const Supervisor *self);
void report_summary(const Supervisor *self);
void report_progress(Supervisor *self, const json_t *message);
void report_tick(Supervisor *self);
void report_ending(const Supervisor *self);

/* Puts the place where `key` was set before the current error message, and yields STATUS_BAD_INPUT. */
Status report_setting(const Supervisor *self, const char *key);

/* As FAIL(STATUS_BAD_INPUT, ...), for a mistake in the setting `key`. */
#define FAIL_SETTING(self, key, ...) (error_set(__VA_ARGS__), report_setting(self, key))

#endif
