/* What a follower must have in common with the leader. */
#ifndef LAUNCH_SUPERVISOR_IDENTITY_H
#define LAUNCH_SUPERVISOR_IDENTITY_H

#include "launch/supervisor/launch.h"

/* What a follower sends to be admitted. The leader refuses one that is not like itself, saying how. */
json_t *identity_describe(const Launch *launch, const char *leader_address);
Status identity_compare(const Launch *launch, const json_t *identity);

/* Whether a key of the settings may differ between nodes. */
bool identity_is_local(const char *key);

#endif
