/*
 * Signs S3 requests with AWS Signature Version 4.
 *
 * libcurl's signer is not used. It is absent before 7.75, and signs S3 requests wrongly in 7.81.
 */
#pragma once

#include "depmirror/base/digest.h"
#include "depmirror/base/url.h"
#include "depmirror/config/config.h"
#include "depmirror/http/headers.h"

#include <time.h>

struct signature_keys {
    const char *key;
    const char *secret;
    const char *session_token; /* NULL unless the keys are temporary. */
    const char *region;
};

struct signature_request {
    const char *method;
    const struct url *url; /* It has no query, and its path needs no percent-encoding. */
    struct sha256 body;
    time_t time;
};

/*
 * Adds Host, the x-amz-* fields and Authorization to `headers`. The signature also covers the
 * fields that `headers` has already, which must have different names.
 */
void signature_add(struct headers *headers, const struct signature_keys *keys,
                   const struct signature_request *request);

/*
 * Signs with the keys in the config, or else with those in the AWS_* variables. Without keys, it
 * adds only the body's hash, which the server verifies.
 */
bool signature_add_configured(struct headers *headers, const struct config *config,
                              const struct signature_request *request, struct error *error);
