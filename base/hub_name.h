/* Names of weights on the Hugging Face hub: hf://OWNER/NAME[@REVISION][/FILE]. */
#ifndef BASE_HUB_NAME_H
#define BASE_HUB_NAME_H

#include <stdbool.h>

#include "base/error.h"

#define HUB_SCHEME "hf://"
#define HUB_SUFFIX ".safetensors"

enum { HUB_PART_BYTES = 256 };

/* Each part is a relative path without "." or "..", and so stays within any folder that it is joined to. */
typedef struct {
    char repository[HUB_PART_BYTES]; /* OWNER/NAME */
    char revision[HUB_PART_BYTES];   /* a branch, a tag, refs/pr/N or a commit; by default "main" */
    char file[HUB_PART_BYTES];       /* by default "model.safetensors" */
} HubName;

/* Whether the text is meant as such a name, and not as a path. */
bool hub_is_named(const char *text);

Status hub_name_parse(const char *text, HubName *name);

#endif
