/* Finds a file's bytes or pixels by the cheapest way, and fills the cache. */
#include "loader/workbench.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "ipc/stage/notice.h"

typedef struct {
    ImageSize size;
    uint8_t pixels[];
} CachedImage;

Toning workbench_toning(const Settings *settings)
{
    const DataSettings *data = &settings->data;
    return (Toning){{data->pixel_range[0], data->pixel_range[1]}, .background = data->background};
}

void workbench_init(Workbench *bench, Source *source)
{
    *bench = (Workbench){.source = source, .decoder = decoder_create()};
    decoder_set_toning(bench->decoder, workbench_toning(source->settings));
}

void workbench_free(Workbench *bench)
{
    reader_release(&bench->own);
    decoder_destroy(bench->decoder);
    free(bench->scratch.memory);
    free(bench->mask.memory);
    free(bench->decoded);
}

/* A file that is missing along with its whole root is more likely unmounted than deleted. */
static Status judge_missing(const Workbench *bench)
{
    const char *root = index_root(&bench->source->index, bench->file);
    if (!folder_exists(root))
        return FAIL(STATUS_FAILED, "the folder %s is no longer there", root);
    if (bench->source->brief->mode == MODE_TRAIN && !bench->quiet &&
        !atomic_exchange(&bench->source->has_lost_files, true))
        stage_notice("a file has vanished from the data, so this run can no longer be replayed exactly");
    return FAIL(STATUS_DAMAGED, "the file has vanished");
}

static Status judge_read(const Workbench *bench, int error)
{
    if (error == EFBIG)
        return FAIL(STATUS_DAMAGED, "the file is over the limit of %s",
                    text_size(READER_MAX_FILE_BYTES).text);
    if (error == ENOENT || error == ENOTDIR || error == ELOOP)
        return judge_missing(bench);
    return error == 0 ? STATUS_OK : FAIL_ERRNO(error, "it cannot be read");
}

Status workbench_read_file(Workbench *bench, int64_t file, const FileRead **read)
{
    bench->file = file;
    for (size_t i = 0; i < bench->ahead_count; i++) {
        *read = &bench->ahead[i];
        if ((*read)->file == file && (*read)->error == 0)
            return STATUS_OK;
    }
    *read = &bench->own;
    reader_release(&bench->own);
    bench->own.path = index_path(&bench->source->index, file);
    bench->on_disk = true;
    reader_read_now(&bench->own);
    Status status = judge_read(bench, bench->own.error);
    bench->on_disk = false;
    return status;
}

/* Decodes all of the open image and caches it if it can. A file with faults is not trusted to decode alike in
 * whole and in part, so it is opened again, to be read as it is when there is no cache. */
static Status decode_whole(Workbench *bench, const FileRead *read, ImageSize size)
{
    Image whole;
    TRY(decoder_read(bench->decoder, bench->shrink, region_whole(size.decoded), &whole));
    if (!decoder_was_clean(bench->decoder)) {
        if (bench->source->brief->mode == MODE_CHECK && !bench->quiet)
            stage_notice("%s is used, but parts of its picture are corrupt", path_brief(read->path));
        return decoder_open(bench->decoder, read->data, read->bytes, &(ImageInfo){0});
    }

    bench->whole = whole;
    Cache *cache = &bench->source->cache;
    CachedImage *entry = cache_reserve(cache, sizeof *entry + image_bytes(size.decoded));
    if (entry) {
        entry->size = size;
        image_copy(whole, image_dense(entry->pixels, size.decoded));
        cache_publish(cache, bench->file, entry);
    }
    return STATUS_OK;
}

Status workbench_open_image(Workbench *bench, int64_t file, Split split, ShrinkLimit *limit, ImageSize *size)
{
    bench->file = file;
    CachedImage *cached = cache_find(&bench->source->cache, file);
    if (cached) {
        *size = cached->size;
        bench->whole = image_dense(cached->pixels, size->decoded);
        return STATUS_OK;
    }

    const FileRead *read = NULL;
    ImageInfo info;
    TRY(workbench_read_file(bench, file, &read));
    TRY(decoder_open(bench->decoder, read->data, read->bytes, &info));
    double most = limit ? limit(bench->source->settings, split, info.extent) : 1;
    bench->shrink = 1;
    while (bench->shrink < info.max_shrink && bench->shrink * 2 <= most)
        bench->shrink *= 2;
    *size = (ImageSize){info.extent, extent_shrunk(info.extent, bench->shrink), info.orientation};
    bench->whole = (Image){0};
    bool checking = bench->source->brief->mode == MODE_CHECK;
    if (checking || cache_has_room(&bench->source->cache, sizeof *cached + image_bytes(size->decoded)))
        return decode_whole(bench, read, *size);
    return STATUS_OK;
}

Status workbench_read_image(Workbench *bench, Region region, Image *image)
{
    if (!bench->whole.pixels)
        return decoder_read(bench->decoder, bench->shrink, region, image);
    *image = image_part(bench->whole, region);
    return STATUS_OK;
}

Extent workbench_measure_image(const Index *index, int64_t file)
{
    FileRead read = {.path = index_path(index, file)};
    reader_read_now(&read);
    Extent extent = read.error ? (Extent){0} : decoder_measure(read.data, read.bytes);
    reader_release(&read);
    return extent;
}
