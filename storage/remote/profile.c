/* The variables come first, then the file of credentials, then that of the configuration. The files are INI,
 * with lines, such as a session's token, that are longer than the usual parsers take. */
#include "storage/remote/profile.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

#define DEFAULT_PROFILE "default"
#define DEFAULT_REGION "us-east-1"

enum { MOST_FILE_BYTES = 1 << 20, MOST_REGION_BYTES = 40 };

static const struct {
    const char *variables[2];
    const char *keys; /* parted by spaces */
} SOURCES[AWS_FIELDS] = {
    [AWS_KEY] = {{"AWS_ACCESS_KEY_ID"}, "aws_access_key_id"},
    [AWS_SECRET] = {{"AWS_SECRET_ACCESS_KEY"}, "aws_secret_access_key"},
    [AWS_TOKEN] = {{"AWS_SESSION_TOKEN"}, "aws_session_token"},
    [AWS_REGION] = {{"AWS_REGION", "AWS_DEFAULT_REGION"}, "region"},
    [AWS_ENDPOINT] = {{"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, "endpoint_url"},
    [AWS_CERTIFICATES] = {{"AWS_CA_BUNDLE"}, "ca_bundle"},
    [AWS_ADDRESSING] = {{NULL}, "addressing_style"},
    [AWS_HELPER] = {{"AWS_WEB_IDENTITY_TOKEN_FILE"}, "credential_process role_arn sso_session sso_start_url"},
};

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = strchr(text, '\0'); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

static void offer(AwsProfile *profile, AwsField field, const char *value)
{
    char *copy = string_copy(value ? value : "");
    if (!profile->values[field] && trim(copy)[0])
        profile->values[field] = string_copy(trim(copy));
    free(copy);
}

static bool heads_profile(char *line, const char *name)
{
    line[strcspn(line, "]")] = '\0';
    char *heading = trim(line + 1);
    return strcmp(text_after(heading, "profile ") ? trim(heading + strlen("profile ")) : heading, name) == 0;
}

bool profile_take_text(AwsProfile *profile, char *text, const char *name)
{
    /* A key, its secret and its token belong together. */
    AwsField first = profile->values[AWS_KEY] || profile->values[AWS_SECRET] ? AWS_REGION : AWS_KEY;
    bool is_found = false;
    bool is_within = false;
    for (char *line = NULL; (line = strsep(&text, "\r\n"));) {
        line = trim(line);
        if (line[0] == '[')
            is_found |= is_within = heads_profile(line, name);
        const char *key = trim(strsep(&line, "=:"));
        for (AwsField field = first; is_within && line && field < AWS_FIELDS; field++)
            if (text_has_words(SOURCES[field].keys, key, ' '))
                offer(profile, field, line);
    }
    return is_found;
}

static const char *variable_or(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

static Status take_file(AwsProfile *profile, const char *file, const char *name, bool *is_found)
{
    char *path = path_absolute(file, NULL);
    char *text = NULL;
    Status status = file_exists(path) ? encoding_read(path, MOST_FILE_BYTES, &text, NULL) : STATUS_OK;
    if (text)
        *is_found |= profile_take_text(profile, text, name);
    free(text);
    free(path);
    return status;
}

bool profile_is_region(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    return length > 0 && length < MOST_REGION_BYTES && !text[length];
}

static bool is_one_word(const char *text)
{
    while (isgraph((unsigned char)*text) && *text != '"' && *text != '\'')
        text++;
    return !*text;
}

static Status check(const AwsProfile *profile)
{
    char *const *values = profile->values;
    for (AwsField field = AWS_KEY; field <= AWS_TOKEN; field++)
        if (values[field] && !is_one_word(values[field]))
            return FAIL(STATUS_BAD_INPUT,
                        "%s, or the profile's %s, must be one bare word, with no quotes or comment",
                        SOURCES[field].variables[0], SOURCES[field].keys);
    if (!values[AWS_KEY] != !values[AWS_SECRET])
        return FAIL(STATUS_BAD_INPUT,
                    "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is given; give both");
    if (!profile_is_region(values[AWS_REGION]))
        return FAIL(STATUS_BAD_INPUT,
                    "AWS_REGION, or the profile's region, must be a name such as " DEFAULT_REGION);
    const char *endpoint = values[AWS_ENDPOINT];
    if (endpoint && (!text_after(endpoint, "http") || !path_is_remote(endpoint) || !is_one_word(endpoint) ||
                     path_check_remote(endpoint) != STATUS_OK))
        return FAIL(STATUS_BAD_INPUT, "AWS_ENDPOINT_URL, or the profile's endpoint_url, must be a plain "
                                      "address such as https://HOST:PORT");
    return STATUS_OK;
}

Status profile_read(AwsProfile *profile)
{
    *profile = (AwsProfile){0};
    for (AwsField field = 0; field < AWS_FIELDS; field++)
        for (size_t i = 0; i < COUNT_OF(SOURCES[field].variables) && SOURCES[field].variables[i]; i++)
            if (field != AWS_TOKEN || profile->values[AWS_KEY])
                offer(profile, field, getenv(SOURCES[field].variables[i]));
    const char *name = variable_or("AWS_PROFILE", DEFAULT_PROFILE);
    bool is_found = strcmp(name, DEFAULT_PROFILE) == 0;
    TRY(take_file(profile, variable_or("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"), name,
                  &is_found));
    TRY(take_file(profile, variable_or("AWS_CONFIG_FILE", "~/.aws/config"), name, &is_found));
    if (!is_found)
        return FAIL(STATUS_BAD_INPUT,
                    "AWS_PROFILE is \"%s\", which is in neither ~/.aws/credentials nor ~/.aws/config", name);
    offer(profile, AWS_REGION, DEFAULT_REGION);
    return check(profile);
}

void profile_free(AwsProfile *profile)
{
    for (AwsField field = 0; field < AWS_FIELDS; field++)
        free(profile->values[field]);
    *profile = (AwsProfile){0};
}
