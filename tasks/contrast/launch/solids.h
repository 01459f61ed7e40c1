/* Generated point clouds. */
#ifndef TASKS_CONTRAST_LAUNCH_SOLIDS_H
#define TASKS_CONTRAST_LAUNCH_SOLIDS_H

#include "launch/init/init.h"

/* Four kinds of solid, in class folders. */
Status solids_in_folders(const char *folder);

#endif
