/* A short list: shards are entered a few at a time, and left when their samples have been taken. */
#include "storage/entered.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "storage/local.h"
#include "storage/policy.h"

static Archive *first;

void entered_add(const Container *container)
{
    Archive *archive = memory_new(1, sizeof *archive);
    snprintf(archive->version, sizeof archive->version, "%s", container->version);
    archive->container = (Container){string_copy(container->path), archive->version, container->bytes};
    Archive **end = &first;
    while (*end)
        end = &(*end)->next;
    *end = archive;
}

Status entered_add_local(const char *path)
{
    char version[VERSION_BYTES];
    Container container = {path, version, 0};
    TRY(local_describe(path, version, &container.bytes));
    entered_add(&container);
    return STATUS_OK;
}

static void *list_one(void *argument)
{
    Archive *archive = argument;
    archive->status = archives_list(&archive->container, &archive->contents);
    if (archive->status != STATUS_OK)
        archive->complaint = string_copy(error_message());
    return NULL;
}

static Status report(const Archive *archive)
{
    const char *path = path_brief(archive->container.path);
    if (archive->status != STATUS_OK)
        return FAIL(archive->status, "%s", archive->complaint);
    if (archive->contents.strays > 0)
        storage_notice("%s: left out files whose names lead outside the archive (%s)", path,
                       text_count((int64_t)archive->contents.strays).text);
    if (archive->contents.is_damaged)
        storage_notice(
            "%s is cut short or damaged, so files may be missing from it; make or download it again", path);
    return STATUS_OK;
}

/* Each new archive but the last has a thread, if one can be started. */
static Status list_from(Archive *archive)
{
    while (archive && archive->is_listed)
        archive = archive->next;
    if (!archive)
        return STATUS_OK;
    archive->is_listed = true;
    pthread_t thread;
    bool has_thread = archive->next && pthread_create(&thread, NULL, list_one, archive) == 0;
    if (!has_thread)
        list_one(archive);
    Status later = list_from(archive->next);
    if (has_thread)
        pthread_join(thread, NULL);
    TRY(report(archive));
    return later;
}

Status entered_list_new(void)
{
    return list_from(first);
}

bool entered_any(void)
{
    return first != NULL;
}

const Archive *entered_find(const char *path, const char **name)
{
    for (const Archive *archive = first; archive; archive = archive->next) {
        const char *rest = text_after(path, archive->container.path);
        if (rest && (!rest[0] || rest[0] == '/')) {
            *name = rest + (rest[0] == '/');
            return archive;
        }
    }
    return NULL;
}

void entered_remove(const Archive *archive)
{
    Archive **link = &first;
    while (*link != archive)
        link = &(*link)->next;
    Archive *removed = *link;
    *link = removed->next;
    free((char *)removed->container.path);
    free(removed->complaint);
    contents_free(&removed->contents);
    free(removed);
}

void entered_remove_all(void)
{
    while (first)
        entered_remove(first);
}
