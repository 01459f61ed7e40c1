/* The hub's variables, and the token. */
#include "launch/hub/environment.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

#define DEFAULT_ENDPOINT "https://huggingface.co"
#define BLANKS " \t\r\n"

enum { DEFAULT_SECONDS = 10, MOST_SECONDS = 3600, TOKEN_FILE_BYTES = 16384 };

/* An empty variable counts as unset. */
static const char *variable_or(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

static bool is_on(const char *name)
{
    return text_has_words("1 on yes true", variable_or(name, "0"), ' ');
}

static long seconds_in(const char *name)
{
    long seconds = strtol(variable_or(name, ""), NULL, 10);
    return seconds > 0 ? MIN(seconds, MOST_SECONDS) : DEFAULT_SECONDS;
}

/* The path that a variable gives, or else `name` within `folder`. The caller frees it. */
static char *path_or(const char *given, const char *folder, const char *name)
{
    char *usual = path_join(folder, name);
    char *path = path_absolute(given ? given : usual, NULL);
    free(usual);
    return path;
}

/* The token becomes a header, which a line end within it would break out of. */
static Status take_token(HubEnvironment *self, const char *text, const char *source)
{
    text += strspn(text, BLANKS);
    int length = 0;
    while (isgraph((unsigned char)text[length]))
        length++;
    if (text[length + strspn(text + length, BLANKS)])
        return FAIL(STATUS_BAD_INPUT, "%s holds something other than one token; mend or remove it", source);
    if (length > 0) {
        self->token = string_format("%.*s", length, text);
        self->token_source = string_copy(source);
    }
    return STATUS_OK;
}

static Status read_token_file(HubEnvironment *self, const char *path)
{
    char *text = NULL;
    Status status = encoding_read(path, TOKEN_FILE_BYTES, &text, NULL);
    if (status == STATUS_OK)
        status = take_token(self, text, path);
    free(text);
    return status;
}

/* A shared HF_HOME may hold another user's token, and public weights need none. */
static Status find_token(HubEnvironment *self, const char *home)
{
    static const char *const VARIABLES[] = {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"};
    for (size_t i = 0; i < COUNT_OF(VARIABLES) && !self->token; i++)
        TRY(take_token(self, variable_or(VARIABLES[i], ""), VARIABLES[i]));
    char *path = path_or(variable_or("HF_TOKEN_PATH", NULL), home, "token");
    Status status = !self->token && access(path, R_OK) == 0 ? read_token_file(self, path) : STATUS_OK;
    free(path);
    return status;
}

Status environment_read(HubEnvironment *environment)
{
    char *home =
        path_or(variable_or("HF_HOME", NULL), variable_or("XDG_CACHE_HOME", "~/.cache"), "huggingface");
    const char *cache = variable_or("HF_HUB_CACHE", variable_or("HUGGINGFACE_HUB_CACHE", NULL));
    const char *offline = variable_or("HF_HUB_OFFLINE", NULL) ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    *environment = (HubEnvironment){
        .cache = path_or(cache, home, "hub"),
        .endpoint = string_copy(variable_or("HF_ENDPOINT", DEFAULT_ENDPOINT)),
        .offline = is_on(offline) ? offline : NULL,
        .answer_seconds = seconds_in("HF_HUB_ETAG_TIMEOUT"),
        .stall_seconds = seconds_in("HF_HUB_DOWNLOAD_TIMEOUT"),
    };
    for (char *end = strchr(environment->endpoint, '\0'); end > environment->endpoint && end[-1] == '/';)
        *--end = '\0';
    bool anonymous = environment->offline || is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN");
    Status status = anonymous ? STATUS_OK : find_token(environment, home);
    free(home);
    return status;
}

void environment_free(HubEnvironment *environment)
{
    free(environment->cache);
    free(environment->endpoint);
    free(environment->token);
    free(environment->token_source);
}
