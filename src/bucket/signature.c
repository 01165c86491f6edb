#include "signature.h"

#include "depmirror/base/buffer.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define DATE_LENGTH 8 /* A time stamp starts with YYYYMMDD. */

/* Lists the fields in the order of their lower-case names, with single spaces in their values. */
static void add_canonical_fields(const struct headers *headers, struct buffer *fields,
                                 struct buffer *names)
{
    SCOPED_STRINGS struct strings sorted = {0};
    for (size_t i = 0; i < headers->count; i++) {
        char *name = text_copy(headers->items[i].name);
        text_lower(name);
        strings_add_owned(&sorted, name);
    }
    strings_sort(&sorted);
    for (size_t i = 0; i < sorted.count; i++) {
        SCOPED_STRINGS struct strings words = {0};
        strings_split(&words, headers_get(headers, sorted.items[i]), " \t");
        buffer_join(names, i ? ";" : "", sorted.items[i], NULL);
        buffer_join(fields, sorted.items[i], ":", NULL);
        for (size_t j = 0; j < words.count; j++)
            buffer_join(fields, j ? " " : "", words.items[j], NULL);
        buffer_add_text(fields, "\n");
    }
}

/* Replaces `key` with the HMAC of `text` under that key. */
static void apply_hmac(struct buffer *key, const char *text)
{
    unsigned char result[SHA256_DIGEST_LENGTH];
    INVARIANT(HMAC(EVP_sha256(), key->data, (int)key->length, (const unsigned char *)text,
                   strlen(text), result, NULL));
    buffer_clear(key);
    buffer_add(key, result, sizeof(result));
}

/* The signing key is derived from the secret by one HMAC for each part of the scope. */
static struct sha256 sign(const char *secret, const char *scope, const char *text)
{
    SCOPED_BUFFER struct buffer key = {0};
    SCOPED_STRINGS struct strings parts = {0};
    buffer_join(&key, "AWS4", secret, NULL);
    strings_split(&parts, scope, "/");
    for (size_t i = 0; i < parts.count; i++)
        apply_hmac(&key, parts.items[i]);
    apply_hmac(&key, text);
    struct sha256 signature;
    hex_encode(signature.hex, (const unsigned char *)key.data, key.length);
    return signature;
}

void signature_add(struct headers *headers, const struct signature_keys *keys,
                   const struct signature_request *request)
{
    char stamp[sizeof("YYYYMMDDTHHMMSSZ")];
    struct tm utc;
    INVARIANT(gmtime_r(&request->time, &utc) &&
              strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", &utc));
    SCOPED char *host = url_authority(request->url);
    headers_add(headers, "Host", host);
    headers_add(headers, "x-amz-content-sha256", request->body.hex);
    headers_add(headers, "x-amz-date", stamp);
    if (keys->session_token)
        headers_add(headers, "x-amz-security-token", keys->session_token);

    SCOPED_BUFFER struct buffer fields = {0};
    SCOPED_BUFFER struct buffer names = {0};
    add_canonical_fields(headers, &fields, &names);
    SCOPED char *canonical =
        text_format("%s\n%s\n\n%s\n%s\n%s", request->method, request->url->path,
                    buffer_text(&fields), buffer_text(&names), request->body.hex);
    SCOPED char *scope = text_format("%.*s/%s/s3/aws4_request", DATE_LENGTH, stamp, keys->region);
    SCOPED char *text =
        text_format(ALGORITHM "\n%s\n%s\n%s", stamp, scope, digest_of_text(canonical).hex);
    headers_set(headers, "Authorization",
                ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s", keys->key, scope,
                buffer_text(&names), sign(keys->secret, scope, text).hex);
}

/* A variable that was filled from a file often ends in a line break. Returns NULL if it is empty.
 */
static char *trimmed_variable(const char *name)
{
    SCOPED char *copy = text_copy(getenv(name));
    const char *value = copy ? text_trim(copy) : "";
    return *value ? text_copy(value) : NULL;
}

bool signature_add_configured(struct headers *headers, const struct config *config,
                              const struct signature_request *request, struct error *error)
{
    SCOPED char *key = trimmed_variable("AWS_ACCESS_KEY_ID");
    SCOPED char *secret = trimmed_variable("AWS_SECRET_ACCESS_KEY");
    SCOPED char *token = trimmed_variable("AWS_SESSION_TOKEN");
    struct signature_keys keys = {key, secret, token, config->bucket.region};
    if (config->bucket.key)
        keys =
            (struct signature_keys){config->bucket.key, config->bucket.secret, NULL, keys.region};
    if (keys.key && keys.secret)
        signature_add(headers, &keys, request);
    else
        headers_add(headers, "x-amz-content-sha256", request->body.hex);
    for (size_t i = 0; i < headers->count; i++) {
        if (!header_is_valid(headers->items[i].name, headers->items[i].value)) {
            error_set(error, ERROR_TRANSIENT, "the bucket's key or token has a control character");
            return error_hint(error, "check AWS_ACCESS_KEY_ID and AWS_SESSION_TOKEN");
        }
    }
    return true;
}
