/* Rank 0's snapshots: copying the state into a shared slot, and pacing that.
 *
 * On the CPU the copy goes straight to the slot. On a GPU it goes to a staging block, from which the download
 * stream moves it while training goes on. Either way it is published only once it has proved finite. */
#ifndef TRAINER_STAGE_SAVER_H
#define TRAINER_STAGE_SAVER_H

#include "ipc/snapshot.h"
#include "trainer/executable.h"
#include "trainer/stage/progress.h"
#include "trainer/stage/rank.h"

typedef struct {
    unsigned duties;
    const Progress *progress;
    uint64_t metrics_position;
    const char *settings; /* TOML to store in place of the settings in force; may be NULL */
} SaveRequest;

typedef struct {
    Rank *rank;
    const char *best_tag;
    Snapshots snapshots;
    char *settings;
    char *network; /* its description, if it is imported */
    Executable copy;
    char *staging; /* device memory: room for the state on a GPU, then the copy's flag and scratch */
    bool pinned;
    bool mapped[SNAPSHOT_SLOTS];
    Event *copied;

    bool in_flight;
    Snapshot snapshot;   /* the latest */
    double started;      /* when it was begun */
    double cost;         /* seconds from then until it was published */
    double stall;        /* seconds for which it held training up */
    double checkpointed; /* when the latest with DUTY_CHECKPOINT was begun */
} Saver;

/* Close it even if this fails. */
Status saver_open(Saver *saver, Rank *rank, const char *best_tag);
void saver_close(Saver *saver);

/* Whether training has gone on long enough to pay for another snapshot. */
bool saver_affordable(const Saver *saver);

/* Whether checkpoint.every_minutes have passed. */
bool saver_checkpoint_overdue(const Saver *saver);

/* With no step queued: begins a snapshot, unless neither slot can be spared. */
Status saver_begin(Saver *saver, const SaveRequest *request, bool *begun);

/* Publishes the snapshot that was begun, if it has arrived; the second form waits for that. */
Status saver_poll(Saver *saver);
Status saver_finish(Saver *saver);

#endif
