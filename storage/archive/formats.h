/* The listers. Each adds items to the table, and leaves finishing it to the caller. A message does not name
 * the archive, and gives way to the window's own failure. */
#ifndef STORAGE_ARCHIVE_FORMATS_H
#define STORAGE_ARCHIVE_FORMATS_H

#include "storage/archive/window.h"
#include "storage/contents.h"

/* Reads the directory at the archive's end, and no member. */
Status zip_list(ArchiveWindow *window, Contents *contents);

/* Goes from header to header, and keeps the label files that it passes as notes. */
Status tar_list(ArchiveWindow *window, Contents *contents);

#endif
