/* Parses an upstream's capabilities and its list of refs. */
#pragma once

#include "depmirror/base/text.h"
#include "depmirror/git/protocol/scope.h"
#include "depmirror/store/view.h"

enum protocol {
    PROTOCOL_DUMB,
    PROTOCOL_V0,
    PROTOCOL_V2,
};

struct capabilities {
    enum protocol protocol;
    bool shallow;
    bool filter;
    bool by_id; /* Upstream may accept wants that are not ref tips. */
    bool unborn;
    bool agent;
    bool is_git; /* Its agent is git itself, and not JGit or another server. */
    bool object_format;
    char v0_words[160]; /* The other capabilities that git would name in v0, each after a space. */
    bool stale;         /* The server is a depmirror that cannot reach its own upstream. */
    char outage[304];   /* Why it cannot. Empty if it runs with --offline. */
    int64_t as_of;      /* When it last could, or 0 if that is unknown. */
};

/* Parses the response to info/refs, which lists all refs except in v2. Skips refs with invalid
 * names. Fails with ERROR_UNSUPPORTED for a repository that works but cannot be mirrored. */
bool listing_parse_advertisement(const struct buffer *body, bool smart,
                                 struct capabilities *capabilities, struct view *listing,
                                 struct error *error);
/* Parses the response to v2's ls-refs. */
bool listing_parse_refs(const struct buffer *body, struct view *listing, struct error *error);

/*
 * Adds the refs of a response to ls-refs that may be cut short. Returns false, and adds none, if
 * they are not sorted by name, because then there is no telling which refs are missing.
 */
bool listing_add_sorted_refs(const struct buffer *body, struct view *listing);
