/* Finds the trees of frames and masks, and pairs their files by name. */
#include "tasks/segment/loader/videos.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "ipc/stage/notice.h"
#include "loader/datasets/spelling.h"
#include "loader/datasets/walk.h"

#define FRAMES_FOLDER "JPEGImages"

enum { MOST_LIST_BYTES = 256 * 1000 * 1000, MOST_LIST_DEPTH = 4 };

/* The image files under a folder. A file's key is its name there without the extension. */
typedef struct {
    char *folder; /* NULL: this track has no files */
    bool lossless_only;
    Names keys;
    char **names; /* by key */
    size_t capacity;
} Tree;

typedef struct {
    Catalog *catalog;
    Tree trees[VIDEO_TRACKS];
    bool is_one_video;  /* images at the top of the tree are its frames, and not stills */
    const char *prefix; /* of the frames' names in the index */
    Names videos;       /* the key of a folder, or of a still */
    Names wanted;       /* empty: all */
    int64_t unmasked;
    const char *uneven[2]; /* the first neighbouring frames that strverscmp puts the other way round */
} Listing;

/* ---- Trees ---- */

static bool is_jpeg_name(const char *name)
{
    return strncasecmp(path_extension(name), ".j", strlen(".j")) == 0;
}

static Status tree_add(void *context, const char *path, const char *name)
{
    Tree *tree = context;
    if (!path_is_image(name) || (tree->lossless_only && is_jpeg_name(name)))
        return STATUS_OK;
    char *key = string_format("%.*s", (int)(path_extension(name) - name), name);
    int known = tree->keys.count;
    int number = names_add(&tree->keys, key);
    free(key);
    if (number < known)
        return FAIL(STATUS_BAD_INPUT, "%s and %s stand for the same frame; remove one", path,
                    path_name(tree->names[number]));
    tree->names = memory_grow(tree->names, &tree->capacity, (size_t)number + 1, sizeof *tree->names);
    tree->names[number] = string_copy(name);
    return STATUS_OK;
}

/* JPEG's losses would turn a mask's background into objects. */
static Status read_tree(Listing *listing, Track track)
{
    Tree *tree = &listing->trees[track];
    tree->lossless_only = track != TRACK_IMAGE;
    return tree->folder ? walk_files(tree->folder, tree_add, tree) : STATUS_OK;
}

static void listing_free(Listing *listing)
{
    for (Tree *tree = listing->trees; tree < listing->trees + VIDEO_TRACKS; tree++) {
        for (int i = 0; i < tree->keys.count; i++)
            free(tree->names[i]);
        free(tree->names);
        names_free(&tree->keys);
        free(tree->folder);
    }
    names_free(&listing->videos);
    names_free(&listing->wanted);
}

/* ---- Where the trees are ---- */

/* The first of the named folders that exists within `parent`, or NULL. */
static char *first_folder(const char *parent, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *folder = path_join(parent, names[i]);
        if (folder_exists(folder))
            return folder;
        free(folder);
    }
    return NULL;
}

/* DAVIS has a folder for each resolution. NULL if `root` has no frames. */
static char *frames_within(const char *root)
{
    static const char *const places[] = {FRAMES_FOLDER "/480p", FRAMES_FOLDER "/Full-Resolution",
                                         FRAMES_FOLDER "/1080p", FRAMES_FOLDER};
    return first_folder(root, places, COUNT_OF(places));
}

static char *frames_above(const char *list)
{
    char *frames = NULL;
    char *folder = string_copy(list);
    for (int level = 0; level < MOST_LIST_DEPTH && !frames; level++) {
        char *parent = path_folder(folder);
        free(folder);
        folder = parent;
        frames = frames_within(folder);
    }
    free(folder);
    return frames;
}

/* The folder of the frames with `name` in place of JPEGImages, or of its last part if it has no such. NULL if
 * that does not exist. */
static char *folder_beside(const char *frames, const char *name)
{
    const char *part = path_name(frames);
    for (const char *at = frames; (at = strstr(at, "/" FRAMES_FOLDER)); at++)
        part = at + 1;
    char *folder = string_format("%.*s%s%s", (int)(part - frames), frames, name, part + strcspn(part, "/"));
    if (folder_exists(folder))
        return folder;
    free(folder);
    return NULL;
}

