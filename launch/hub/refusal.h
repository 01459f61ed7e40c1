/* Why the hub did not give a file, in the user's terms. */
#ifndef LAUNCH_HUB_REFUSAL_H
#define LAUNCH_HUB_REFUSAL_H

#include "launch/hub/fetch.h"

/* Turns the failure of a request for the file into one with a remedy. It may ask the hub what else the
 * repository holds. */
Status refusal_explain(const Fetch *fetch, const Reply *reply, Status status);

/* The message for a file that is missing, given the repository's description. That may be any bytes. */
Status refusal_of_file(const HubName *name, const char *listing, size_t bytes);

#endif
