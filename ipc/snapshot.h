/* Two shared slots for copies of the training state, written by rank 0 and read by the checkpointer.
 *
 * Once a snapshot has been published, one slot is always complete, whoever is killed when. A snapshot may
 * carry duties, which the checkpointer performs oldest snapshot first. One that carries none serves
 * only a rollback. */
#ifndef IPC_SNAPSHOT_H
#define IPC_SNAPSHOT_H

#include "base/checkpoint.h"
#include "ipc/bell.h"
#include "ipc/segment.h"

enum { SNAPSHOT_SLOTS = 2 };

enum {
    DUTY_CHECKPOINT = 1, /* write step-N and make it `last` */
    DUTY_BEST = 2,       /* make it `best`, if its score beats that file's; done before DUTY_CHECKPOINT */
};

/* What the trainer reports at start-up. */
typedef struct {
    size_t state_bytes;
    size_t tensor_count;
    size_t metadata_bytes;
} SnapshotSizes;

typedef struct {
    int64_t step;
    /* No file is written until the metric ring has been acknowledged up to here, or is stuck. */
    uint64_t metrics_position;
    uint64_t tensor_count;
    float spoiled; /* set by the copy if the state is not finite, and then never published */
} SnapshotLabel;

/* A view into one slot. */
typedef struct {
    int slot;
    uint64_t sequence; /* grows with each snapshot, also across rollbacks */
    unsigned duties;
    SnapshotLabel *label;
    StateTensor *tensors;
    char *metadata; /* JSON for checkpoint_write, NUL-terminated */
    void *state;    /* page-aligned */
} Snapshot;

typedef struct SnapshotsHeader SnapshotsHeader;

typedef struct {
    Segment segment;
    SnapshotsHeader *header;
    SnapshotSizes sizes;
    Bell *peer; /* may be NULL */
} Snapshots;

size_t snapshots_bytes(SnapshotSizes sizes);

/* For the supervisor: sizes and initialises the segment. */
Status snapshots_format(int descriptor, SnapshotSizes sizes);
Status snapshots_open(int descriptor, Bell *peer, Snapshots *snapshots);
void snapshots_close(Snapshots *snapshots);

/* The newest complete snapshot. Its contents hold still only for the trainer, or while there is none. */
bool snapshot_newest(const Snapshots *snapshots, Snapshot *snapshot);

/* ---- The trainer ---- */

/* Takes a slot to fill, for a snapshot with these duties. It may replace an unwritten snapshot whose duties
 * it covers. False if neither slot can be spared now. */
bool snapshot_acquire(Snapshots *snapshots, unsigned duties, Snapshot *snapshot);
void snapshot_publish(Snapshots *snapshots, const Snapshot *snapshot);

/* ---- The checkpointer ---- */

/* Holds the oldest snapshot that has duties, or the one that a dead checkpointer held. */
bool snapshot_hold(Snapshots *snapshots, Snapshot *snapshot);

/* Lets it go. Unless `done`, it keeps its duties, for another try or for a newer snapshot to take over. */
void snapshot_release(Snapshots *snapshots, const Snapshot *snapshot, bool done);

/* ---- Anyone ---- */

/* While there is no trainer: has the newest snapshot checkpointed, unless it has been. False if there is
 * no snapshot. */
bool snapshots_request_newest(Snapshots *snapshots);

/* Whether any duty is left. */
bool snapshots_pending(const Snapshots *snapshots);

/* The sequence of the newest snapshot whose DUTY_CHECKPOINT is done, or 0. */
uint64_t snapshots_durable(const Snapshots *snapshots);

#endif
