/* The record that marks a place as a mirror, and says which launch may write there.
 *
 * Its holder rewrites it several times a term. Another launch takes it over after watching it stay the same
 * for a whole term, so no two clocks need agree. Every change is made on condition that the record is still
 * the one that was read, and so a holder that comes back finds out before it writes anything else. */
#ifndef STORAGE_MIRROR_LEASE_H
#define STORAGE_MIRROR_LEASE_H

#include "storage/address.h"

#define LEASE_FILE "mirror.json"

enum { LEASE_FORMAT_VERSION = 1, LEASE_ID_BYTES = 33, LEASE_PLACE_BYTES = 512, LEASE_RENEWALS_A_TERM = 5 };

typedef struct {
    char run[LEASE_ID_BYTES];      /* whose checkpoints are there; empty if there is no record */
    char holder[LEASE_ID_BYTES];   /* the launch; empty once it has let go */
    char place[LEASE_PLACE_BYTES]; /* its machine and run folder */
    double seconds;                /* its term */
    int64_t renewals;
    char version[VERSION_BYTES]; /* of the record as it was read */
} Lease;

void lease_draw_id(char id[LEASE_ID_BYTES]);

/* The caller frees it. */
char *lease_format(const Lease *lease);
Status lease_parse(const char *text, Lease *lease);
Status lease_read(const char *mirror, Lease *lease);

/* Unless the record has changed since the lease's version. */
Status lease_write(const char *mirror, const Lease *lease, bool *is_written);

/* For any thread of the launch that has written `own`. `*is_lost` comes with a failure, if another has taken
 * over. */
Status lease_renew(const char *mirror, const Lease *own, bool *is_lost);
Status lease_release(const char *mirror, const Lease *own);

#endif
