/* Lists class folders and plain folders of images. */
#include "loader/datasets/folders.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "ipc/stage/notice.h"
#include "loader/datasets/shards.h"
#include "loader/datasets/walk.h"
#include "loader/image/decoder.h"

typedef struct {
    Catalog *catalog;
    const char *root;
    Text class_folder; /* of the latest sample, with its slash */
    int32_t class_number;
    int64_t loose;      /* images that are in no class folder */
    int64_t unreadable; /* images in formats that we do not read */
} Listing;

static bool is_one_of(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(word, words[i]) == 0)
            return true;
    return false;
}

bool folders_has_file(const char *root, const char *name)
{
    char *path = path_join(root, name);
    bool exists = file_exists(path);
    free(path);
    return exists;
}

static bool is_part_of_data_set(const char *folder)
{
    static const char *const words[] = {"train", "val",   "test", "image",
                                        "img",   "label", "mask", "segmentation"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasestr(path_name(folder), words[i]))
            return true;
    return false;
}

char *folders_find_near(const char *path, const char *const *names)
{
    enum { MOST_CLIMBS = 3 };
    char *folder = folder_exists(path) ? string_copy(path) : path_folder(path);
    char *found = NULL;
    for (int climbs = 0;; climbs++) {
        for (const char *const *name = names; *name && !found; name++)
            found = folders_has_file(folder, *name) ? path_join(folder, *name) : NULL;
        if (found || climbs == MOST_CLIMBS || !is_part_of_data_set(folder))
            break;
        char *above = path_folder(folder);
        free(folder);
        folder = above;
    }
    free(folder);
    return found;
}

static bool starts_as_an_image(const char *path)
{
    uint8_t start[DECODER_SIGNATURE_BYTES];
    int descriptor = -1;
    if (file_open(path, &descriptor) != STATUS_OK)
        return false;
    ssize_t bytes = read(descriptor, start, sizeof start);
    close(descriptor);
    return bytes > 0 && decoder_recognises(start, (size_t)bytes);
}

/* The name decides, so that a damaged image is reported and not overlooked. Only a file with no extension is
 * looked into. */
static bool is_image(Listing *listing, const char *path)
{
    static const char *const others[] = {".gif", ".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm", ".dng"};
    if (path_is_image(path))
        return true;
    const char *extension = path_extension(path);
    listing->unreadable += is_one_of(extension, others, COUNT_OF(others));
    return !extension[0] && starts_as_an_image(path);
}

static Status list_with(Listing *listing, WalkVisit *visit)
{
    catalog_set_root(listing->catalog, listing->root);
    Status status = walk_files(listing->root, visit, listing);
    text_free(&listing->class_folder);
    if (status == STATUS_OK && listing->unreadable > 0)
        stage_notice("%s: left out images in formats such as GIF or HEIC (%s); convert them to JPEG or PNG",
                     path_brief(listing->root), text_count(listing->unreadable).text);
    return status;
}

static Status enter_class(Listing *listing, const char *name, size_t length)
{
    Text *folder = &listing->class_folder;
    text_free(folder);
    text_add_bytes(folder, name, length);
    if (catalog_class(listing->catalog, folder->data, &listing->class_number) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "%s: %s", listing->root, error_message());
    text_add(folder, "/");
    return STATUS_OK;
}

static Status visit_classified(void *context, const char *path, const char *name)
{
    Listing *listing = context;
    if (!is_image(listing, path))
        return STATUS_OK;
    const char *slash = strchr(name, '/');
    if (!slash) {
        listing->loose++;
        return STATUS_OK;
    }
    const Text *folder = &listing->class_folder;
    if (folder->length == 0 || strncmp(name, folder->data, folder->length) != 0)
        TRY(enter_class(listing, name, (size_t)(slash - name)));
    catalog_add(listing->catalog, name, &listing->class_number, sizeof listing->class_number);
    return STATUS_OK;
}

/* Folders such as train/ and val/ would make a run that works and learns nonsense. */
static Status refuse_splits_as_classes(const Catalog *catalog, const char *root)
{
    static const char *const splits[] = {"train",      "training", "val",    "valid",
                                         "validation", "test",     "testing"};
    const char *training = NULL;
    for (int i = 0; i < catalog->classes.count; i++) {
        const char *name = catalog->classes.items[i];
        if (!is_one_of(name, splits, COUNT_OF(splits)))
            return STATUS_OK;
        if (strncasecmp(name, splits[0], strlen(splits[0])) == 0)
            training = name;
    }
    if (!training)
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "%s holds splits and not classes; set data.train to %s/%s", root, root,
                training);
}

Status folders_list_classes(Catalog *catalog, const char *root)
{
    if (shards_are_at(catalog, root))
        return shards_list_classes(catalog, root);
    Listing listing = {.catalog = catalog, .root = root};
    TRY(list_with(&listing, visit_classified));
    if (catalog->samples[catalog->split].count == 0)
        return FAIL(STATUS_BAD_INPUT, "%s holds no %s; put the images of each class in a folder of its name",
                    root, listing.loose > 0 ? "class folders" : "images");
    if (listing.loose > 0)
        stage_notice("%s: left out images that are in no class folder (%s)", path_brief(root),
                     text_count(listing.loose).text);
    return catalog->classes_fixed ? STATUS_OK : refuse_splits_as_classes(catalog, root);
}

static Status visit_unlabelled(void *context, const char *path, const char *name)
{
    Listing *listing = context;
    if (is_image(listing, path))
        catalog_add(listing->catalog, name, NULL, 0);
    return STATUS_OK;
}

Status folders_list_images(Catalog *catalog, const char *path)
{
    if (file_exists(path)) {
        char *folder = path_folder(path);
        catalog_set_root(catalog, folder);
        catalog_add(catalog, path_name(path), NULL, 0);
        free(folder);
        return STATUS_OK;
    }
    if (shards_are_at(catalog, path))
        return shards_list_images(catalog, path);
    size_t before = catalog->samples[catalog->split].count;
    TRY(list_with(&(Listing){.catalog = catalog, .root = path}, visit_unlabelled));
    if (catalog->samples[catalog->split].count == before)
        return FAIL(STATUS_BAD_INPUT, "%s holds no images; name image files, or a folder of them", path);
    return STATUS_OK;
}
