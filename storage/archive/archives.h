/* Lists zip and tar files, wherever they lie. */
#ifndef STORAGE_ARCHIVE_ARCHIVES_H
#define STORAGE_ARCHIVE_ARCHIVES_H

#include "storage/contents.h"

/* Whether a file of this name holds others, in a form that archives_list either reads or explains. */
bool archives_is_name(const char *path);

/* Refuses a name that promises what cannot be read in place, with the remedy. */
Status archives_check_name(const char *path);

/* Any thread may call this. Free `contents` whatever it returns. */
Status archives_list(const Container *archive, Contents *contents);

#endif
