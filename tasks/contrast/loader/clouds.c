/* Lists point clouds. */
#include "tasks/contrast/loader/clouds.h"

#include <stdlib.h>
#include <strings.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/npy.h"
#include "base/path.h"
#include "ipc/stage/beat.h"
#include "ipc/stage/notice.h"
#include "loader/datasets/folders.h"
#include "loader/datasets/spelling.h"
#include "loader/datasets/walk.h"
#include "loader/reader.h"
#include "tasks/contrast/cloud/cloud.h"

typedef struct {
    Catalog *catalog;
    const char *path;
    char *folder; /* that a list's names start from */
    int64_t found;
    int64_t missing;
    int64_t pictures; /* PNG files passed over for want of a camera */
} Listing;

/* ---- Folders ---- */

static Status visit(void *context, const char *path, const char *name)
{
    Listing *listing = context;
    Catalog *catalog = listing->catalog;
    bool has_camera = catalog->settings->tasks.contrast.data.intrinsics[CAMERA_FX] > 0;
    listing->pictures += cloud_is_depth_name(path) && !has_camera;
    if (!cloud_is_name(path) && !(cloud_is_depth_name(path) && has_camera))
        return STATUS_OK;
    int32_t label = -1;
    if (strchr(name, '/')) {
        char *folder = string_format("%.*s", (int)strcspn(name, "/"), name);
        catalog->classes_fixed = false; /* validation may have classes of its own */
        Status status = catalog_class(catalog, folder, &label);
        free(folder);
        TRY(status);
    }
    catalog_add(catalog, name, &label, label < 0 ? 0 : sizeof label);
    listing->found++;
    return STATUS_OK;
}

static Status list_folder(Listing *listing)
{
    catalog_set_root(listing->catalog, listing->path);
    TRY(walk_files(listing->path, visit, listing));
    if (listing->found == 0)
        return FAIL(STATUS_BAD_INPUT, "%s holds no .npy, .ply or .bin clouds%s", listing->path,
                    listing->pictures
                        ? "; if its PNG files are depth images, set data.intrinsics = [fx, fy, cx, cy]"
                        : "; name a folder of them, or a list");
    if (listing->pictures > 0)
        stage_notice("%s: left out PNG files (%s); if they are depth images, set data.intrinsics",
                     path_brief(listing->path), text_count(listing->pictures).text);
    return STATUS_OK;
}

/* ---- Lists ---- */

/* A list may come from another machine, so a name that leads nowhere is tried with slashes for backslashes,
 * and without its leading folders. */
static const char *find_named(const Listing *listing, char *name)
{
    if (folders_has_file(listing->folder, name))
        return name;
    spelling_use_slashes(name);
    for (const char *rest = name; *rest; rest += strspn(rest, "/")) {
        if (folders_has_file(listing->folder, rest))
            return rest;
        rest += strcspn(rest, "/");
    }
    return NULL;
}

/* A file that is missing becomes a bad sample. */
static void add_named(Listing *listing, char *name)
{
    stage_beat();
    const char *found = find_named(listing, name);
    catalog_add(listing->catalog, found ? found : name, NULL, 0);
    listing->found += found != NULL;
    listing->missing += !found;
}

/* A name a line, perhaps in quotes; # starts a line of comment. */
static void list_lines(Listing *listing, char *text)
{
    char *rest = NULL;
    for (char *line = strtok_r(text, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        line += strspn(line, " \t");
        spelling_trim_end(line, " \t\x1a");
        size_t length = strlen(line);
        if (length == 0 || line[0] == '#')
            continue;
        if (length > 2 && line[0] == '"' && line[length - 1] == '"') {
            line[length - 1] = '\0';
            line++;
        }
        add_named(listing, line);
    }
}

/* An array that proves to be a cloud is its own list. */
static Status list_contents(Listing *listing, char **data, size_t bytes)
{
    Npy array;
    if (!npy_recognises((const uint8_t *)*data, bytes) && !cloud_is_name(listing->path)) {
        TRY(encoding_convert(listing->path, "", data, &bytes));
        list_lines(listing, *data);
    } else if (npy_parse((const uint8_t *)*data, bytes, &array) != STATUS_OK) {
        return FAIL(STATUS_BAD_INPUT, "%s: %s", listing->path, error_message());
    } else if (!npy_holds_strings(&array)) {
        catalog_add(listing->catalog, path_name(listing->path), NULL, 0);
        return STATUS_OK;
    } else {
        for (int64_t i = 0; i < shape_count(array.shape); i++) {
            char *name = npy_string(&array, i);
            add_named(listing, name);
            free(name);
        }
    }
    if (listing->found == 0)
        return FAIL(STATUS_BAD_INPUT, "%s names no file that exists; list one cloud a line, relative to %s",
                    listing->path, listing->folder);
    if (listing->missing > 0)
        stage_notice("%s names files that do not exist (%s); `launch check` lists them",
                     path_brief(listing->path), text_count(listing->missing).text);
    return STATUS_OK;
}

static Status list_file(Listing *listing)
{
    catalog_set_root(listing->catalog, listing->folder);
    if (strcasecmp(path_extension(listing->path), ".npy") != 0 &&
        (cloud_is_name(listing->path) || cloud_is_depth_name(listing->path))) {
        catalog_add(listing->catalog, path_name(listing->path), NULL, 0);
        return STATUS_OK;
    }
    char *data = NULL;
    size_t bytes = 0;
    TRY(file_read(listing->path, READER_MAX_FILE_BYTES, &data, &bytes));
    Status status = list_contents(listing, &data, bytes);
    free(data);
    return status;
}

Status clouds_list(Catalog *catalog, const char *path)
{
    Listing listing = {.catalog = catalog, .path = path, .folder = path_folder(path)};
    Status status = folder_exists(path) ? list_folder(&listing) : list_file(&listing);
    free(listing.folder);
    return status;
}
