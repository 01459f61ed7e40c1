/* What the end of a file's name says about its format. */
#ifndef LAUNCH_SUFFIX_H
#define LAUNCH_SUFFIX_H

#include <stdbool.h>

#include "base/error.h"

#define SUFFIX_ONNX ".onnx"
#define SUFFIX_SAFETENSORS ".safetensors"

/* In anyone's format. */
bool suffix_names_weights(const char *path);

/* Refuses a name for a file of the format `suffix` that promises another. One that promises none will do. */
Status suffix_check(const char *path, const char *suffix);

/* The same, and refuses a name that is a folder's, or that lies in none. */
Status suffix_check_target(const char *path, const char *suffix);

#endif
