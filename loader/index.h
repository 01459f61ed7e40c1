/* The index: every sample's files and annotation, in one read-only segment.
 *
 * It is built once for each launch, so a restarted loader lists no folder and sees the same samples whatever
 * has happened to the data since. What an annotation means is up to the task. */
#ifndef LOADER_INDEX_H
#define LOADER_INDEX_H

#include "ipc/batch.h"
#include "ipc/segment.h"
#include "storage/address.h"

enum { INDEX_ALIGNMENT = 4 }; /* of annotations */

/* Names and annotations are given as offsets into the index's heap. */
typedef struct {
    uint64_t root; /* the folder that was searched, or that a list's names start from */
    uint64_t name; /* relative to it, or absolute */
} IndexFile;

/* Where a file's bytes are, if not in a file of that name. */
typedef struct {
    uint64_t container; /* its size, its version and its path, one after the other; 0: there is none */
    ByteRange range;
} IndexPlace;

typedef struct {
    uint64_t annotation;
    uint32_t annotation_bytes;
    uint32_t file_count; /* at least 1 */
    int64_t first_file;
} IndexSample;

typedef struct {
    Segment segment;
    Dataset dataset;
    const IndexSample *samples[SPLIT_COUNT];
    int64_t sample_counts[SPLIT_COUNT];
    const IndexFile *files;
    const IndexPlace *places; /* by file; NULL if all are loose */
    int64_t file_count;
    bool is_remote; /* in part, at least */
    const char *heap;
    size_t heap_bytes;
} Index;

/* Fills the segment from an index that lies in ordinary memory, and marks it complete last. */
Status index_write(int descriptor, const Index *draft);

/* False for a segment that is empty, or whose writer was killed. */
bool index_is_complete(int descriptor);

Status index_open(int descriptor, Index *index);
void index_close(Index *index);

/* The caller frees it. */
char *index_path(const Index *index, int64_t file);

/* A loose file's has no container path. */
Address index_address(const Index *index, int64_t file);

static inline const char *index_root(const Index *index, int64_t file)
{
    return index->heap + index->files[file].root;
}

static inline const char *index_name(const Index *index, int64_t file)
{
    return index->heap + index->files[file].name;
}

/* Whether a sample is a further part of the same files as the one before it. */
static inline bool index_continues(const Index *index, Split split, int64_t sample)
{
    return sample > 0 && sample < index->sample_counts[split] &&
           index->samples[split][sample].first_file == index->samples[split][sample - 1].first_file;
}

static inline const void *index_annotation(const Index *index, const IndexSample *sample)
{
    return index->heap + sample->annotation;
}

#endif
