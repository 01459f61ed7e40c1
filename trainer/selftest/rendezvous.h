/* Lets one backend, or two in different processes, join as ranks without a supervisor. */
#ifndef TRAINER_SELFTEST_RENDEZVOUS_H
#define TRAINER_SELFTEST_RENDEZVOUS_H

#include "trainer/backend.h"

enum { RENDEZVOUS_ENTRIES = 16 };

typedef struct {
    char key[128];
    size_t bytes;
    unsigned char value[2048];
} RendezvousEntry;

/* Zeroed, it is the only rank. It must outlive the backend. */
typedef struct {
    int rank;
    bool paired;
    int peer; /* if paired: a SOCK_SEQPACKET socket to the other rank */
    int count;
    RendezvousEntry entries[RENDEZVOUS_ENTRIES];
} Rendezvous;

/* Opens a deterministic backend. Given a rendezvous, it also joins the ranks, over loopback. */
Status selftest_open(const BackendTable *table, int device, Rendezvous *rendezvous, Backend **backend);

#endif
