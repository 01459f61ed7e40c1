/* Keeps a compute thread from spinning on a core while the thread that it waits for has none.
 *
 * libgomp's barriers spin for milliseconds, and those inside oneDNN's weight gradients for ever. With two
 * threads on one core, each of a step's barriers would cost a time slice. Neither library has a hook for
 * this, and how oneDNN shares out its work decides the bits. So this does what a hypervisor does for virtual
 * processors: it interrupts a thread now and then, and has it give way if it is at a `pause` instruction.
 * Only timing changes. The interruption is SIGURG, so a call that waits may end early with EINTR.
 *
 * oneDNN's matrix product points the stack pointer into the heap, which a signal's frame would overwrite.
 * Each thread therefore gets a stack for signals, and every handler in the process must have SA_ONSTACK. */
#ifndef TRAINER_CPU_COURTESY_H
#define TRAINER_CPU_COURTESY_H

/* Covers the caller's OpenMP team. libgomp replaces threads at times, so call it before each piece of work;
 * it costs nothing while none is new. */
void courtesy_cover_team(void);

/* For when the caller turns to other work, in which it may spin while the team sleeps. */
void courtesy_release_team(void);

#endif
