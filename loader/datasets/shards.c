/* Goes through the shards a few at a time, and through each one's files by name. */
#include "loader/datasets/shards.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "base/encoding.h"
#include "base/memory.h"
#include "base/path.h"
#include "ipc/stage/beat.h"
#include "ipc/stage/notice.h"
#include "loader/datasets/shard_labels.h"
#include "loader/datasets/walk.h"
#include "storage/archive/archives.h"
#include "storage/mount.h"
#include "storage/pattern.h"
#include "storage/policy.h"

enum { SHARDS_AT_ONCE = 16, TRIAL_SAMPLES = 256 };

typedef enum { LABELS_NONE, LABELS_ONE, LABELS_SEVERAL } LabelKind;
typedef enum { PART_IMAGE, PART_CLS, PART_JSON, PART_COUNT } Part;

typedef struct Listing {
    Catalog *catalog;
    LabelKind kind;
    Status (*take)(
        struct Listing *listing); /* a sample that has an image; STATUS_INTERRUPTED ends the walk */

    Text key;               /* of the sample at hand, as a path and with its dot */
    Text paths[PART_COUNT]; /* empty for a part that it lacks */
    size_t name_offset;
    ShardLabels labels;
    int32_t *classes; /* the numbers of those */
    size_t class_capacity;

    size_t flag_count; /* each sample's labels are so many flags, one for each class; 0: they are names */
    int64_t tried;
    int64_t unlabelled;
    char *first_unlabelled;
} Listing;

/* ---- From files to samples ---- */

static Status end_sample(Listing *listing)
{
    Status status = listing->paths[PART_IMAGE].length > 0 ? listing->take(listing) : STATUS_OK;
    for (Part part = 0; part < PART_COUNT; part++)
        text_truncate(&listing->paths[part], 0);
    text_truncate(&listing->key, 0);
    return status;
}

/* Of several images, 001.jpg goes before 001.depth.png. */
static Status take_file(void *context, const char *path, const char *name)
{
    Listing *listing = context;
    const char *dot = strchr(path_name(path), '.');
    if (!dot)
        return STATUS_OK;
    size_t key_length = (size_t)(dot + 1 - path);
    if (key_length != listing->key.length || memcmp(path, listing->key.data, key_length) != 0) {
        TRY(end_sample(listing));
        text_add_bytes(&listing->key, path, key_length);
    }
    listing->name_offset = (size_t)(name - path);
    Part part = strcasecmp(dot, ".cls") == 0    ? PART_CLS
                : strcasecmp(dot, ".json") == 0 ? PART_JSON
                                                : PART_IMAGE;
    Text *kept = &listing->paths[part];
    if (part == PART_IMAGE &&
        (!path_is_image(path) || (kept->length && !strchr(kept->data + key_length, '.'))))
        return STATUS_OK;
    text_truncate(kept, 0);
    text_add_bytes(kept, path, strlen(path));
    return STATUS_OK;
}

static Status walk_shard(Listing *listing, const char *shard, Status (*take)(Listing *listing))
{
    listing->take = take;
    Status status = walk_files(shard, take_file, listing);
    if (status == STATUS_OK)
        status = end_sample(listing);
    text_truncate(&listing->paths[PART_IMAGE], 0);
    end_sample(listing);
    return status == STATUS_INTERRUPTED ? storage_fault() : status;
}

static void listing_free(Listing *listing)
{
    for (Part part = 0; part < PART_COUNT; part++)
        text_free(&listing->paths[part]);
    text_free(&listing->key);
    text_free(&listing->labels.words);
    free(listing->classes);
    free(listing->first_unlabelled);
}

/* ---- Labels ---- */

/* A file that cannot be used gives none. */
static Status read_labels(Listing *listing)
{
    const char *field = listing->catalog->settings->data.label_field;
    Part part = listing->paths[PART_CLS].length > 0 && !field[0] ? PART_CLS : PART_JSON;
    char *text = NULL;
    Status status = STATUS_BAD_INPUT;
    if (listing->paths[part].length > 0)
        status = encoding_read(listing->paths[part].data, SHARD_LABELS_MOST_BYTES, &text, NULL);
    listing->labels.is_given = false;
    if (status == STATUS_OK && part == PART_CLS)
        shard_labels_from_text(text, listing->kind == LABELS_SEVERAL, &listing->labels);
    else if (status == STATUS_OK)
        shard_labels_from_json(text, field, listing->kind == LABELS_SEVERAL, &listing->labels);
    free(text);
    return status == STATUS_BAD_INPUT ? storage_fault() : status;
}

