/* Held folders, by way of /proc. */
#include "base/held.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DESCRIPTORS "/proc/self/fd/"

/* The ending tells a held folder from a descriptor that the user has named, as by <(command). */
#define ENDING "/."

Status held_open(const char *name, HeldFolder *folder)
{
    int descriptor = open(name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return FAIL_ERRNO(errno, "cannot open the folder %s", name);
    if (folder->descriptor >= 0) {
        dup3(descriptor, folder->descriptor, O_CLOEXEC);
        close(descriptor);
        return STATUS_OK;
    }
    folder->descriptor = descriptor;
    snprintf(folder->path, sizeof folder->path, DESCRIPTORS "%d" ENDING, descriptor);
    return STATUS_OK;
}

void held_close(HeldFolder *folder)
{
    if (folder->descriptor >= 0)
        close(folder->descriptor);
    *folder = HELD_NONE;
}

void held_name(int descriptor, char name[PATH_MAX])
{
    char entry[sizeof((HeldFolder){0}).path];
    snprintf(entry, sizeof entry, DESCRIPTORS "%d", descriptor);
    ssize_t length = readlink(entry, name, PATH_MAX - 1);
    name[length > 0 ? length : 0] = '\0';
}

static void append(char *buffer, size_t bytes, const char *text, size_t length)
{
    size_t used = strlen(buffer);
    snprintf(buffer + used, bytes - used, "%.*s", (int)length, text);
}

void held_reveal(const char *text, char *revealed, size_t bytes)
{
    revealed[0] = '\0';
    for (const char *found = NULL; (found = strstr(text, DESCRIPTORS));) {
        char *end = NULL;
        int descriptor = (int)strtol(found + strlen(DESCRIPTORS), &end, 10);
        bool held = strncmp(end, ENDING, strlen(ENDING)) == 0;
        char name[PATH_MAX] = "";
        if (held)
            held_name(descriptor, name);
        append(revealed, bytes, text, (size_t)((held ? found : end) - text));
        append(revealed, bytes, name, strlen(name));
        text = held ? end + strlen(ENDING) : end;
    }
    append(revealed, bytes, text, strlen(text));
}
