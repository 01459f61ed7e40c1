/* Two stores of keys and values: the run's choices, and the posts by which one generation of ranks meets. */
#ifndef LAUNCH_SUPERVISOR_STORE_H
#define LAUNCH_SUPERVISOR_STORE_H

#include "launch/supervisor/folder.h"

/* A process of any node. */
typedef struct {
    int node;
    int row;
} Sender;

/* Takes ownership of the message. */
typedef void StoreAnswer(void *context, Sender sender, json_t *message);

typedef struct {
    Folder *folder;  /* keeps the choices */
    json_t *choices; /* the brief's */
    StoreAnswer *answer;
    void *context;

    json_t *posts;
    json_t *fetches; /* unanswered: {key: [{node, row}]} */
} Store;

void store_init(Store *self);
void store_free(Store *self);

/* Ignores all but choose, post and fetch. */
void store_serve(Store *self, Sender sender, const json_t *message);
void store_clear_posts(Store *self);

#endif
