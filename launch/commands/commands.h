/* The commands. main.c has checked their options and the number of operands, prints the message of a
 * failure, and turns the status into the exit code. */
#ifndef LAUNCH_COMMANDS_COMMANDS_H
#define LAUNCH_COMMANDS_COMMANDS_H

#include "launch/arguments.h"

Status command_train(const Arguments *arguments);
Status command_import(const Arguments *arguments);
Status command_init(const Arguments *arguments);
Status command_check(const Arguments *arguments);
Status command_status(const Arguments *arguments);
Status command_tail(const Arguments *arguments);
Status command_save(const Arguments *arguments);
Status command_stop(const Arguments *arguments);
Status command_restart(const Arguments *arguments);
Status command_eval(const Arguments *arguments);
Status command_predict(const Arguments *arguments);
Status command_encode(const Arguments *arguments);
Status command_decode(const Arguments *arguments);
Status command_export(const Arguments *arguments);
Status command_sweep(const Arguments *arguments);
Status command_report(const Arguments *arguments);
Status command_compare(const Arguments *arguments);
Status command_bench(const Arguments *arguments);
Status command_selftest(const Arguments *arguments);

static inline int command_exit_code(Status status)
{
    return status == STATUS_INTERRUPTED ? EXIT_SIGNALLED : error_exit_code(status);
}

#endif
