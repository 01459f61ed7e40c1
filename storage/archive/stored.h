/* The tables of remote archives, kept on this machine so that none is listed twice. docs/formats.md has the
 * format. */
#ifndef STORAGE_ARCHIVE_STORED_H
#define STORAGE_ARCHIVE_STORED_H

#include "storage/contents.h"

/* False if there is none for this version of the archive, or it is damaged. */
bool stored_load(const Container *archive, Contents *contents);

/* One that cannot be written is simply made again the next time. */
void stored_save(const Container *archive, const Contents *contents);

/* What stored_load does once the checksum has passed. */
bool stored_parse(const Container *archive, const char *data, size_t bytes, Contents *contents);

#endif
