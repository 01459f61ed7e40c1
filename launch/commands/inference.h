/* What `launch report` shares with `launch eval`. */
#ifndef LAUNCH_COMMANDS_INFERENCE_H
#define LAUNCH_COMMANDS_INFERENCE_H

#include "launch/supervisor/launch.h"

/* Makes the pass that the brief of this launch of MODE_EVAL asks for, with RUN's checkpoint. */
Status inference_evaluate(const Arguments *arguments, Launch *launch);

/* Its scores as {SCORE: {CLASS: number}}. */
json_t *inference_by_class(const Launch *launch);

#endif
