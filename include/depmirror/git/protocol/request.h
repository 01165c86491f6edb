/* Parses and writes the body of a client's POST to git-upload-pack, in protocol v0 or v2. */
#pragma once

#include "depmirror/base/error.h"
#include "depmirror/base/oid.h"
#include "depmirror/base/text.h"

#define GIT_REQUEST_LIMIT (16 << 20)

enum git_command {
    GIT_NOTHING, /* A single flush packet, which git sends as a probe before a large request. */
    GIT_LS_REFS,
    GIT_FETCH,
};

struct git_request {
    bool v2;
    enum git_command command;

    struct strings prefixes;
    bool peel;
    bool symrefs;
    bool unborn;

    struct oids wants;
    struct oids shallows;
    bool has_haves;
    uint32_t depth;      /* 0 without a `deepen` */
    bool complex_deepen; /* One of the next three is set. */
    bool deepen_relative;
    char *deepen_since;
    struct strings deepen_not;
    char *filter;
    bool done;
    bool wait_for_done;
    unsigned flushes;

    bool no_progress;
    bool narrow_sideband;
    bool sideband;
    bool sideband_all;
    bool thin_pack;
    bool ofs_delta;
    bool include_tag;
};

#define SCOPED_GIT_REQUEST CLEANUP(git_request_free)

/* Free the request whether or not this succeeds. */
bool git_request_parse(struct git_request *request, const struct buffer *body, bool v2,
                       struct error *error);
void git_request_free(struct git_request *request);

/* Fails with the reason if this host's git is too old to answer a fetch correctly. */
bool git_request_check_host_git(const struct git_request *request, struct error *error);

/* Whether a fetch has no haves, so that other clients are likely to send the same request. */
bool git_request_is_cacheable(const struct git_request *request);
/* Writes a cacheable fetch in canonical form: only what affects the response, and no-progress. */
void git_request_format(const struct git_request *request, struct buffer *body);

/* Appends the decompressed bytes of `packed` to `body`. Stops soon after `limit` is exceeded. */
bool git_request_gunzip(struct buffer *body, const struct buffer *packed, size_t limit,
                        struct error *error);
