/* TCP connections between all ranks, and Gloo's collectives over them. Nothing here has a time limit. */
#ifndef TRAINER_CPU_MESH_H
#define TRAINER_CPU_MESH_H

#ifdef __cplusplus
extern "C" {
#endif

#include <stddef.h>

#include "base/error.h"

typedef struct Mesh Mesh;

/* Listens on `address` for each other rank. Starts a thread, which inherits the caller's signal mask and
 * scheduling policy. */
Status mesh_create(int rank, int ranks, const char *address, Mesh **mesh);
void mesh_destroy(Mesh *mesh);

/* What `peer` needs to reach this rank; the mesh owns the bytes. */
const void *mesh_invitation(Mesh *mesh, int peer, size_t *bytes);

/* These block until the other ranks have made the matching call, and fail if one of them has gone. */
Status mesh_connect(Mesh *mesh, int peer, const void *invitation, size_t bytes);
Status mesh_all_reduce(Mesh *mesh, float *values, size_t count);
Status mesh_all_gather(Mesh *mesh, void *own, void *all, size_t own_bytes);
Status mesh_broadcast(Mesh *mesh, void *data, size_t bytes);

/* For another thread, while one of those blocks. `mesh_watch` must be called now and then, for a peer that
 * dies in the middle of a message to be noticed; `mesh_break` makes that call and all later ones fail. */
void mesh_watch(Mesh *mesh);
void mesh_break(Mesh *mesh);

#ifdef __cplusplus
}
#endif

#endif
