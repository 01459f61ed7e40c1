/* A stage's sign of life, for any loop that may take long. */
#ifndef IPC_STAGE_BEAT_H
#define IPC_STAGE_BEAT_H

/* A stage beats several times a second, whether it works or waits; the supervisor replaces one that does not.
 */
void stage_beat(void);

#endif
