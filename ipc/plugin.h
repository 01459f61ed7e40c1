/* Opens the CUDA plug-ins, which keep the programs themselves free of CUDA. */
#ifndef IPC_PLUGIN_H
#define IPC_PLUGIN_H

#include <stdbool.h>

#include "base/error.h"

/* Names a folder to take the plug-ins from, instead of the one that holds the running program. */
#define PLUGIN_FOLDER_VARIABLE "MILLRACE_CUDA_DIR"

/* A driver runs no code of a later CUDA than its own, so the plug-ins may be there twice. The two ends of
 * CUDA IPC must come from the same toolkit. */
typedef enum { TOOLKIT_MAIN, TOOLKIT_CUDA_12, TOOLKIT_COUNT } Toolkit;

bool plugin_exists(Toolkit toolkit, const char *file);

/* Finds the function `entry` in the plug-in `file`, which stays loaded for good. */
Status plugin_load(Toolkit toolkit, const char *file, const char *entry, void **function);

#endif
