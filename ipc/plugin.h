/* Opens the CUDA plug-ins, which keep the programs themselves free of CUDA. */
#ifndef IPC_PLUGIN_H
#define IPC_PLUGIN_H

#include "base/error.h"

/* Names a folder to take the plug-ins from, instead of the one that holds the running program. */
#define PLUGIN_FOLDER_VARIABLE "MILLRACE_CUDA_DIR"

/* Finds the function `entry` in the plug-in `file`, which stays loaded for good. */
Status plugin_load(const char *file, const char *entry, void **function);

#endif
