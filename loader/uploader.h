/* Copies one ring's finished batches to the device slots that its trainer offers. */
#ifndef LOADER_UPLOADER_H
#define LOADER_UPLOADER_H

#include <pthread.h>

#include "ipc/ring.h"

typedef struct {
    pthread_mutex_t lock; /* a ring's copies share one link to the device, so taking turns costs nothing */
    bool tried;
    DeviceOffer offer;  /* the one tried */
    DeviceSlots *slots; /* NULL if it has failed */
} Uploader;

void uploader_init(Uploader *uploader);
void uploader_free(Uploader *uploader);

/* Sets the batch's `on_device` if it has been copied. After a failure the trainer uploads batches itself,
 * until it makes another offer. Any thread may call it. */
void uploader_upload(Uploader *uploader, const Ring *ring, const RingSlot *slot);

#endif