/* [0, 1] may be the classes 0 and 1, or a flag for each of two. The other samples tell. */
static Status try_flags(Listing *listing)
{
    TRY(read_labels(listing));
    const ShardLabels *labels = &listing->labels;
    if (!labels->is_given)
        return STATUS_OK;
    bool fits = labels->may_be_flags && (listing->tried == 0 || labels->count == listing->flag_count);
    listing->flag_count = fits ? labels->count : 0;
    return fits && ++listing->tried < TRIAL_SAMPLES ? STATUS_OK : STATUS_INTERRUPTED;
}

static Status number_labels(Listing *listing, size_t *count)
{
    const ShardLabels *labels = &listing->labels;
    if (listing->flag_count > 0 && (!labels->may_be_flags || labels->count != listing->flag_count))
        return FAIL(STATUS_BAD_INPUT,
                    "the other samples have %zu labels that are each 0 or 1; write this one's so too",
                    listing->flag_count);
    listing->classes =
        memory_grow(listing->classes, &listing->class_capacity, labels->count + 1, sizeof(int32_t));
    const char *word = labels->words.data;
    *count = 0;
    for (size_t i = 0; i < labels->count; i++, word += strlen(word) + 1) {
        int32_t number = 0;
        TRY(catalog_class(listing->catalog, listing->flag_count > 0 ? text_exact((double)i).text : word,
                          &number));
        bool counts = listing->flag_count == 0 || word[0] == '1';
        for (size_t k = 0; k < *count; k++)
            counts = counts && listing->classes[k] != number;
        if (counts)
            listing->classes[(*count)++] = number;
    }
    if (listing->kind == LABELS_ONE && *count != 1)
        return FAIL(STATUS_BAD_INPUT, "it has %zu labels; give it one, or use the multilabel task", *count);
    return STATUS_OK;
}

/* An image that the end of its shard has cut is a bad sample, and so its lost label does not matter. */
static Status add_sample(Listing *listing)
{
    Catalog *catalog = listing->catalog;
    const char *image = listing->paths[PART_IMAGE].data;
    size_t count = 0;
    if (listing->kind != LABELS_NONE)
        TRY(read_labels(listing));
    if (listing->labels.is_given && number_labels(listing, &count) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "%s: %s", image, error_message());
    if (listing->kind == LABELS_NONE || listing->labels.is_given)
        catalog_add(catalog, image + listing->name_offset, listing->classes, count * sizeof(int32_t));
    else if (catalog->classes.count > 0 && mount_locate(image).range.packing == PACKING_CUT)
        catalog_add(catalog, image + listing->name_offset, &(int32_t){0}, sizeof(int32_t));
    else if (listing->unlabelled++ == 0)
        listing->first_unlabelled = string_copy(image);
    return STATUS_OK;
}

