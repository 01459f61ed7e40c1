/* Everything that the supervisor tells a starting stage. */
#ifndef IPC_BRIEF_H
#define IPC_BRIEF_H

#include "ipc/batch.h"
#include "ipc/board.h"

/* Training starts all four stages, and the other modes only the loader and a trainer. */
typedef enum {
    MODE_TRAIN,
    MODE_EVAL,    /* one validation pass with `checkpoint` */
    MODE_PREDICT, /* the same over `inputs`, with predictions written to the folder `output` */
    MODE_CHECK,   /* the loader decodes everything and draws the picture `output`; the trainer only plans */
    MODE_BENCH,   /* training steps that are timed and thrown away */
    MODE_ENCODE,  /* the one input is an image, and `output` its coded file */
    MODE_DECODE,  /* the reverse; the trainer reads the input itself */
} Mode;

static inline bool mode_takes_inputs(Mode mode)
{
    return mode == MODE_PREDICT || mode == MODE_ENCODE || mode == MODE_DECODE;
}

/* Whether it uses a checkpoint's weights and classes, and no training data. */
static inline bool mode_infers(Mode mode)
{
    return mode == MODE_EVAL || mode_takes_inputs(mode);
}

_Static_assert((int)SETTINGS_MAX_RANKS <= BOARD_MAX_RANKS, "every rank has a row and rings");

/* Inherited descriptors; -1 for one that this stage or mode does not have. */
typedef struct {
    int board;
    int index; /* empty until the first loader has sized and filled it */
    int cache; /* decoded images: empty until the loader sizes it, to at most `cache_bytes` */
    int metrics;
    int snapshots;
    int rings[BOARD_MAX_RANKS][SPLIT_COUNT]; /* by local rank */
} Descriptors;

typedef struct {
    Mode mode;
    Settings settings;
    Descriptors descriptors;
    char runtime_dir[PATH_MAX]; /* private to the run's owner; for sockets */
    char folder[32];            /* the run folder's held path (base/held.h), for the stages that write */
    char log[PATH_MAX];         /* where the supervisor puts this stage's output; empty unless it trains */
    char lease[PATH_MAX]; /* on checkpoint.mirror, as the launch has taken it (storage/mirror/lease.h) */

    int ranks;        /* over all nodes */
    int first_rank;   /* of this node */
    int local_ranks;  /* on this node */
    char address[64]; /* of this node, for collectives */

    DeviceKind device;   /* never DEVICE_AUTO */
    int threads;         /* the loader's decode threads, or the compute threads proposed for a rank */
    int64_t cache_bytes; /* known once stage_describe has returned */

    /* The trainer always gets this. The loader gets it when the classes are fixed by a checkpoint (eval,
     * predict), and then indexes only the validation data. */
    Dataset dataset;
    char doubt[1024]; /* the first that the loader's review raised about the training data; may be empty */

    char checkpoint[PATH_MAX]; /* to start from if there is no snapshot; empty: from the beginning */
    bool forget_best;          /* that checkpoint's best score belongs to another folder or metric */
    char weights[PATH_MAX];    /* the local file that model.weights stands for; may be empty */
    json_t *network;           /* that of an imported network (base/network_file.h), or NULL */
    int64_t stop_at;           /* 0: the schedule's end */
    json_t *choices;           /* an object of strings: the choices made so far; may be NULL */

    bool glance;     /* as for `launch init`: a check looks at a few samples, and a bench times one thing */
    char listed[32]; /* the compiler's pass whose listing a check wants; may be empty */

    bool on_training; /* an eval passes over the training samples, in the place of the validation samples */
    bool assesses;    /* it also gives a verdict on each (trainer/outputs/assessment.h) */
    char sheet[PATH_MAX]; /* a CSV file for those, or for the duplicates that a check finds; may be empty */

    char **inputs; /* files or folders */
    int input_count;
    char output[PATH_MAX];
} Brief;

/* All zero, with every descriptor -1. */
void brief_init(Brief *brief);
json_t *brief_to_message(const Brief *brief);
Status brief_from_message(const json_t *message, Brief *brief);

/* For a brief that brief_from_message filled. */
void brief_free(Brief *brief);

#endif
