/*
 * Shows upstream's pack to the waiting clients while a fill is still receiving it.
 *
 * The fill's thread copies each whole object to a spool file, as sideband packets. Clients send
 * that file as it grows. If the transfer breaks, the fill resumes as usual, and splice.c then
 * appends the objects that are left. So a client sees one unbroken pack.
 *
 * git takes a pack for complete only when it has the trailer, which is the pack's checksum. Clients
 * may send the trailer only after the fill has succeeded.
 */
#pragma once

#include "depmirror/base/digest.h"
#include "depmirror/git/fill/remote.h"
#include "depmirror/git/graph/walk.h"
#include "depmirror/store/pack_scan.h"
#include "depmirror/store/workdir.h"

#include <openssl/evp.h>

enum stream_state {
    STREAM_IDLE,    /* Nothing is in the spool yet. */
    STREAM_OPEN,    /* The spool has the start of a pack. */
    STREAM_WHOLE,   /* It has upstream's whole pack. */
    STREAM_SPLICED, /* It has a whole pack that was finished from the mirror. */
    STREAM_FAILED,
};

struct pack_stream {
    bool include_tag;   /* The clients asked for the annotated tags on the pack's commits. */
    bool may_defer;     /* The fill may end before the pack is indexed; see fill_defer(). */
    struct sha256 tags; /* With `include_tag`: a hash of the tags that the clients were shown. */

    /* Clients may read the first `length` bytes of `spool`, and `shallows` once that is not 0. */
    _Atomic uint64_t length;
    int spool;
    struct oids shallows; /* The commits whose parents upstream has left out. */

    /* Clients may read these once the fill has ended. */
    enum stream_state state;
    bool deferred;
    bool from_fallback;
    uint64_t whole_length; /* With the trailer. */
    struct error error;    /* Why it is STREAM_FAILED. */

    atomic_uint references;
    atomic_bool is_followed_up; /* See git/serve/streaming.h. */

    /* Only the fill uses the rest. */
    struct progress *progress;
    struct pack_scan scan;
    uint64_t copied; /* The pack bytes in the spool. */
    EVP_MD_CTX *checksum;
    struct oids sent; /* The objects in the spool, once upstream's pack is staged. */
};

#define SCOPED_PACK_STREAM CLEANUP(pack_stream_release)

struct pack_stream *pack_stream_new(bool include_tag, bool may_defer);
/* Returns `stream` with one more reference. Both functions accept NULL. */
struct pack_stream *pack_stream_share(struct pack_stream *stream);
void pack_stream_release(struct pack_stream **stream);

/*
 * Lets the stream follow `request`, if upstream's answer to it is the pack that the clients need,
 * and no other pack has been shown. Returns whether it does. The spool is made in `workdir`.
 */
bool pack_stream_attach(struct pack_stream *stream, const struct need *need,
                        struct fetch_request *request, const struct workdir *workdir,
                        struct progress *progress);
/* Call it when the response has ended, whole or not. `received` is the length of `pack`. */
void pack_stream_detach(struct pack_stream *stream, int pack, uint64_t received);

/* Whether the spool has upstream's pack up to `whole_length`, even if the fill has failed. */
bool pack_stream_has_upstreams_answer(const struct pack_stream *stream);

/* These three are for splice.c. The first appends pack bytes to the spool. */
bool pack_stream_append(struct pack_stream *stream, const char *data, size_t length);
bool pack_stream_add_trailer(struct pack_stream *stream);
void pack_stream_fail(struct pack_stream *stream, const struct error *error);

/*
 * In splice.c. Finishes a STREAM_OPEN pack from a repository that now has all of `need`. `refs`
 * has the tags to include. It does nothing in any other state, or if `stream` is NULL.
 */
void pack_stream_splice(struct pack_stream *stream, const struct repository *repository,
                        const struct need *need, const struct view_refs *refs);
