/* A server's headers and XML, a file of credentials, a mirror's record, a pattern and an address. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "storage/mirror/lease.h"
#include "storage/pattern.h"
#include "storage/remote/bucket.h"
#include "storage/remote/profile.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_PATHS = 64 };

void fuzz_begin(void)
{
    fuzz_seed_text(
        "HTTP/1.1 301 Moved\r\nx-amz-bucket-region: eu-west-1\r\n\r\nHTTP/2 206\r\netag: W/\"1\"\r\n"
        "content-range: bytes 10-11/12\r\nretry-after: 1\r\ncontent-type: text/html\r\nlast-modified: 1\r\n");
    fuzz_seed_text(
        "<ListBucketResult><IsTruncated>true</IsTruncated><Contents><Key>p/a/b</Key><ETag>&quot;1&quot;"
        "</ETag><Size>3</Size></Contents><CommonPrefixes><Prefix>p/c/</Prefix></CommonPrefixes>"
        "<NextContinuationToken>t</NextContinuationToken></ListBucketResult>");
    fuzz_seed_text(" <Error><Code>SlowDown</Code><Region>us-east-2</Region></Error>");
    fuzz_seed_text(
        "[default]\naws_access_key_id = a\r\n[profile b]\nregion: c\ns3 =\n  addressing_style = virtual");
    fuzz_seed_file(SAMPLES "/formats/mirror-1/mirror.json");
    fuzz_seed_text("s3://bucket/../{train,val}-{08..10}.tar");
}

static void require_printable(const char *text)
{
    for (; *text; text++)
        REQUIRE(isprint((unsigned char)*text));
}

static void take_as_answer(char *text, size_t bytes)
{
    Answer answer = {.body = (uint8_t *)text};
    for (size_t at = 0, length; at < bytes; at += length + 1) {
        length = strcspn(text + at, "\n");
        answer_take_line(&answer, text + at, length);
    }
    answer.bytes = bytes;
    answer_take_error(&answer);
    require_printable(answer.version);
    require_printable(answer.refusal);
    REQUIRE(!answer.region[0] || profile_is_region(answer.region));

    Contents contents = {0};
    char *token = NULL;
    bucket_take_page(&answer, "p/", &contents, &token);
    REQUIRE(contents_finish(&contents) == STATUS_OK);
    for (size_t i = 0; i < contents.count; i++)
        require_printable(contents_note(&contents, &contents.items[i]));
    contents_free(&contents);
    free(token);
}

static void take_as_path(const char *text)
{
    FolderListing paths = {0};
    pattern_expand_braces(text, MOST_PATHS, &paths);
    REQUIRE(paths.count <= MOST_PATHS);
    folder_listing_free(&paths);
    if (!path_is_remote(text) || path_check_remote(text) != STATUS_OK)
        return;
    char *tidied = path_absolute(text, NULL);
    REQUIRE(path_origin(tidied) == path_origin(text) && strncmp(tidied, text, path_origin(text)) == 0);
    free(tidied);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    char *text = fuzz_string(data, bytes);
    take_as_answer(text, bytes);
    take_as_path(text);
    Lease lease = {0};
    if (lease_parse(text, &lease) == STATUS_OK)
        free(lease_format(&lease));
    AwsProfile profile = {0};
    profile_take_text(&profile, text, "default");
    profile_free(&profile);
    free(text);
}
