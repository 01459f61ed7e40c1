/* Which parameters are trained, and at what rate and decay. */
#ifndef TRAINER_NETWORK_GROUPS_H
#define TRAINER_NETWORK_GROUPS_H

#include "base/text.h"
#include "trainer/network/variables.h"

/* Freezes what model.freeze matches, and gives each other parameter its group. */
Status groups_assign(Variables *variables, const Settings *settings);

/* After that: appends a table of the groups and of what is frozen. */
void groups_describe(const Variables *variables, const Settings *settings, Text *table);

#endif
