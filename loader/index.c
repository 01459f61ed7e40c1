/* The index's segment: a header, then the samples of each split, the files, their places, the heap and the
 * class names. */
#include "loader/index.h"

#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

typedef struct {
    bool complete;
    bool unlabelled;
    bool assessed;
    bool has_places;
    bool is_remote;
    int class_count;
    int64_t sample_counts[SPLIT_COUNT];
    int64_t file_count;
    int64_t largest_sample;
    size_t heap_bytes;
    uint64_t hash;
} IndexHeader;

typedef struct {
    const void *data;
    size_t bytes;
} Section;

static const char purpose[] = "the index of the data";

static uint64_t hash_text(const char *text, uint64_t hash)
{
    return XXH3_64bits_withSeed(text, strlen(text) + 1, hash);
}

/* The roots are left out, so the data may move. */
static uint64_t hash_contents(const Index *index)
{
    uint64_t hash = XXH3_64bits(index->sample_counts, sizeof index->sample_counts);
    for (int i = 0; i < index->dataset.class_count; i++)
        hash = hash_text(index->dataset.classes[i], hash);
    for (int split = 0; split < SPLIT_COUNT; split++) {
        for (int64_t i = 0; i < index->sample_counts[split]; i++) {
            const IndexSample *sample = &index->samples[split][i];
            for (int64_t file = 0; !index_continues(index, split, i) && file < sample->file_count; file++)
                hash = hash_text(index_name(index, sample->first_file + file), hash);
            hash = XXH3_64bits_withSeed(index_annotation(index, sample), sample->annotation_bytes, hash);
        }
    }
    return hash;
}

static Status write_sections(int descriptor, const Section *sections, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += sections[i].bytes;
    TRY(segment_reserve(descriptor, bytes, purpose));
    size_t offset = 0;
    for (size_t i = 0; i < count; offset += sections[i++].bytes)
        TRY(file_write_at(descriptor, sections[i].data, sections[i].bytes, offset, purpose));
    return file_write_at(descriptor, &(bool){true}, sizeof(bool), offsetof(IndexHeader, complete), purpose);
}

Status index_write(int descriptor, const Index *draft)
{
    IndexHeader header = {
        .unlabelled = draft->dataset.unlabelled,
        .assessed = draft->dataset.assessed,
        .has_places = draft->places != NULL,
        .is_remote = draft->is_remote,
        .class_count = draft->dataset.class_count,
        .sample_counts = {draft->sample_counts[SPLIT_TRAIN], draft->sample_counts[SPLIT_VAL]},
        .file_count = draft->file_count,
        .largest_sample = draft->dataset.largest_sample,
        .heap_bytes = draft->heap_bytes,
        .hash = hash_contents(draft),
    };
    Text classes = {0};
    for (int i = 0; i < header.class_count; i++)
        text_add_bytes(&classes, draft->dataset.classes[i], strlen(draft->dataset.classes[i]) + 1);
    const Section sections[] = {
        {&header, sizeof header},
        {draft->samples[SPLIT_TRAIN], (size_t)header.sample_counts[SPLIT_TRAIN] * sizeof(IndexSample)},
        {draft->samples[SPLIT_VAL], (size_t)header.sample_counts[SPLIT_VAL] * sizeof(IndexSample)},
        {draft->files, (size_t)header.file_count * sizeof(IndexFile)},
        {draft->places, header.has_places ? (size_t)header.file_count * sizeof(IndexPlace) : 0},
        {draft->heap, header.heap_bytes},
        {classes.data, classes.length},
    };
    Status status = write_sections(descriptor, sections, COUNT_OF(sections));
    text_free(&classes);
    return status;
}

bool index_is_complete(int descriptor)
{
    IndexHeader header;
    return pread(descriptor, &header, sizeof header, 0) == sizeof header && header.complete;
}

Status index_open(int descriptor, Index *index)
{
    *index = (Index){0};
    if (!index_is_complete(descriptor))
        return FAIL(STATUS_FAILED, "%s has not been built", purpose);
    TRY(segment_map(descriptor, false, &index->segment));
    const IndexHeader *header = index->segment.memory;
    const IndexSample *samples = (const IndexSample *)(header + 1);
    for (int split = 0; split < SPLIT_COUNT; split++) {
        index->samples[split] = samples;
        index->sample_counts[split] = header->sample_counts[split];
        samples += header->sample_counts[split];
    }
    index->files = (const IndexFile *)samples;
    index->file_count = header->file_count;
    const IndexPlace *places = (const IndexPlace *)(index->files + index->file_count);
    index->places = header->has_places ? places : NULL;
    index->is_remote = header->is_remote;
    index->heap = (const char *)(places + (header->has_places ? index->file_count : 0));
    index->heap_bytes = header->heap_bytes;

    Dataset *dataset = &index->dataset;
    *dataset = (Dataset){
        .train_samples = header->sample_counts[SPLIT_TRAIN],
        .val_samples = header->sample_counts[SPLIT_VAL],
        .largest_sample = header->largest_sample,
        .class_count = header->class_count,
        .classes = memory_new((size_t)header->class_count, sizeof(char *)),
        .unlabelled = header->unlabelled,
        .assessed = header->assessed,
    };
    snprintf(dataset->index_hash, sizeof dataset->index_hash, "%016llx", (unsigned long long)header->hash);
    const char *name = index->heap + index->heap_bytes;
    for (int i = 0; i < dataset->class_count; i++, name += strlen(name) + 1)
        dataset->classes[i] = string_copy(name);
    return STATUS_OK;
}

void index_close(Index *index)
{
    dataset_free(&index->dataset);
    segment_unmap(&index->segment);
}

char *index_path(const Index *index, int64_t file)
{
    return path_join(index_root(index, file), index_name(index, file));
}

Address index_address(const Index *index, int64_t file)
{
    const IndexPlace *place = index->places ? &index->places[file] : NULL;
    if (!place || place->container == 0)
        return (Address){0};
    Container container = {.version = index->heap + place->container + sizeof container.bytes};
    container.path = container.version + strlen(container.version) + 1;
    memcpy(&container.bytes, index->heap + place->container, sizeof container.bytes);
    return (Address){container, place->range};
}
