/* The shared memory that a launch asks for, and the copies into it that run in the background. A copy spoils
 * its target as it starts, and arrives only when its thread waits for it. */
#include <stdalign.h>

#include "tests/emulation/emulation.h"
#include "tests/emulation/threads.h"

enum { COPY_BYTES = 16, MOST_COPIES = 64 };

typedef struct {
    void *to;
    const void *from;
    unsigned group;
} Copy;

typedef struct {
    Copy items[MOST_COPIES];
    unsigned started;
    unsigned arrived;
    unsigned groups;
} Copies;

static Copies copies[MAX_THREADS];
static alignas(COPY_BYTES) char room[MOST_SHARED_BYTES];
static size_t room_bytes;

void shared_begin_block(size_t bytes, unsigned threads)
{
    room_bytes = bytes;
    memset(room, POISON_BYTE, bytes);
    for (unsigned i = 0; bytes > 0 && i < threads; i++)
        copies[i].arrived = copies[i].started;
}

void *emulated_shared_room(size_t bytes)
{
    require(bytes <= room_bytes, "a kernel uses more shared memory than its launch asked for");
    return room;
}

void emulated_copy_start(void *to, const void *from)
{
    Copies *own = &copies[emulated_thread_number()];
    require(has_bf16(), "this card has no copies in the background");
    require(((uintptr_t)to | (uintptr_t)from) % COPY_BYTES == 0, "a copy is misaligned");
    require(own->started - own->arrived < MOST_COPIES, "too many copies are under way");
    own->items[own->started++ % MOST_COPIES] = (Copy){to, from, own->groups};
    memset(to, POISON_BYTE, COPY_BYTES);
}

void emulated_copies_close(void)
{
    copies[emulated_thread_number()].groups++;
}

void emulated_copies_await(unsigned pending)
{
    static const char zeros[COPY_BYTES];
    for (Copies *own = &copies[emulated_thread_number()]; own->arrived != own->started; own->arrived++) {
        const Copy *copy = &own->items[own->arrived % MOST_COPIES];
        if (own->groups - copy->group <= pending)
            return;
        memcpy(copy->to, copy->from ? copy->from : zeros, COPY_BYTES);
    }
}
