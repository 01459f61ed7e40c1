/* What one thread loads samples with: a task asks it for files and pixels, and cannot tell whether they come
 * from the cache, from a read that was started ahead or from the disk.
 *
 * STATUS_DAMAGED makes the sample bad, and STATUS_FAILED is worth another try. The message is a bare reason
 * that concerns `file`. */
#ifndef LOADER_FETCHER_H
#define LOADER_FETCHER_H

#include "loader/image/decoder.h"
#include "loader/reader.h"
#include "loader/source.h"

/* The most that an image of this size may be shrunk by while it is decoded. It must not vary between the
 * draws of one file, and the settings that it reads belong in the cache's fingerprint (source.c, or the
 * task's). */
typedef double ShrinkLimit(const Settings *settings, Split split, Extent extent);

/* An upright image. */
typedef struct {
    Extent full;
    Extent decoded;
    Orientation orientation; /* that has been applied */
} ImageSize;

typedef struct {
    Source *source;
    const FileRead *ahead; /* files that have been read for the samples at hand */
    size_t ahead_count;
    int64_t file;         /* the latest one asked for */
    _Atomic bool on_disk; /* the thread is waiting for a file */
    bool quiet;           /* its samples are loaded elsewhere too, so it draws no notices */
    Scratch scratch;      /* for the task */
    Scratch derived;      /* what the task has made of the latest file, unless that is cached */
    Scratch spare;        /* for a row's partner that is not of its batch */

    FileRead own;
    Decoder *decoder;
    int shrink;
    Image whole;   /* the open image, if all of it is in memory */
    void *decoded; /* the latest file that the task decoded itself; freed with the fetcher */
} Fetcher;

/* What a new fetcher's decoder has. */
Toning fetcher_toning(const Settings *settings);

void fetcher_init(Fetcher *fetcher, Source *source);
void fetcher_free(Fetcher *fetcher);

/* A read that has yet to be started. */
FileRead fetcher_plan_read(const Index *index, int64_t file);

/* For a pass that has no readers and takes the samples in order: to be called for each, so that remote ones
 * come in bulk. */
void fetcher_look_ahead(const Index *index, Split split, int64_t sample);

/* Valid until the next file is asked for. */
Status fetcher_read_file(Fetcher *fetcher, int64_t file, const FileRead **read);

/* `limit` may be NULL, for the full size. */
Status fetcher_open_image(Fetcher *fetcher, int64_t file, Split split, ShrinkLimit *limit, ImageSize *size);

/* Once for each image opened: a rectangle at the decoded size, not to be written to. */
Status fetcher_read_image(Fetcher *fetcher, Rect rect, Image *image);

/* While the index is built, before there is a fetcher: decoder_measure of a file. */
Extent fetcher_measure_image(const Index *index, int64_t file);

#endif
