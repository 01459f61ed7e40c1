/* The copy to the device, with its fallback. */
#include "loader/uploader.h"

#include "ipc/stage/notice.h"

void uploader_init(Uploader *uploader)
{
    *uploader = (Uploader){0};
    pthread_mutex_init(&uploader->lock, NULL);
}

static void close_slots(Uploader *uploader)
{
    if (uploader->slots)
        device_slots_close(uploader->slots);
    uploader->slots = NULL;
}

void uploader_free(Uploader *uploader)
{
    close_slots(uploader);
    pthread_mutex_destroy(&uploader->lock);
}

static bool is_known(const Uploader *uploader, const DeviceOffer *offer)
{
    const DeviceOffer *known = &uploader->offer;
    return uploader->tried && known->device == offer->device && known->slot_bytes == offer->slot_bytes &&
           memcmp(known->handle, offer->handle, sizeof offer->handle) == 0;
}

static Status upload(Uploader *uploader, const Ring *ring, const RingSlot *slot)
{
    DeviceOffer offer;
    if (!ring_device_offer(ring, &offer) || !ring_wanted(ring, slot) ||
        slot->batch->device_bytes > offer.slot_bytes)
        return STATUS_OK;
    if (!is_known(uploader, &offer)) {
        close_slots(uploader);
        uploader->tried = true;
        uploader->offer = offer;
        DeviceSlots *slots = NULL;
        TRY(device_slots_open(&offer, ring->segment.memory, ring->segment.bytes, &slots));
        uploader->slots = slots;
    }
    if (uploader->slots) {
        TRY(device_slots_write(uploader->slots, slot->index, slot->payload, slot->batch->device_bytes));
        slot->batch->on_device = true;
    }
    return STATUS_OK;
}

void uploader_upload(Uploader *uploader, const Ring *ring, const RingSlot *slot)
{
    pthread_mutex_lock(&uploader->lock);
    if (upload(uploader, ring, slot) != STATUS_OK) {
        stage_notice("%s; the trainer uploads its batches itself", error_message());
        close_slots(uploader);
    }
    pthread_mutex_unlock(&uploader->lock);
}
