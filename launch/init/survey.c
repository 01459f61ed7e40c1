/* Finding the training and validation data at a path. The loader reads it in earnest later. */
#include "launch/init/init.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "storage/mount.h"
#include "storage/pattern.h"
#include "storage/policy.h"

enum { FIRST_LINE_BYTES = 4096, LEAST_CLASSES = 2 };

static bool is_hidden(const char *name)
{
    return name[0] == '.' || strcmp(name, "__MACOSX") == 0;
}

/* How many of the folder's subfolders `other` has too: with the folder itself, how many it has. */
static size_t shared_folders(const char *folder, const char *other)
{
    FolderListing listing;
    if (folder_list(folder, &listing) != STATUS_OK)
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < listing.count; i++) {
        char *own = path_join(folder, listing.names[i]);
        char *twin = path_join(other, listing.names[i]);
        count += !is_hidden(listing.names[i]) && folder_exists(own) && folder_exists(twin);
        free(own);
        free(twin);
    }
    folder_listing_free(&listing);
    return count;
}

static bool may_be_training_folder(const InitTask *task, const char *folder)
{
    return task->plain_folders ? folder_exists(folder) : shared_folders(folder, folder) >= LEAST_CLASSES;
}

static char *find_match(const InitTask *task, const char *folder, const char *pattern);

/* NOLINTNEXTLINE(misc-no-recursion): through find_match, once */
static bool holds_nearby(const InitTask *task, const char *folder, const char *pattern)
{
    char *deeper = string_format("*/%s", pattern);
    char *found = find_match(task, folder, pattern);
    if (!found)
        found = find_match(task, folder, deeper);
    bool holds = found != NULL;
    free(found);
    free(deeper);
    return holds;
}

/* The first path under `folder` that matches, or NULL. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each part of the pattern */
static char *find_match(const InitTask *task, const char *folder, const char *pattern)
{
    if (!pattern[0] || strcmp(pattern, "./") == 0)
        return may_be_training_folder(task, folder) ? string_copy(folder) : NULL;
    if (strncmp(pattern, "**", 2) == 0)
        return holds_nearby(task, folder, pattern + 1) ? string_copy(folder) : NULL;
    FolderListing listing;
    if (folder_list(folder, &listing) != STATUS_OK)
        return NULL;
    const char *slash = strchr(pattern, '/');
    char *part = string_format("%.*s", (int)strcspn(pattern, "/"), pattern);
    char *found = NULL;
    for (size_t i = 0; i < listing.count && !found; i++) {
        if (is_hidden(listing.names[i]) || fnmatch(part, listing.names[i], FNM_CASEFOLD) != 0)
            continue;
        char *path = path_join(folder, listing.names[i]);
        if (slash)
            found = find_match(task, path, slash + 1);
        else if (file_exists(path))
            found = string_copy(path);
        free(path);
    }
    free(part);
    folder_listing_free(&listing);
    return found;
}

/* Of the first line: a test file often lacks the columns of the labels. -1 for what is no table. */
static int count_separators(const char *path)
{
    char line[FIRST_LINE_BYTES] = "";
    FILE *file = strcasecmp(path_extension(path), ".json") == 0 ? NULL : file_open_stream(path);
    if (!file)
        return -1;
    size_t bytes = fread(line, 1, sizeof line, file);
    fclose(file);
    int count = 0;
    for (size_t i = 0; i < bytes && line[i] != '\n' && line[i] != '\r'; i++)
        count += line[i] == ',' || line[i] == ';' || line[i] == '\t';
    return count;
}

static bool is_tar(const char *path)
{
    return strcasecmp(path_extension(path), ".tar") == 0;
}

/* Braces stand for names whether or not those exist, so the last one has to show it. */
static bool are_shards_at(const char *path)
{
    FolderListing shards = {0};
    const char *last = pattern_expand(path, &shards) == STATUS_OK ? shards.names[shards.count - 1] : "";
    bool are_there = is_tar(last) && file_exists(last);
    folder_listing_free(&shards);
    return are_there;
}

static bool goes_with(const InitTask *task, const char *train, const char *val)
{
    if (pattern_is_one(train) || pattern_is_folder(train) || is_tar(train))
        return are_shards_at(val);
    if (folder_exists(train))
        return task->plain_folders ? folder_exists(val)
                                   : shared_folders(val, train) > 0 || holds_nearby(task, val, "*.xml") ||
                                         holds_nearby(task, val, "*.txt");
    return file_exists(val) && count_separators(val) == count_separators(train);
}

