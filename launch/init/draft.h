/* The settings that `launch init` is choosing: lines of TOML, with the user's --set over them. */
#ifndef LAUNCH_INIT_DRAFT_H
#define LAUNCH_INIT_DRAFT_H

#include <jansson.h>

#include "base/settings.h"
#include "launch/arguments.h"

typedef struct {
    const Arguments *arguments;
    char *folder;
    char *file;
    json_t *lines;     /* by key */
    Settings settings; /* what all of that comes to */
} Draft;

/* For `folder`/run.toml. It has no settings until the first choice. */
void draft_open(Draft *draft, const char *folder, const Arguments *arguments);
void draft_close(Draft *draft);

/* Takes lines of the form "section.key = value", each in place of any earlier one for its key. */
Status draft_choose(Draft *draft, const char *format, ...) PRINTF_LIKE(2);

/* Takes back the lines whose keys start so, as of the next choice. */
void draft_forget(Draft *draft, const char *start);

/* Whether the user has set the key. */
bool draft_is_given(const Draft *draft, const char *key);

/* Creates the file, with the keys that were chosen or given and those that people change first. */
Status draft_write(const Draft *draft);

#endif
