/* What a run shows its user: lines, notices, and a progress bar or its plain equivalent.
 *
 * A process has one console. Text from files and stages is made printable here. Nothing waits for a
 * reader, except briefly at console_close and console_release. */
#ifndef LAUNCH_CONSOLE_H
#define LAUNCH_CONSOLE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    int64_t step;
    int64_t total_steps;
    int64_t epoch_steps;
    double loss; /* NaN if unknown, as are the next two */
    double samples_per_s;
    double seconds_left;
    bool fresh; /* the loss and the speed were logged at this very step */
} Progress;

/* To standard output. */
void console_line(const char *format, ...) PRINTF_LIKE(1);

/* To standard error. */
void console_notice(const char *format, ...) PRINTF_LIKE(1);
void console_notice_text(const char *text);

/* The same, unless this text has been shown that way, by any launch of this process. */
void console_notice_once(const char *text);

/* To the log alone. */
void console_log(const char *format, ...) PRINTF_LIKE(1);

/* Redraws the bar, or prints a line if the last was a while ago. A line has only its own step's figures. */
void console_progress(const Progress *progress);

/* The same for a download, in bytes. */
void console_transfer(uint64_t done, uint64_t total, double bytes_per_s);

/* Everything said so far, and from now on, is also appended to this file. */
void console_open_log(const char *path);

/* Removes the bar, lets the reader catch up, and closes the log. */
void console_close(void);

/* Forks, before anything has been said. The child goes on in a session of its own with `*in_child` set. The
 * parent returns what the child passes to console_release. */
Status console_detach(bool *in_child);

/* In a detached child, the first time: leaves the terminal and lets the parent return. */
void console_release(Status status);

#endif
