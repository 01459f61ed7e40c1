/* Checks of this machine and its GPU against the CPU backend. */
#ifndef TRAINER_SELFTEST_SELFTEST_H
#define TRAINER_SELFTEST_SELFTEST_H

#include "trainer/backend.h"

/* What a device was found to do correctly beyond its operations. */
typedef struct {
    bool replay;      /* recordings give the same bits as running the kernels */
    bool ipc;         /* another process can write into memory from allocate_shared */
    char notice[768]; /* for the user: what is off and why; empty if nothing is */
} DeviceVerdict;

/* `launch selftest`: prints one table and returns an exit code. argv[1] is "--selftest". The checks that need
 * a second process start this executable again, with further arguments that must reach this function. */
int selftest_main(int argc, char **argv);

/* The short form, for a trainer that has opened GPU number `device`. Fails if an operation gives a wrong
 * result. The checks run on a second backend, which is closed again, and only once for a card, driver, build
 * and precision; after that the verdict is read from $XDG_CACHE_HOME/millrace. */
Status selftest_device(const Backend *backend, int device, DType precision, DeviceVerdict *verdict);

#endif
