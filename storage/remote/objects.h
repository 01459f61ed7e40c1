/* What is known of the files and folders on servers, asked for once each. For the one thread that lists the
 * data.
 *
 * A single path is asked about by itself, since its folder may hold millions that are of no interest. A
 * folder that is asked about often is listed. Paths are as path_absolute gives them, and what is returned
 * lasts until objects_forget. A failure that is not an answer becomes the storage's fault (policy.h). */
#ifndef STORAGE_REMOTE_OBJECTS_H
#define STORAGE_REMOTE_OBJECTS_H

#include "storage/contents.h"

/* A place within a table of contents. */
typedef struct {
    const Contents *contents; /* NULL: nowhere */
    const char *name;         /* the end of the path that was asked about */
} Listed;

/* The table that tells whether there is a file at `path`: its folder's, or one made for it alone. */
Listed objects_find(const char *path);
bool objects_is_folder(const char *path);

/* A table with all that is directly within the folder, or if `deep` with all that is under it. */
Status objects_list(const char *folder, bool deep, Listed *listed);

/* Asks about many paths at once, for a caller that will go through them one by one. */
void objects_foresee(char *const *paths, size_t count);

/* What the server has said against a path that was not found, or NULL. */
const char *objects_refusal(const char *path);

void objects_forget(void);

#endif