static Status find_frames_of_list(Listing *listing, const char *list)
{
    const char *given = listing->catalog->settings->data.images;
    char *frames = given[0] ? string_copy(given) : frames_above(list);
    if (!frames)
        return FAIL(STATUS_BAD_INPUT,
                    "there is no " FRAMES_FOLDER " folder above %s; set data.images to the "
                    "folder that holds a folder of frames for each video",
                    list);
    listing->trees[TRACK_IMAGE].folder = frames;
    return STATUS_OK;
}

static Status find_frames_of_folder(Listing *listing, const char *path)
{
    char *frames = frames_within(path);
    if (!frames && !strstr(path, "/" FRAMES_FOLDER))
        return FAIL(STATUS_BAD_INPUT,
                    "%s holds no " FRAMES_FOLDER " folder; name a folder that does, such as "
                    "YouTube-VOS's train, or a list such as DAVIS's ImageSets/2017/train.txt",
                    path);
    listing->trees[TRACK_IMAGE].folder = frames ? frames : string_copy(path);
    return STATUS_OK;
}

static Status find_truth(Listing *listing)
{
    static const char *const usual[] = {"Annotations_unsupervised", "SegmentationClass", "Annotations"};
    const char *given = listing->catalog->settings->data.masks;
    const char *frames = listing->trees[TRACK_IMAGE].folder;
    char **masks = &listing->trees[TRACK_TRUTH].folder;
    for (size_t i = 0; i < COUNT_OF(usual) && !*masks; i++)
        *masks = folder_beside(frames, given[0] ? given : usual[i]);
    return *masks ? STATUS_OK
                  : FAIL(STATUS_BAD_INPUT,
                         "the frames in %s have no %s folder beside them; set data.masks to the "
                         "name of the folder of masks",
                         frames, given[0] ? given : "Annotations");
}

static Status find_guidance(Listing *listing)
{
    const char *name = listing->catalog->settings->tasks.segment.data.guidance;
    const char *frames = listing->trees[TRACK_IMAGE].folder;
    if (name[0] && !(listing->trees[TRACK_GUIDANCE].folder = folder_beside(frames, name)))
        return FAIL(STATUS_BAD_INPUT,
                    "the frames in %s have no %s folder beside them, which data.guidance asks for; "
                    "make one, even if it is empty",
                    frames, name);
    return STATUS_OK;
}

/* ---- Videos ---- */

typedef struct {
    const char *key;
    int video;
} Frame;

static int compare_frames(const void *a, const void *b)
{
    const Frame *first = a;
    const Frame *second = b;
    return first->video != second->video ? first->video - second->video
                                         : spelling_compare(path_name(first->key), path_name(second->key));
}

/* All frames, video by video and in order. The caller frees them. */
static Frame *sort_frames(Listing *listing)
{
    const Names *keys = &listing->trees[TRACK_IMAGE].keys;
    Frame *frames = memory_new((size_t)keys->count, sizeof *frames);
    for (int i = 0; i < keys->count; i++) {
        const char *key = keys->items[i];
        char *video = strchr(key, '/') || listing->is_one_video ? path_folder(key) : string_copy(key);
        frames[i] = (Frame){key, names_add(&listing->videos, video)};
        free(video);
    }
    qsort(frames, (size_t)keys->count, sizeof *frames, compare_frames);
    return frames;
}

static const char *name_in(const Tree *tree, const char *key)
{
    int number = names_find(&tree->keys, key);
    return number < 0 ? "" : tree->names[number];
}

static void note_uneven_frames(Listing *listing, const Frame *frames, int count)
{
    for (int i = 1; i < count && !listing->uneven[0]; i++) {
        if (strverscmp(frames[i - 1].key, frames[i].key) > 0) {
            listing->uneven[0] = frames[i - 1].key;
            listing->uneven[1] = frames[i].key;
        }
    }
}

static void add_video(Listing *listing, const uint64_t roots[VIDEO_TRACKS], const Frame *frames, int count)
{
    Catalog *catalog = listing->catalog;
    bool masked = !listing->trees[TRACK_TRUTH].folder;
    for (int i = 0; i < count && !masked; i++)
        masked = name_in(&listing->trees[TRACK_TRUTH], frames[i].key)[0];
    listing->unmasked += !masked;
    if (masked)
        note_uneven_frames(listing, frames, count);
    for (int i = 0; masked && i < count; i++) {
        for (Track track = 0; track < VIDEO_TRACKS; track++) {
            char *name = string_format("%s%s", track == TRACK_IMAGE ? listing->prefix : "",
                                       name_in(&listing->trees[track], frames[i].key));
            catalog->root = roots[track];
            if (i == 0 && track == TRACK_IMAGE)
                catalog_add(catalog, name, NULL, 0);
            else
                catalog_add_file(catalog, name);
            free(name);
        }
    }
}