/* The same path with another word for its last "train". */
static char *find_validation(const InitTask *task, const char *train)
{
    static const char *const words[] = {"val",  "Val",  "valid", "Valid",   "validation", "Validation",
                                        "test", "Test", "TEST",  "testing", "Testing"};
    const char *word = NULL;
    for (const char *at = train; (at = strcasestr(at, "train")); at++)
        word = at;
    if (!word)
        return NULL;
    const char *rest =
        word + strlen(strncasecmp(word, "training", strlen("training")) == 0 ? "training" : "train");
    /* What is trained on with VOC's trainval leaves only its test. */
    bool has_val = strncasecmp(rest, "val", strlen("val")) == 0;
    rest += has_val ? strlen("val") : 0;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        char *val = string_format("%.*s%s%s", (int)(word - train), train, words[i], rest);
        if (!(has_val && strncasecmp(words[i], "val", strlen("val")) == 0) && goes_with(task, train, val))
            return val;
        free(val);
    }
    return NULL;
}

static bool is_for_annotations(const char *folder)
{
    static const char *const names[] = {"annotations", "labels", "xml", "xmls", "ImageSets"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(path_name(folder), names[i]) == 0)
            return true;
    }
    return false;
}

/* Images lie with their annotations, or beside a folder that is there for those, perhaps one further up. */
static void look_at_images(Survey *survey)
{
    char *folder = folder_exists(survey->train) ? string_copy(survey->train) : path_folder(survey->train);
    images_survey(folder, survey);
    for (int climbs = 0; climbs < 2 && survey->samples == 0; climbs++) {
        char *parent = path_folder(folder);
        if (is_for_annotations(folder))
            images_survey(parent, survey);
        free(folder);
        folder = parent;
    }
    free(folder);
}

/* The first shard stands for all. In a folder, those for training may lie among the others. */
static Status survey_shards(const char *path, Survey *survey)
{
    char *named = path_join(path, "*train*.tar");
    survey->train = string_copy(!is_tar(path) && are_shards_at(named) ? named : path);
    free(named);
    FolderListing shards = {0};
    Status status = pattern_expand(survey->train, &shards);
    if (status == STATUS_OK)
        status = mount_enter(shards.names[0]);
    if (status == STATUS_OK) {
        images_survey(shards.names[0], survey);
        survey->samples *= (int64_t)shards.count;
    }
    folder_listing_free(&shards);
    return status;
}

/* Where no pattern finds any data, shards are the last resort. */
static Status survey_files(const InitTask *task, const char *path, Survey *survey)
{
    survey->train = file_exists(path) ? string_copy(path) : NULL;
    if (!survey->train && !folder_exists(path)) {
        char *explanation = mount_explain(path);
        error_set("--data %s does not exist%s; name %s", path, explanation, task->layouts);
        free(explanation);
        return STATUS_BAD_INPUT;
    }
    for (size_t i = 0; !survey->train && i < COUNT_OF(task->patterns) && task->patterns[i]; i++)
        survey->train = find_match(task, path, task->patterns[i]);
    if (survey->train && task->look)
        task->look(survey->train, survey);
    else if (survey->train)
        look_at_images(survey);
    if (survey->train && (!folder_exists(survey->train) || survey->samples > 0))
        return STATUS_OK;
    survey_free(survey);
    char *within = path_join(path, "train");
    Status status = is_tar(path) || pattern_is_folder(within)
                        ? survey_shards(is_tar(path) ? path : within, survey)
                        : FAIL(STATUS_BAD_INPUT, "found no training data in %s; --data should name %s", path,
                               task->layouts);
    free(within);
    return status;
}

Status survey_data(const InitTask *task, const char *path, Survey *survey)
{
    *survey = (Survey){0};
    TRY(mount_enter(path));
    Status status = pattern_is_one(path) || pattern_is_folder(path) ? survey_shards(path, survey)
                                                                    : survey_files(task, path, survey);
    if (status == STATUS_OK)
        survey->val = find_validation(task, survey->train);
    TRY(storage_fault());
    return status;
}

void survey_free(Survey *survey)
{
    free(survey->train);
    free(survey->val);
    free(survey->details);
    *survey = (Survey){0};
}
