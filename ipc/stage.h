/* What a task's side of the trainer reports with. Prefer the one header in ipc/stage/ that a file needs. */
#ifndef IPC_STAGE_H
#define IPC_STAGE_H

#include "ipc/stage/beat.h"
#include "ipc/stage/channel.h"
#include "ipc/stage/notice.h"

#endif
