/* `launch selftest`: checks of this machine, and of its GPUs against the CPU backend. */
#ifndef TRAINER_SELFTEST_SELFTEST_H
#define TRAINER_SELFTEST_SELFTEST_H

#include "trainer/selftest/report.h"

/* Prints one table and returns an exit code. argv[1] is "--selftest". After it may come "--report", a file
 * and overrides of the timed step's settings; or the role of a second process, which is this executable
 * again. */
int selftest_main(int argc, char **argv);

/* cards.c. `table` is the CUDA backend's, and `cpu` the oracle. */
void selftest_cards(Report *report, const BackendTable *table, int devices, Backend *cpu);

/* step.c: times one training step, kernel by kernel, on the table's first device. */
Status selftest_step_settings(bool gpu, const char *const *overrides, int count, Settings *settings);
void selftest_step(Report *report, const BackendTable *table, const Settings *settings);

#endif
