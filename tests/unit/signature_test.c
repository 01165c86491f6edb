/* S3 requests get the signatures of the worked examples in Amazon's S3 API reference. */
#include "unit.h"

#include "bucket/signature.h"

#define MAY_24_2013 1369353600
#define CREDENTIAL                                                                                 \
    "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request"

static void sign(struct headers *headers, const char *method, const char *address, const char *body,
                 const char *session_token)
{
    const struct signature_keys keys = {"AKIAIOSFODNN7EXAMPLE",
                                        "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", session_token,
                                        "us-east-1"};
    SCOPED_URL struct url url = {0};
    INVARIANT(url_parse(&url, address, IGNORE_ERROR));
    signature_add(headers, &keys,
                  &(struct signature_request){method, &url, digest_of_text(body), MAY_24_2013});
}

static void a_get_has_the_documented_signature(void **state)
{
    SCOPED_HEADERS struct headers headers = {0};
    headers_add(&headers, "Range", "bytes=0-9");
    sign(&headers, "GET", "https://examplebucket.s3.amazonaws.com:443/test.txt", "", NULL);
    assert_string_equal(headers_get(&headers, "Authorization"), CREDENTIAL
                        ", SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, Signature="
                        "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
}

static void a_put_has_the_documented_signature_whatever_its_spacing(void **state)
{
    SCOPED_HEADERS struct headers headers = {0};
    headers_add(&headers, "X-Amz-Storage-Class", " REDUCED_REDUNDANCY ");
    headers_add(&headers, "Date", "Fri, 24  May 2013 00:00:00 GMT");
    sign(&headers, "PUT", "https://examplebucket.s3.amazonaws.com/test%24file.text",
         "Welcome to Amazon S3.", NULL);
    check_contains(headers_get(&headers, "Authorization"),
                   "Signature=98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd");
}

static void a_port_and_a_session_token_are_signed(void **state)
{
    SCOPED_HEADERS struct headers headers = {0};
    sign(&headers, "HEAD", "http://[::1]:9000/bucket/name", "", "token");
    assert_string_equal(headers_get(&headers, "Host"), "[::1]:9000");
    assert_string_equal(headers_get(&headers, "x-amz-security-token"), "token");
    check_contains(headers_get(&headers, "Authorization"),
                   "SignedHeaders=host;x-amz-content-sha256;x-amz-date;x-amz-security-token,");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_get_has_the_documented_signature),
        cmocka_unit_test(a_put_has_the_documented_signature_whatever_its_spacing),
        cmocka_unit_test(a_port_and_a_session_token_are_signed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
