/* Stored settings hold absolute paths, which a project that has been moved or copied leaves behind. */
#ifndef LAUNCH_MOVES_H
#define LAUNCH_MOVES_H

#include "base/settings.h"

/* Points the paths of `stored` at where their files are now, given that its run folder is now `folder`.
 * `current` is what the user's run.toml says today, or NULL. */
void moves_follow(Settings *stored, const char *folder, const Settings *current);

#endif
