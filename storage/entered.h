/* The archives that are folders for now. For mount.c alone. */
#ifndef STORAGE_ENTERED_H
#define STORAGE_ENTERED_H

#include "storage/archive/archives.h"

typedef struct Archive {
    Container container;
    Contents contents;

    char version[VERSION_BYTES];
    bool is_listed;
    Status status;
    char *complaint;
    struct Archive *next;
} Archive;

/* One that is added is empty until entered_list_new, which lists all such at once. */
void entered_add(const Container *container);
Status entered_add_local(const char *path);
Status entered_list_new(void);

bool entered_any(void);

/* The archive that an absolute path names or lies in, or NULL, and the rest of the path. */
const Archive *entered_find(const char *path, const char **name);

void entered_remove(const Archive *archive);
void entered_remove_all(void);

#endif