static int compare_classes(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

/* New classes have been numbered as they came, and are now numbered by their names. */
static void sort_labels(Catalog *catalog)
{
    Names *classes = &catalog->classes;
    size_t bytes = (size_t)classes->count * sizeof(char *);
    char **before = memory_new(bytes, 1);
    if (bytes > 0)
        memcpy(before, classes->items, bytes);
    if (!catalog->classes_fixed)
        names_sort(classes);
    const SampleList *samples = &catalog->samples[catalog->split];
    for (const IndexSample *sample = samples->items; sample < samples->items + samples->count; sample++) {
        int32_t *numbers = (int32_t *)(catalog->heap.data + sample->annotation);
        size_t count = sample->annotation_bytes / sizeof *numbers;
        for (size_t i = 0; i < count; i++)
            numbers[i] = names_find(classes, before[numbers[i]]);
        qsort(numbers, count, sizeof *numbers, compare_classes);
    }
    free(before);
}

/* ---- All shards ---- */

static Status list_shard(Listing *listing, const char *shard, bool is_first)
{
    stage_beat();
    TRY(mount_enter(shard));
    if (!mount_covers(shard) || !archives_is_name(shard) || !folder_exists(shard)) {
        char *explanation = mount_explain(shard);
        error_set("there is no shard %s%s; check the pattern", shard, explanation);
        free(explanation);
        return STATUS_BAD_INPUT;
    }
    if (is_first && listing->kind != LABELS_NONE)
        TRY(walk_shard(listing, shard, try_flags));
    catalog_set_root(listing->catalog, shard);
    TRY(walk_shard(listing, shard, add_sample));
    mount_leave(shard);
    return STATUS_OK;
}

/* A folder with both would make a run that works and is scored on what it has learned. */
static Status refuse_mixed_splits(const char *path, const FolderListing *shards)
{
    bool has_training = false;
    bool has_other = false;
    for (size_t i = 0; i < shards->count; i++) {
        const char *name = path_name(shards->names[i]);
        has_training = has_training || strcasestr(name, "train");
        has_other = has_other ||
                    (!strcasestr(name, "train") && (strcasestr(name, "val") || strcasestr(name, "test")));
    }
    if (has_training && has_other && folder_exists(path))
        return FAIL(STATUS_BAD_INPUT,
                    "%s holds the shards of several splits; name those of one, as in %s/*train*.tar", path,
                    path);
    return STATUS_OK;
}

static Status list_all(Listing *listing, const char *path, FolderListing *shards)
{
    TRY(pattern_expand(path, shards));
    TRY(refuse_mixed_splits(path, shards));
    mount_foresee("", shards->names, shards->count);
    size_t before = listing->catalog->samples[listing->catalog->split].count;
    for (size_t i = 0; i < shards->count; i++) {
        if (i % SHARDS_AT_ONCE == 0)
            TRY(mount_enter_all(shards->names + i, MIN(SHARDS_AT_ONCE, shards->count - i)));
        TRY(list_shard(listing, shards->names[i],
                       listing->catalog->samples[listing->catalog->split].count == before));
    }
    bool has_samples = listing->catalog->samples[listing->catalog->split].count > before;
    if (!has_samples && listing->unlabelled > 0)
        return FAIL(
            STATUS_BAD_INPUT,
            "no image in %s has a label, such as %s; put a .cls file beside each, or set data.label_field to "
            "the field of the .json files that holds it",
            path, listing->first_unlabelled);
    if (!has_samples)
        return FAIL(STATUS_BAD_INPUT, "%s holds no images", path);
    if (listing->unlabelled > 0)
        stage_notice("%s: left out images with no label (%s); the first is %s", path_brief(path),
                     text_count(listing->unlabelled).text, path_brief(listing->first_unlabelled));
    if (listing->kind != LABELS_NONE)
        sort_labels(listing->catalog);
    return STATUS_OK;
}

static Status list(Catalog *catalog, const char *path, LabelKind kind)
{
    Listing listing = {.catalog = catalog, .kind = kind};
    FolderListing shards = {0};
    Status status = list_all(&listing, path, &shards);
    folder_listing_free(&shards);
    listing_free(&listing);
    return status;
}

Status shards_list_classes(Catalog *catalog, const char *path)
{
    return list(catalog, path, LABELS_ONE);
}

Status shards_list_tags(Catalog *catalog, const char *path)
{
    return list(catalog, path, LABELS_SEVERAL);
}

Status shards_list_images(Catalog *catalog, const char *path)
{
    return list(catalog, path, LABELS_NONE);
}

/* ---- One tar file ---- */

/* Class folders may have a .json file beside each image too, so that counts only if it gives a label. */
static Status look_for_label(Listing *listing)
{
    TRY(read_labels(listing));
    const char *name = listing->paths[PART_IMAGE].data + listing->name_offset;
    listing->tried = listing->labels.is_given || (!strchr(name, '/') && listing->paths[PART_JSON].length > 0);
    return STATUS_INTERRUPTED;
}

bool shards_are_at(Catalog *catalog, const char *path)
{
    if (pattern_is_one(path) || pattern_is_folder(path))
        return true;
    if (strcasecmp(path_extension(path), ".tar") != 0 || !mount_covers(path))
        return false;
    Listing listing = {.catalog = catalog, .kind = LABELS_SEVERAL};
    walk_shard(&listing, path, look_for_label);
    listing_free(&listing);
    return listing.tried > 0;
}
