/*
 * Blocking requests to the S3 bucket at `bucket.url`.
 *
 * Object names may have only letters, digits and ./-, because they are not percent-encoded.
 */
#pragma once

#include "depmirror/base/buffer.h"
#include "depmirror/config/config.h"

enum s3_result {
    S3_DONE,
    S3_ABSENT,
    S3_CONFLICT, /* A conditional write found another version. */
    S3_FAILED,   /* The error is ERROR_TRANSIENT if other requests would fail now too. */
};

/* An object's ETag when it was read. A zeroed version means that the object did not exist. */
struct s3_version {
    bool exists;
    char tag[128];
};

/* A part of an open file. */
struct s3_span {
    int fd;
    uint64_t offset;
    uint64_t length;
};

/* After a failed read, all reads fail at once for a while, so that clients do not wait. */
enum s3_result s3_read(const struct config *config, const char *name, size_t limit,
                       struct buffer *content, struct s3_version *version, struct error *error);
/* Downloads an object, and resumes after errors. An object of the wrong length counts as absent. */
enum s3_result s3_download(const struct config *config, const char *name, struct s3_span to,
                           struct error *error);
enum s3_result s3_probe(const struct config *config, const char *name, uint64_t length,
                        struct error *error);

/* Writes an object if it is still at `version`, or always if the server cannot check that. */
enum s3_result s3_write(const struct config *config, const char *name, const struct buffer *content,
                        const struct s3_version *version, struct error *error);
enum s3_result s3_upload(const struct config *config, const char *name, struct s3_span from,
                         struct error *error);
