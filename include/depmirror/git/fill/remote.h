/* The git client for an upstream repository over HTTP: protocol v0, v2 or dumb. Each call makes one
 * attempt, and blocks. The caller retries. */
#pragma once

#include "depmirror/git/protocol/listing.h"
#include "depmirror/store/repository.h"
#include "depmirror/upstream/retry.h"

/* A zeroed remote is not connected. */
struct remote {
    char *source;  /* The URL that was requested. */
    char *url;     /* The URL after redirects. */
    char *cookies; /* What info/refs has set, as the value of a Cookie header; or NULL. */
    enum next_hop_kind next_hop;
    struct capabilities capabilities;
    struct view advertised; /* The refs from info/refs. Empty in v2. */
};

/* Gets info/refs from the retry's current source, unless it is already connected to that source. */
bool remote_connect(struct remote *remote, const struct retry *retry, struct error *error);
void remote_free(struct remote *remote);

/* Lists the refs in `scope`, and perhaps more. Call it only once after connecting. */
bool remote_list(struct remote *remote, const struct retry *retry, const struct scope *scope,
                 struct view *listing, struct error *error);

/*
 * Like remote_list(), but a failure may leave the refs that arrived in `listing`. The next call,
 * for the same source and scope, then asks only for the rest.
 */
bool remote_resume_list(struct remote *remote, const struct retry *retry, const struct scope *scope,
                        struct view *listing, struct error *error);

/* Upstream omits everything reachable from `haves`, except through the parents of `shallows`. */
struct fetch_request {
    struct oids wants;
    struct oids haves;
    struct oids shallows;
    uint32_t depth;                       /* 0 to send no `deepen`. */
    const char *filter;                   /* A string literal, or NULL. */
    const struct repository *destination; /* Its store's reserve limits the pack. May be NULL. */
    bool has_object_haves;                /* Some of the haves are trees or blobs. */
    bool no_tags;                         /* Do not send include-tag. */
    /* Called after each write of pack bytes. May be NULL. */
    void (*on_bytes)(void *context, int fd, const struct buffer *bytes,
                     const struct oids *shallows);
    void *context;
};

void fetch_request_free(struct fetch_request *request);

/* Writes the pack to `fd`. Sets `received` to the number of bytes written, even on failure. */
bool remote_fetch(struct remote *remote, const struct retry *retry,
                  const struct fetch_request *request, int fd, uint64_t *received,
                  struct error *error);
/* Asks for an empty pack, to learn whether upstream would give us objects. Connect first. */
bool remote_probe_objects(struct remote *remote, const struct retry *retry, struct error *error);

/* For the dumb protocol: runs git to write a pack of what the repository lacks to `path`. */
bool remote_fetch_dumb(const struct mirror *mirror, const struct repository *repository,
                       const char *url, const struct oids *wants, const char *path,
                       struct error *error);
