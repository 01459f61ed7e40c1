/* A table of contents: the names in an archive or under a bucket's prefix, and where the bytes of each are.
 *
 * Names are relative, with no ".", ".." or empty part, so none leads outside. A folder's name ends in a
 * slash; one that holds anything needs no item of its own. All zero is empty. */
#ifndef STORAGE_CONTENTS_H
#define STORAGE_CONTENTS_H

#include "base/file.h"
#include "base/text.h"
#include "storage/address.h"

/* Its name and note are offsets into the table's texts. */
typedef struct {
    uint64_t name;
    uint64_t note; /* an object's version, or all of a small member; 0: none */
    ByteRange range;
} ContentsItem;

typedef struct {
    ContentsItem *items; /* once finished: depth first, each folder's entries in byte order */
    size_t count;
    size_t capacity;
    Text texts;
    uint64_t strays; /* names that were left out because they lead outside */
    bool is_damaged; /* part of the archive could not be listed */
} Contents;

/* Takes any name. `note` may be NULL. */
void contents_add(Contents *contents, const char *name, ByteRange range, const char *note);

/* The target of a hard link starts from the top, and that of a symbolic link from the link's folder. */
void contents_add_link(Contents *contents, const char *name, const char *target, bool is_hard);

/* Sorts the items, keeps the last of each name, and replaces links by what they lead to within the table. */
Status contents_finish(Contents *contents);
void contents_free(Contents *contents);

static inline const char *contents_name(const Contents *contents, const ContentsItem *item)
{
    return contents->texts.data + item->name;
}

static inline const char *contents_note(const Contents *contents, const ContentsItem *item)
{
    return item->note ? contents->texts.data + item->note : NULL;
}

/* ---- Once it is finished. Folders are named without their slash here, and the top is "". ---- */

/* The file of that name, or NULL. */
const ContentsItem *contents_find(const Contents *contents, const char *name);

/* The items within a folder, at any depth, are those from `*first` to before the result. */
size_t contents_within(const Contents *contents, const char *folder, size_t *first);

bool contents_has_folder(const Contents *contents, const char *name);

/* Adds the names directly within the folder. */
void contents_list(const Contents *contents, const char *folder, FolderListing *listing);

#endif
