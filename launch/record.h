/* The supervisor's own files in a run folder: JSON objects with a version. */
#ifndef LAUNCH_RECORD_H
#define LAUNCH_RECORD_H

#include <jansson.h>

#include "base/run_folder.h"

/* As `launch status --json`, when the run last started or ended. */
#define RECORD_STATUS "status.json"

/* {choices, origin}: what "auto" came to mean, and the checksum of the checkpoint given to --from. */
#define RECORD_CHOICES RUN_CHOICES

enum { RECORD_FORMAT_VERSION = 1 };

/* Takes ownership of `record`. */
Status record_write(const char *folder, const char *name, json_t *record);
void record_remove(const char *folder, const char *name);

/* NULL if the file is missing, damaged or from a later release: a run can do without either. */
json_t *record_read(const char *folder, const char *name);

#endif