/* `frames_root` and the prefix together lead to the tree of frames. */
static void add_videos(Listing *listing, const char *frames_root)
{
    uint64_t roots[VIDEO_TRACKS];
    for (Track track = 0; track < VIDEO_TRACKS; track++) {
        const char *folder = listing->trees[track].folder;
        catalog_set_root(listing->catalog, track == TRACK_IMAGE || !folder ? frames_root : folder);
        roots[track] = listing->catalog->root;
    }
    Frame *frames = sort_frames(listing);
    int count = listing->trees[TRACK_IMAGE].keys.count;
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && frames[end].video == frames[first].video)
            end++;
        if (listing->wanted.count == 0 ||
            names_find(&listing->wanted, listing->videos.items[frames[first].video]) >= 0)
            add_video(listing, roots, frames + first, end - first);
    }
    free(frames);
}

static Status read_trees(Listing *listing)
{
    for (Track track = 0; track < VIDEO_TRACKS; track++)
        TRY(read_tree(listing, track));
    if (listing->trees[TRACK_IMAGE].keys.count == 0)
        return FAIL(STATUS_BAD_INPUT,
                    "%s holds no images; it should hold the frames, a folder for each video",
                    listing->trees[TRACK_IMAGE].folder);
    return STATUS_OK;
}

/* ---- Lists ---- */

/* A line is a video's name, or as in DAVIS 2016 the paths of one frame and its mask. It is overwritten. */
static const char *video_of_line(char *line)
{
    line += strspn(line, " \t\"");
    spelling_use_slashes(line);
    spelling_trim_end(line, " \t\r\"/,;");
    char *last = strrchr(line, '/');
    if (!path_is_image(line))
        return last ? last + 1 : line;
    if (!last) {
        line[path_extension(line) - line] = '\0';
        return line;
    }
    *last = '\0';
    return path_name(line);
}

static Status read_list(Listing *listing, const char *path)
{
    char *text = NULL;
    TRY(encoding_read(path, MOST_LIST_BYTES, &text, NULL));
    for (char *rest = text, *line = NULL; (line = strsep(&rest, "\n"));) {
        const char *video = line[0] == '#' ? "" : video_of_line(line);
        if (video[0])
            names_add(&listing->wanted, video);
    }
    free(text);
    return listing->wanted.count > 0
               ? STATUS_OK
               : FAIL(STATUS_BAD_INPUT, "%s names no videos; write one name on each line", path);
}

/* Scores over fewer videos than were asked for would pass for the benchmark's. */
static Status check_all_found(const Listing *listing, const char *path)
{
    for (int i = 0; i < listing->wanted.count; i++)
        if (names_find(&listing->videos, listing->wanted.items[i]) < 0)
            return FAIL(STATUS_BAD_INPUT,
                        "%s names \"%.200s\", which has no frames in %s; add them or remove the line", path,
                        listing->wanted.items[i], listing->trees[TRACK_IMAGE].folder);
    return STATUS_OK;
}

/* A mask that is numbered otherwise than its frame would leave that frame without one. */
static void report_stray_masks(const Listing *listing)
{
    const Tree *masks = &listing->trees[TRACK_TRUTH];
    int strays = 0;
    const char *first = NULL;
    for (int i = 0; i < masks->keys.count; i++) {
        char *video = path_folder(masks->keys.items[i]);
        bool is_used =
            names_find(listing->wanted.count > 0 ? &listing->wanted : &listing->videos, video) >= 0;
        if (is_used && !name_in(&listing->trees[TRACK_IMAGE], masks->keys.items[i])[0] && strays++ == 0)
            first = masks->names[i];
        free(video);
    }
    if (first)
        stage_notice(
            "%s: left out masks that have no frame of their name (%s), such as %s; name each as its frame",
            path_brief(masks->folder), text_count(strays).text, first);
}

/* A checkpoint's hash covers the order of the frames, and may be of strverscmp's, which differs only here. */
static void report_uneven_frames(const Listing *listing, const char *path)
{
    if (listing->uneven[0])
        stage_notice(
            "%s: frames are numbered with uneven widths and go by value, so %s comes before %s. A run whose "
            "checkpoint has them in another order finds its data changed and may score "
            "otherwise; train that on, or start it again with --fresh. Numbers of one width end this notice",
            path_brief(path), listing->uneven[0], listing->uneven[1]);
}

