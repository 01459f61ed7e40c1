/* Standard output and standard error, for a process that must not wait for their reader: a pager, a terminal
 * after Ctrl-S, a connection that hangs. Text waits in memory, and a thread writes it. For one caller. */
#ifndef LAUNCH_OUTLET_H
#define LAUNCH_OUTLET_H

#include <stdbool.h>

typedef struct Outlet Outlet;

/* Of STDOUT_FILENO or STDERR_FILENO. If both lead to one place they share an outlet, which keeps their order.
 * A fork does not copy its thread, so a process that goes on after one must not have called this before. */
Outlet *outlet_of(int descriptor);

/* Takes all of the text, or none if too much is waiting. */
bool outlet_write(Outlet *outlet, const char *text);
bool outlet_is_idle(Outlet *outlet);

/* Waits until all is written. False if that takes more than a few seconds, and from then on at once, until
 * the reader has moved. */
bool outlet_drain(Outlet *outlet);

#endif
