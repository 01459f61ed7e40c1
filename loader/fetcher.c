/* Finds a file's bytes or pixels by the cheapest way, and fills the cache. */
#include "loader/fetcher.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "ipc/stage/notice.h"

enum { LOOK_AHEAD_SAMPLES = 256 };

typedef struct {
    ImageSize size;
    uint8_t pixels[];
} CachedImage;

Toning fetcher_toning(const Settings *settings)
{
    const DataSettings *data = &settings->data;
    return (Toning){{data->pixel_range[0], data->pixel_range[1]}, .background = data->background};
}

void fetcher_init(Fetcher *fetcher, Source *source)
{
    *fetcher = (Fetcher){.source = source, .decoder = decoder_create()};
    decoder_set_toning(fetcher->decoder, fetcher_toning(source->settings));
}

void fetcher_free(Fetcher *fetcher)
{
    reader_release(&fetcher->own);
    decoder_destroy(fetcher->decoder);
    free(fetcher->scratch.memory);
    free(fetcher->derived.memory);
    free(fetcher->spare.memory);
    free(fetcher->decoded);
}

FileRead fetcher_plan_read(const Index *index, int64_t file)
{
    return (FileRead){.file = file, .path = index_path(index, file), .address = index_address(index, file)};
}

void fetcher_look_ahead(const Index *index, Split split, int64_t sample)
{
    if (!index->is_remote || sample % LOOK_AHEAD_SAMPLES != 0)
        return;
    Address addresses[LOOK_AHEAD_SAMPLES];
    size_t count = 0;
    for (int64_t i = sample; i < index->sample_counts[split] && i < sample + LOOK_AHEAD_SAMPLES; i++) {
        addresses[count] = index_address(index, index->samples[split][i].first_file);
        count += addresses[count].container.path && !index_continues(index, split, i);
    }
    pull_ahead(addresses, count);
}

/* A file that is missing along with its whole root is more likely unmounted than deleted. */
static Status judge_missing(const Fetcher *fetcher)
{
    const char *root = index_root(&fetcher->source->index, fetcher->file);
    if (!folder_exists(root))
        return FAIL(STATUS_FAILED, "the folder %s is no longer there", root);
    if (fetcher->source->brief->mode == MODE_TRAIN && !fetcher->quiet &&
        !atomic_exchange(&fetcher->source->has_lost_files, true))
        stage_notice("a file has vanished from the data, so this run can no longer be replayed exactly");
    return FAIL(STATUS_DAMAGED, "the file has vanished");
}

static Status judge_read(const Fetcher *fetcher, const FileRead *read)
{
    int error = read->error;
    if (read->complaint)
        return FAIL(read->verdict == STATUS_BAD_INPUT ? STATUS_FAILED : read->verdict, "%s", read->complaint);
    if (error == EFBIG)
        return FAIL(STATUS_DAMAGED, "the file is over the limit of %s",
                    text_size(READER_MAX_FILE_BYTES).text);
    if (error == ENOENT || error == ENOTDIR || error == ELOOP)
        return judge_missing(fetcher);
    return error == 0 ? STATUS_OK : FAIL_ERRNO(error, "it cannot be read");
}

Status fetcher_read_file(Fetcher *fetcher, int64_t file, const FileRead **read)
{
    fetcher->file = file;
    for (size_t i = 0; i < fetcher->ahead_count; i++) {
        *read = &fetcher->ahead[i];
        if ((*read)->file == file && (*read)->error == 0)
            return STATUS_OK;
    }
    *read = &fetcher->own;
    reader_release(&fetcher->own);
    fetcher->own = fetcher_plan_read(&fetcher->source->index, file);
    fetcher->on_disk = true;
    reader_read_now(&fetcher->own);
    Status status = judge_read(fetcher, &fetcher->own);
    fetcher->on_disk = false;
    return status;
}

/* Decodes all of the open image and caches it if it can. A file with faults is not trusted to decode alike in
 * whole and in part, so it is opened again, to be read as it is when there is no cache. */
static Status decode_whole(Fetcher *fetcher, const FileRead *read, ImageSize size)
{
    Image whole;
    TRY(decoder_read(fetcher->decoder, fetcher->shrink, rect_whole(size.decoded), &whole));
    if (!decoder_was_clean(fetcher->decoder)) {
        if (fetcher->source->brief->mode == MODE_CHECK && !fetcher->quiet)
            stage_notice("%s is used, but parts of its picture are corrupt", path_brief(read->path));
        return decoder_open(fetcher->decoder, read->data, read->bytes, &(ImageInfo){0});
    }

    fetcher->whole = whole;
    Cache *cache = &fetcher->source->cache;
    CachedImage *entry = cache_reserve(cache, sizeof *entry + image_bytes(size.decoded));
    if (entry) {
        entry->size = size;
        image_copy(whole, image_dense(entry->pixels, size.decoded));
        cache_publish(cache, fetcher->file, entry);
    }
    return STATUS_OK;
}

Status fetcher_open_image(Fetcher *fetcher, int64_t file, Split split, ShrinkLimit *limit, ImageSize *size)
{
    fetcher->file = file;
    CachedImage *cached = cache_find(&fetcher->source->cache, file);
    if (cached) {
        *size = cached->size;
        fetcher->whole = image_dense(cached->pixels, size->decoded);
        return STATUS_OK;
    }

    const FileRead *read = NULL;
    ImageInfo info;
    TRY(fetcher_read_file(fetcher, file, &read));
    TRY(decoder_open(fetcher->decoder, read->data, read->bytes, &info));
    double most = limit ? limit(fetcher->source->settings, split, info.extent) : 1;
    fetcher->shrink = 1;
    while (fetcher->shrink < info.max_shrink && fetcher->shrink * 2 <= most)
        fetcher->shrink *= 2;
    *size = (ImageSize){info.extent, extent_shrunk(info.extent, fetcher->shrink), info.orientation};
    fetcher->whole = (Image){0};
    bool checking = fetcher->source->brief->mode == MODE_CHECK;
    if (checking || cache_has_room(&fetcher->source->cache, sizeof *cached + image_bytes(size->decoded)))
        return decode_whole(fetcher, read, *size);
    return STATUS_OK;
}

Status fetcher_read_image(Fetcher *fetcher, Rect rect, Image *image)
{
    if (!fetcher->whole.pixels)
        return decoder_read(fetcher->decoder, fetcher->shrink, rect, image);
    *image = image_part(fetcher->whole, rect);
    return STATUS_OK;
}

Extent fetcher_measure_image(const Index *index, int64_t file)
{
    FileRead read = fetcher_plan_read(index, file);
    reader_read_now(&read);
    Extent extent = read.error ? (Extent){0} : decoder_measure(read.data, read.bytes);
    reader_release(&read);
    return extent;
}