static Status list_annotated(Listing *listing, const char *path)
{
    if (folder_exists(path)) {
        TRY(find_frames_of_folder(listing, path));
    } else {
        TRY(read_list(listing, path));
        TRY(find_frames_of_list(listing, path));
    }
    TRY(find_truth(listing));
    TRY(find_guidance(listing));
    TRY(read_trees(listing));
    add_videos(listing, listing->trees[TRACK_IMAGE].folder);
    TRY(check_all_found(listing, path));

    const char *masks = listing->trees[TRACK_TRUTH].folder;
    if (listing->catalog->samples[listing->catalog->split].count == 0)
        return FAIL(STATUS_BAD_INPUT,
                    "no frame of %s has a mask in %s; a mask is a PNG with its frame's name, such "
                    "as bear/00000.png for bear/00000.jpg",
                    path, masks);
    if (listing->unmasked > 0)
        stage_notice("%s: left out videos that have no mask in %s (%s)", path_brief(path), path_brief(masks),
                     text_count(listing->unmasked).text);
    report_stray_masks(listing);
    report_uneven_frames(listing, path);
    return STATUS_OK;
}

Status videos_list(Catalog *catalog, const char *path)
{
    Listing listing = {.catalog = catalog, .prefix = ""};
    Status status = list_annotated(&listing, path);
    listing_free(&listing);
    return status;
}

/* ---- Inputs ---- */

static bool has_image_at_top(const Tree *tree)
{
    for (int i = 0; i < tree->keys.count; i++)
        if (!strchr(tree->names[i], '/'))
            return true;
    return false;
}

static Status list_image(Listing *listing, const char *path)
{
    Tree *frames = &listing->trees[TRACK_IMAGE];
    if (!path_is_image(path))
        return FAIL(STATUS_BAD_INPUT,
                    "%s is not an image; extract a video's frames into a folder, and name that", path);
    frames->folder = path_folder(path);
    TRY(find_guidance(listing));
    TRY(read_tree(listing, TRACK_GUIDANCE));
    TRY(tree_add(frames, path, path_name(path)));
    add_videos(listing, frames->folder);
    return STATUS_OK;
}

/* A folder of frames gives its name to the video, and so to the folder of its masks. */
static Status list_folder(Listing *listing, const char *path)
{
    Tree *frames = &listing->trees[TRACK_IMAGE];
    frames->folder = frames_within(path);
    bool is_data_set = frames->folder != NULL;
    if (!is_data_set)
        frames->folder = string_copy(path);
    TRY(find_guidance(listing));
    TRY(read_trees(listing));
    listing->is_one_video = !is_data_set && has_image_at_top(frames);
    char *root = listing->is_one_video ? path_folder(path) : string_copy(frames->folder);
    char *prefix = string_format("%s/", path_name(path));
    listing->prefix = listing->is_one_video ? prefix : "";
    add_videos(listing, root);
    free(prefix);
    free(root);
    return STATUS_OK;
}

/* Masks are named after their frames, so two inputs must not share a name. */
static Status check_distinct(const Catalog *catalog, const char *path)
{
    const SampleList *videos = &catalog->samples[catalog->split];
    Names seen = {0};
    Status status = STATUS_OK;
    for (size_t i = 0; i < videos->count && status == STATUS_OK; i++) {
        const char *first = catalog_name(catalog, &videos->items[i]);
        char *name = strchr(first, '/') ? path_folder(first) : path_stem(first);
        if (names_add(&seen, name) < (int)i)
            status = FAIL(STATUS_BAD_INPUT,
                          "%s and an earlier input both hold a \"%s\", whose masks would overwrite "
                          "each other; predict them into different folders",
                          path, name);
        free(name);
    }
    names_free(&seen);
    return status;
}

/* The same folder by a path that ends in its name, as "video/", "." and "video/sub/.." do not. */
static char *by_own_name(const char *folder)
{
    char *absolute = path_absolute(folder, NULL);
    char *real = strcmp(path_name(absolute), "..") == 0 ? realpath(absolute, NULL) : NULL;
    if (real)
        free(absolute);
    return real ? real : absolute;
}

Status videos_list_input(Catalog *catalog, const char *path)
{
    Listing listing = {.catalog = catalog, .prefix = ""};
    char *folder = by_own_name(path);
    Status status = file_exists(path) ? list_image(&listing, path) : list_folder(&listing, folder);
    free(folder);
    listing_free(&listing);
    return status == STATUS_OK ? check_distinct(catalog, path) : status;
}
