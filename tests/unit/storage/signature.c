/* The worked examples in Amazon's "Signature Calculations for the Authorization Header". */
#include "tests/support/expect.h"

#include "storage/remote/signature.h"

enum { MAY_24_2013 = 1369353600 };

static void expect_signature(const char *path, const char *query, const char *range, const char *ending)
{
    AwsProfile profile = {
        {[AWS_KEY] = "AKIAIOSFODNN7EXAMPLE", [AWS_SECRET] = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"}};
    Signable request = {"GET",
                        "examplebucket.s3.amazonaws.com",
                        path,
                        query,
                        range,
                        .region = "us-east-1",
                        .time = MAY_24_2013};
    struct curl_slist *headers = signature_add(NULL, &profile, &request);
    const struct curl_slist *last = headers;
    while (last->next)
        last = last->next;
    const char *start =
        "Authorization: AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request,";
    assert_memory_equal(last->data, start, strlen(start));
    assert_string_equal(last->data + strlen(start), ending);
    curl_slist_free_all(headers);
}

static void a_range_of_an_object(void **state)
{
    (void)state;
    expect_signature("/test.txt", "", "bytes=0-9",
                     "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date,"
                     "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
}

static void a_key_with_no_value(void **state)
{
    (void)state;
    expect_signature("/", "lifecycle=", NULL,
                     "SignedHeaders=host;x-amz-content-sha256;x-amz-date,"
                     "Signature=fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543");
}

static void a_listing(void **state)
{
    (void)state;
    expect_signature("/", "max-keys=2&prefix=J", NULL,
                     "SignedHeaders=host;x-amz-content-sha256;x-amz-date,"
                     "Signature=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_range_of_an_object),
        cmocka_unit_test(a_key_with_no_value),
        cmocka_unit_test(a_listing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
