/* The checks that need other processes. Each of those is this executable again, in a role. */
#ifndef TRAINER_SELFTEST_PEERS_H
#define TRAINER_SELFTEST_PEERS_H

#include "trainer/backend.h"

/* Another process writes into this device's memory, the way a loader does. */
Status peers_check_ipc(Backend *backend);

/* Two ranks reduce, gather and broadcast: on the first two GPUs, on the only one, or on the CPU. */
Status peers_check_collectives(bool gpu);

/* Plays a role, talking over standard input, and returns an exit code. */
int peers_play(const char *role);

#endif
