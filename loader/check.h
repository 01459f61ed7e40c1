/* The loader's part of `launch check`. */
#ifndef LOADER_CHECK_H
#define LOADER_CHECK_H

#include "loader/source.h"

/* Loads every sample as a run would, or a few if the brief asks for a glance; reviews them; and draws the
 * brief's `output`. The result is {decoded, bad: [{path, reason}], too_many_bad, unread, refusal,
 * class_counts: [training samples of each class], picture, duplicates (see review/duplicates.h)}, where
 * `decoded` counts the good samples and `too_many_bad` says that the bad ones would stop a run. So would any
 * of the `unread`, which are those for which the system is to blame, and the review's `refusal` if it is not
 * empty. */
Status check_data(Source *source, json_t **result);

#endif
