/* What a stage says in words. Standard error is its log. */
#ifndef IPC_STAGE_NOTICE_H
#define IPC_STAGE_NOTICE_H

#include "base/error.h"

/* A line in the stage's log. */
void stage_log(const char *format, ...) PRINTF_LIKE(1);

/* A line for the user, and in the log. */
void stage_notice(const char *format, ...) PRINTF_LIKE(1);

#endif
