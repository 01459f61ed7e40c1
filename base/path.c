/* Taking file names apart and putting them together. */
#include "base/path.h"

#include <limits.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

enum { PASSWORD_ENTRY_BYTES = 16384 };

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

size_t path_origin(const char *path)
{
    static const char *const schemes[] = {"s3://", "https://", "http://"};
    for (size_t i = 0; path[0] != '/' && i < COUNT_OF(schemes); i++) {
        const char *host = text_after(path, schemes[i]);
        if (host)
            return (size_t)(host - path) + strcspn(host, "/");
    }
    return 0;
}

bool path_is_remote(const char *path)
{
    return path_origin(path) > 0;
}

Status path_check_remote(const char *path)
{
    int scheme = (int)strspn(path, LETTERS_AND_DIGITS);
    const char *host = scheme > 0 ? text_after(path + scheme, "://") : NULL;
    if (!host)
        return STATUS_OK;
    if (!path_is_remote(path))
        return FAIL(
            STATUS_BAD_INPUT,
            "%.*s:// cannot be read; use https://, or s3:// with the store's address in AWS_ENDPOINT_URL",
            scheme, path);
    bool is_bucket = path[0] == 's';
    size_t plain = strspn(host, is_bucket ? LETTERS_AND_DIGITS "._-" : LETTERS_AND_DIGITS "._-:[]");
    if (plain == 0 || host + plain != path + path_origin(path) || (!is_bucket && strchr(host, '?')))
        return FAIL(
            STATUS_BAD_INPUT,
            "an address is stored with the run, and so must be plain %s, with no password or query; %s",
            is_bucket ? "s3://BUCKET/KEY" : "https://HOST/PATH",
            is_bucket ? "put the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                      : "put a password in ~/.netrc");
    return STATUS_OK;
}

char *path_join(const char *folder, const char *name)
{
    size_t length = strlen(folder);
    if (name[0] == '/' || length == 0)
        return string_copy(name);
    return string_format("%s%s%s", folder, folder[length - 1] == '/' ? "" : "/", name);
}

/* Of the current user if `user` is empty. NULL if unknown. */
static char *home_folder(const char *user)
{
    const char *home = getenv("HOME");
    if (!user[0] && home && home[0])
        return string_copy(home);
    char buffer[PASSWORD_ENTRY_BYTES];
    struct passwd entry;
    struct passwd *found = NULL;
    if (user[0])
        getpwnam_r(user, &entry, buffer, sizeof buffer, &found);
    else
        getpwuid_r(getuid(), &entry, buffer, sizeof buffer, &found);
    return found ? string_copy(found->pw_dir) : NULL;
}

static char *expand_home(const char *path)
{
    if (path[0] != '~')
        return string_copy(path);
    int user_length = (int)strcspn(path + 1, "/");
    char *user = string_format("%.*s", user_length, path + 1);
    char *home = home_folder(user);
    char *expanded = home ? string_format("%s%s", home, path + 1 + user_length) : string_copy(path);
    free(user);
    free(home);
    return expanded;
}

/* "link/.." is the parent of the link's target, so it cannot be shortened. */
static bool can_step_up(const char *path)
{
    struct stat facts;
    return strcmp(path_name(path), "..") != 0 && !(lstat(path, &facts) == 0 && S_ISLNK(facts.st_mode));
}

/* Destroys `path`, which is absolute. */
static char *normalise(char *path)
{
    size_t origin = path_origin(path);
    Text result = {0};
    text_add_bytes(&result, path, origin);
    char *rest = NULL;
    for (const char *part = strtok_r(path + origin, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        bool up = strcmp(part, "..") == 0;
        if (strcmp(part, ".") == 0 || (up && result.length == origin))
            continue;
        if (up && can_step_up(result.data))
            text_truncate(&result, (size_t)(path_name(result.data) - result.data) - 1);
        else
            text_add(&result, "/%s", part);
    }
    if (result.length == 0)
        text_add(&result, "/");
    return text_take(&result);
}

/* As path_join, where `name` may be remote. */
static char *seen_from(const char *folder, const char *name)
{
    return path_join(path_is_remote(name) ? "" : folder, name);
}

char *path_absolute(const char *path, const char *base)
{
    /* If the current folder has been deleted, this still finds its neighbours. */
    char buffer[PATH_MAX];
    const char *current = getcwd(buffer, sizeof buffer) ? buffer : "/proc/self/cwd";
    char *folder = seen_from(current, base ? base : ".");
    char *expanded = expand_home(path);
    char *joined = seen_from(folder, expanded);
    char *result = normalise(joined);
    free(folder);
    free(expanded);
    free(joined);
    return result;
}

char *path_folder(const char *path)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    while (length > 0 && path[length - 1] != '/')
        length--;
    while (length > 1 && path[length - 1] == '/')
        length--;
    if (length < path_origin(path))
        length = path_origin(path);
    return length ? string_format("%.*s", (int)length, path) : string_copy(".");
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_extension(const char *path)
{
    const char *name = path_name(path);
    const char *dot = strrchr(name, '.');
    return dot && dot > name ? dot : name + strlen(name);
}

bool path_is_image(const char *path)
{
    static const char *const extensions[] = {".jpg",  ".jpeg", ".png", ".jpe", ".jfif", ".webp", ".tif",
                                             ".tiff", ".bmp",  ".ppm", ".pgm", ".pbm",  ".pnm"};
    const char *extension = path_extension(path);
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (strcasecmp(extension, extensions[i]) == 0)
            return true;
    return false;
}

char *path_stem(const char *path)
{
    const char *name = path_name(path);
    return string_format("%.*s", (int)(path_extension(path) - name), name);
}

const char *path_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    bool within = strncmp(path, folder, length) == 0 && path[length] == '/' && path[length + 1];
    return within ? path + length + 1 : path;
}

const char *path_brief(const char *path)
{
    char current[PATH_MAX];
    return getcwd(current, sizeof current) ? path_within(path, current) : path;
}

char *path_beside_program(const char *relative)
{
    char program[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", program, sizeof program - 1);
    program[length > 0 ? length : 0] = '\0';
    char *folder = path_folder(program);
    char *path = path_absolute(relative, folder);
    free(folder);
    return path;
}
