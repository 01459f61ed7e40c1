/* What a mirror needs of the place that it is in, which is a folder or a bucket.
 *
 * A file there appears whole or not at all, whoever is killed when. Paths are whole ones. */
#ifndef STORAGE_MIRROR_DEPOT_H
#define STORAGE_MIRROR_DEPOT_H

#include "storage/contents.h"

/* A local file on its way. */
typedef struct {
    int descriptor;
    uint64_t bytes;
    const char *name;               /* for messages */
    Status (*allow)(void *context); /* asked last, before the file takes the place of any other */
    void *context;
} Shipment;

typedef struct {
    /* The files directly within a folder, with their sizes; none if it is missing. Free them in any case. */
    Status (*list)(const char *folder, Contents *files);
    Status (*send)(const Shipment *shipment, const char *path);
    Status (*fetch)(const char *path, FileWriter *writer);
    Status (*remove)(const char *path);

    /* Clears away what killed senders have left in a folder, if it may. */
    void (*sweep)(const char *folder);

    /* Of a small text, which the caller frees. It is NULL, and its version empty, if there is none. */
    Status (*read)(const char *path, char **text, char version[VERSION_BYTES]);

    /* Writes it, unless it no longer has that version. Of several who try at once, one succeeds. */
    Status (*swap)(const char *path, const char *text, const char *version, bool *is_swapped);
} Depot;

extern const Depot folder_depot;
extern const Depot bucket_depot;

static inline const Depot *depot_of(const char *mirror)
{
    return text_after(mirror, "s3://") ? &bucket_depot : &folder_depot;
}

#endif
