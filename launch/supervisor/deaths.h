/* Who died, whether to go on, and when. */
#ifndef LAUNCH_SUPERVISOR_DEATHS_H
#define LAUNCH_SUPERVISOR_DEATHS_H

#include "launch/supervisor/lifecycle.h"
#include "launch/supervisor/oom.h"
#include "launch/supervisor/segments.h"
#include "launch/supervisor/stages.h"

/* Deaths without progress. */
typedef struct {
    int deaths;
    int64_t mark; /* how far things had come at the last one */
} Tally;

/* When one rank dies the others fail too, so the weightiest cause is the one to name. */
typedef enum { BLAME_NONE, BLAME_FAILED, BLAME_DIED } BlameWeight;

typedef struct {
    BlameWeight weight;
    char *text;
    char *last_lines;
} Blame;

typedef struct {
    const Brief *brief;
    Lifecycle *run;
    Segments *segments;
    Stages *stages;

    Blame blame;               /* for the loss of the ranks */
    Tally tallies[BOARD_ROWS]; /* the first rank's counts for all ranks */
    OomKills oom;
} Deaths;

/* `cause` completes a sentence that starts with the stage's name. Kills the process if it still lives. */
void deaths_record(Deaths *self, Stage *stage, BlameWeight weight, const char *cause);
void deaths_record_exit(Deaths *self, Stage *stage);

void deaths_blame(Deaths *self, BlameWeight weight, const char *text, const char *last_lines);

/* Counts the loss of the ranks, if anyone is to blame, and delays their successors or ends the run. */
void deaths_judge_ranks(Deaths *self);

/* Names the culprit, if there is one, and forgets it. */
void deaths_announce(Deaths *self);
void deaths_forget(Deaths *self);

#endif
