/* What the environment says about the hub. The variables and their defaults are huggingface_hub's. */
#ifndef LAUNCH_HUB_ENVIRONMENT_H
#define LAUNCH_HUB_ENVIRONMENT_H

#include <stdbool.h>

#include "base/error.h"

typedef struct {
    char *cache;
    char *endpoint;      /* without a final slash; it may hold a password, and so is never shown */
    char *token;         /* NULL if there is none; never shown */
    char *token_source;  /* the variable or file that held it, for messages */
    const char *offline; /* the variable that forbids the network, or NULL */
    long answer_seconds; /* how long a silence may last before a download */
    long stall_seconds;  /* and within one */
} HubEnvironment;

/* Free it whatever this returns. */
Status environment_read(HubEnvironment *environment);
void environment_free(HubEnvironment *environment);

#endif
