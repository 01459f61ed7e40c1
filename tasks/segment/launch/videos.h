/* Generated videos. */
#ifndef TASKS_SEGMENT_LAUNCH_VIDEOS_H
#define TASKS_SEGMENT_LAUNCH_VIDEOS_H

#include "launch/init/init.h"

/* Short videos with one moving object each, in the DAVIS layout. */
Status videos_in_folders(const char *folder);

#endif
