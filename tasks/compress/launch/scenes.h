/* Generated data for a codec. */
#ifndef TASKS_COMPRESS_LAUNCH_SCENES_H
#define TASKS_COMPRESS_LAUNCH_SCENES_H

#include "launch/init/init.h"

/* Pictures of several sizes with no labels, in train/ and val/. */
Status scenes_in_folders(const char *folder);

#endif
