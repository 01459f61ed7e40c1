/* A canonical form of the request is hashed, and signed with a key derived for the day, region and service.
 */
#include "storage/remote/signature.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

typedef struct {
    char digits[2 * SHA256_DIGEST_LENGTH + 1];
} Hexadecimal;

static Hexadecimal hexadecimal(const uint8_t digest[SHA256_DIGEST_LENGTH])
{
    Hexadecimal text = {0};
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++) {
        text.digits[2 * i] = "0123456789abcdef"[digest[i] >> 4];
        text.digits[2 * i + 1] = "0123456789abcdef"[digest[i] & 0xf];
    }
    return text;
}

static Hexadecimal hash(const void *data, size_t bytes)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    return hexadecimal(SHA256(data, bytes, digest));
}

static void authenticate(const void *key, size_t key_bytes, const char *text, size_t bytes,
                         uint8_t digest[SHA256_DIGEST_LENGTH])
{
    HMAC(EVP_sha256(), key, (int)key_bytes, (const uint8_t *)text, bytes, digest, NULL);
}

/* Each part of the scope is folded into the key in turn. The result is kept, since it takes most of the time.
 */
static const uint8_t *signing_key(const char *secret, const char *scope)
{
    static _Thread_local uint8_t key[SHA256_DIGEST_LENGTH];
    static _Thread_local Hexadecimal made_from;
    char *seed = string_format("AWS4%s %s", secret, scope);
    Hexadecimal wanted = hash(seed, strlen(seed));
    if (strcmp(wanted.digits, made_from.digits) != 0) {
        authenticate(seed, strcspn(seed, " "), scope, strcspn(scope, "/"), key);
        for (const char *part = scope; (part = strchr(part, '/')) && part++;)
            authenticate(key, sizeof key, part, strcspn(part, "/"), key);
        made_from = wanted;
    }
    free(seed);
    return key;
}

struct curl_slist *signature_add(struct curl_slist *headers, const AwsProfile *profile,
                                 const Signable *request)
{
    char time[sizeof "20130524T000000Z"];
    strftime(time, sizeof time, "%Y%m%dT%H%M%SZ", gmtime_r(&request->time, &(struct tm){0}));
    Hexadecimal payload = hash(request->body, request->body_bytes);
    const char *const covered[][2] = {{"host", request->host},
                                      {"range", request->range},
                                      {"x-amz-content-sha256", payload.digits},
                                      {"x-amz-date", time},
                                      {"x-amz-security-token", profile->values[AWS_TOKEN]}};
    Text canonical = {0};
    Text names = {0};
    text_add(&canonical, "%s\n%s\n%s\n", request->method, request->path, request->query);
    for (size_t i = 0; i < COUNT_OF(covered); i++) {
        if (!covered[i][1])
            continue;
        text_add(&canonical, "%s:%s\n", covered[i][0], covered[i][1]);
        text_add(&names, "%s%s", names.length ? ";" : "", covered[i][0]);
        headers = web_add_header(headers, "%s: %s", covered[i][0], covered[i][1]);
    }
    text_add(&canonical, "\n%s\n%s", names.data, payload.digits);

    char *scope = string_format("%.8s/%s/s3/aws4_request", time, request->region);
    char *claim =
        string_format(ALGORITHM "\n%s\n%s\n%s", time, scope, hash(canonical.data, canonical.length).digits);
    uint8_t signature[SHA256_DIGEST_LENGTH];
    authenticate(signing_key(profile->values[AWS_SECRET], scope), SHA256_DIGEST_LENGTH, claim, strlen(claim),
                 signature);
    headers =
        web_add_header(headers, "Authorization: " ALGORITHM " Credential=%s/%s,SignedHeaders=%s,Signature=%s",
                       profile->values[AWS_KEY], scope, names.data, hexadecimal(signature).digits);
    free(claim);
    free(scope);
    text_free(&names);
    text_free(&canonical);
    return headers;
}
