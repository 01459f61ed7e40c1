/* Keeps a folder of cached files within its bound, for all the processes that write there.
 *
 * Room is made by deleting the files that have gone unused the longest, but none that has been used since
 * this process began. Under a shuffle every sample is as likely to come next, so data that does not fit is
 * best served by keeping what came first. */
#ifndef STORAGE_REMOTE_LEDGER_H
#define STORAGE_REMOTE_LEDGER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Takes room from what this process has drawn, if that suffices. */
bool ledger_spend(uint64_t bytes);

typedef enum { ROOM_TAKEN, ROOM_TOO_SMALL, ROOM_NONE } Room;

/* Takes room from the folder's, with some to spare. A negative `limit` is half of what the cache could take.
 */
Status ledger_draw(const char *folder, int64_t limit, uint64_t bytes, Room *room);

void ledger_mark_used(int descriptor);

#endif
