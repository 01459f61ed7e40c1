/* The copy to the device, with its fallback. */
#include "loader/courier.h"

#include "ipc/stage/notice.h"

void courier_init(Courier *courier)
{
    *courier = (Courier){0};
    pthread_mutex_init(&courier->lock, NULL);
}

static void close_slots(Courier *courier)
{
    if (courier->slots)
        device_slots_close(courier->slots);
    courier->slots = NULL;
}

void courier_free(Courier *courier)
{
    close_slots(courier);
    pthread_mutex_destroy(&courier->lock);
}

static bool is_known(const Courier *courier, const DeviceOffer *offer)
{
    const DeviceOffer *known = &courier->offer;
    return courier->tried && known->device == offer->device && known->slot_bytes == offer->slot_bytes &&
           memcmp(known->handle, offer->handle, sizeof offer->handle) == 0;
}

static Status deliver(Courier *courier, const Ring *ring, const RingSlot *slot)
{
    DeviceOffer offer;
    if (!ring_device_offer(ring, &offer) || !ring_wanted(ring, slot) ||
        slot->batch->device_bytes > offer.slot_bytes)
        return STATUS_OK;
    if (!is_known(courier, &offer)) {
        close_slots(courier);
        courier->tried = true;
        courier->offer = offer;
        DeviceSlots *slots = NULL;
        TRY(device_slots_open(&offer, ring->segment.memory, ring->segment.bytes, &slots));
        courier->slots = slots;
    }
    if (courier->slots) {
        TRY(device_slots_write(courier->slots, slot->index, slot->payload, slot->batch->device_bytes));
        slot->batch->on_device = true;
    }
    return STATUS_OK;
}

void courier_deliver(Courier *courier, const Ring *ring, const RingSlot *slot)
{
    pthread_mutex_lock(&courier->lock);
    if (deliver(courier, ring, slot) != STATUS_OK) {
        stage_notice("%s; the trainer uploads its batches itself", error_message());
        close_slots(courier);
    }
    pthread_mutex_unlock(&courier->lock);
}
