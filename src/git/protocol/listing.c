#include "depmirror/git/protocol/listing.h"

#include "depmirror/git/protocol/pktline.h"
#include "depmirror/http/hop.h"
#include "depmirror/store/repository.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool garbled(struct error *error)
{
    error_set(error, ERROR_TRANSIENT, "upstream's list of refs is garbled or cut short");
    error->upstream_status = 200;
    return false;
}

static bool unsupported(const char *what, struct error *error)
{
    return error_set(error, ERROR_UNSUPPORTED, "it %s, which cannot be mirrored", what);
}

/* Returns the new ref, unless it is skipped. */
static struct view_ref *add_ref(struct view *listing, const struct oid *oid, const char *name)
{
    if (oid_is_zero(oid) || text_after(name, REPOSITORY_HIDDEN_REFS) ||
        !(text_equal(name, "HEAD") || ref_name_is_valid(name)))
        return NULL;
    view_refs_add(&listing->refs, &(struct view_ref){.name = (char *)name, .oid = *oid});
    return &listing->refs.items[listing->refs.count - 1];
}

static void set_head(struct view *listing, const char *target)
{
    /* view_parse() would trim a trailing no-break space, and so change the name. */
    if (target && ref_name_is_valid(target) && !text_ends_with(target, "\xc2\xa0"))
        text_replace(&listing->head, target);
}

/* Parses "ID NAME" or "ID NAME^{}", the lines of v0 and of the dumb protocol. */
static bool read_v0_ref(struct view *listing, const char *line)
{
    struct oid oid;
    const char *rest = oid_read(&oid, line);
    if (!rest || (*rest != ' ' && *rest != '\t'))
        return false;
    struct view_refs *refs = &listing->refs;
    struct view_ref *last = refs->count ? &refs->items[refs->count - 1] : NULL;
    if (last && text_equal(text_after(rest + 1, last->name), "^{}"))
        last->peeled = oid;
    else
        add_ref(listing, &oid, rest + 1);
    return true;
}

static bool parse_dumb(const struct buffer *body, struct view *listing, struct error *error)
{
    SCOPED_STRINGS struct strings lines = {0};
    strings_split(&lines, buffer_text(body), "\r\n");
    bool valid = lines.count > 0;
    for (size_t i = 0; valid && i < lines.count; i++)
        valid = read_v0_ref(listing, lines.items[i]);
    if (valid)
        return true;
    error_set(error, ERROR_UPSTREAM,
              "upstream's answer is not from a git repository; it may be a login page");
    error->upstream_status = 200;
    return false;
}

/* Reads the next packet as text into `line`, which is NULL at a flush. */
static bool next_line(const struct buffer *body, size_t *offset, struct pkt *pkt, char **line,
                      struct error *error)
{
    enum pkt_kind kind = pkt_next(body, offset, pkt);
    text_replace(line, NULL);
    if (kind != PKT_DATA)
        return kind == PKT_FLUSH || garbled(error);
    *line = pkt_text(pkt);
    const char *refusal = text_after(*line, "ERR ");
    return !refusal || pkt_error(refusal, error);
}

/* Some servers have only ever met git, and refuse a client that leaves out one that git names. */
static void choose_v0_words(const struct strings *offered, struct capabilities *capabilities)
{
    bool detailed = strings_contain(offered, "multi_ack_detailed");
    const char *const named[] = {detailed ? "multi_ack_detailed" : "multi_ack",
                                 "no-done",
                                 "side-band-64k",
                                 "thin-pack",
                                 "include-tag",
                                 "ofs-delta",
                                 "deepen-since",
                                 "deepen-not"};
    SCOPED_BUFFER struct buffer words = {0};
    for (size_t i = 0; i < COUNT_OF(named); i++)
        if (strings_contain(offered, named[i]))
            buffer_format(&words, " %s", named[i]);
    snprintf(capabilities->v0_words, sizeof(capabilities->v0_words), "%s", buffer_text(&words));
}

static bool read_v0_capabilities(const struct pkt *first, struct capabilities *capabilities,
                                 struct view *listing, struct error *error)
{
    size_t start = MIN(strnlen(first->data, first->length) + 1, first->length);
    SCOPED char *text = text_slice(first->data + start, first->length - start);
    SCOPED_STRINGS struct strings words = {0};
    strings_split(&words, text, " \n");
    *capabilities = (struct capabilities){
        .protocol = PROTOCOL_V0,
        .shallow = strings_contain(&words, "shallow"),
        .filter = strings_contain(&words, "filter"),
        .by_id = strings_contain(&words, "allow-reachable-sha1-in-want"),
        .object_format = strings_contain(&words, "object-format=sha1"),
    };
    choose_v0_words(&words, capabilities);
    for (size_t i = 0; i < words.count; i++) {
        set_head(listing, text_after(words.items[i], "symref=HEAD:"));
        capabilities->agent |= text_after(words.items[i], "agent=") != NULL;
        capabilities->is_git |= text_after(words.items[i], "agent=git/") != NULL;
    }
    if (strings_contain(&words, "object-format=sha256"))
        return unsupported("uses SHA-256", error);
    return strings_contain(&words, "side-band-64k") || unsupported("has no side band", error);
}

static bool read_v2_capability(const char *line, struct capabilities *capabilities,
                               struct error *error)
{
    SCOPED_STRINGS struct strings words = {0};
    strings_split(&words, line, " =");
    if (text_after(line, "fetch=")) {
        capabilities->shallow = strings_contain(&words, "shallow");
        capabilities->filter = strings_contain(&words, "filter");
    } else if (text_after(line, HOP_GIT_STALE "=")) {
        capabilities->stale = true;
        capabilities->as_of = strtoll(strchr(line, '=') + 1, NULL, 10);
    } else if (text_after(line, HOP_GIT_OUTAGE "=")) {
        snprintf(capabilities->outage, sizeof(capabilities->outage), "%s", strchr(line, '=') + 1);
        text_sanitize(capabilities->outage);
    } else if (text_after(line, "ls-refs=")) {
        capabilities->unborn = strings_contain(&words, "unborn");
    } else if (text_after(line, "agent=")) {
        capabilities->agent = true;
        capabilities->is_git = text_after(line, "agent=git/") != NULL;
    } else if (text_after(line, "object-format=")) {
        capabilities->object_format = strings_contain(&words, "sha1");
        return capabilities->object_format || unsupported("uses SHA-256", error);
    }
    return true;
}

static bool parse_smart(const struct buffer *body, struct capabilities *capabilities,
                        struct view *listing, struct error *error)
{
    size_t offset = 0;
    struct pkt pkt;
    SCOPED char *line = NULL;
    bool valid = next_line(body, &offset, &pkt, &line, error);
    if (valid && line && text_after(line, "# service=")) {
        while (valid && line)
            valid = next_line(body, &offset, &pkt, &line, error);
        valid = valid && next_line(body, &offset, &pkt, &line, error);
    }
    if (valid && text_equal(line, "version 1"))
        valid = next_line(body, &offset, &pkt, &line, error);

    bool v2 = text_equal(line, "version 2");
    *capabilities = (struct capabilities){.protocol = PROTOCOL_V0};
    if (v2)
        *capabilities = (struct capabilities){PROTOCOL_V2, .by_id = true};
    else if (valid && line)
        valid = read_v0_capabilities(&pkt, capabilities, listing, error);

    while (valid && line) {
        if (v2)
            valid = read_v2_capability(line, capabilities, error);
        else if (text_after(line, "shallow "))
            valid = unsupported("is itself shallow", error);
        else
            valid = read_v0_ref(listing, line) || garbled(error);
        valid = valid && next_line(body, &offset, &pkt, &line, error);
    }
    return valid;
}

bool listing_parse_advertisement(const struct buffer *body, bool smart,
                                 struct capabilities *capabilities, struct view *listing,
                                 struct error *error)
{
    *listing = (struct view){0};
    *capabilities = (struct capabilities){.protocol = PROTOCOL_DUMB};
    bool valid =
        smart ? parse_smart(body, capabilities, listing, error) : parse_dumb(body, listing, error);
    view_refs_sort(&listing->refs);
    return valid;
}

/* "ID NAME [symref-target:REF] [peeled:ID]", where the id of a HEAD may be "unborn". */
static bool read_v2_ref(struct view *listing, const char *line)
{
    SCOPED_STRINGS struct strings words = {0};
    strings_split(&words, line, " ");
    struct oid oid = {0};
    if (words.count < 2 ||
        !(text_equal(words.items[0], "unborn") || oid_parse(&oid, words.items[0])))
        return false;
    struct view_ref *ref = add_ref(listing, &oid, words.items[1]);
    for (size_t i = 2; i < words.count; i++) {
        const char *peeled = text_after(words.items[i], "peeled:");
        if (ref && peeled && !oid_parse(&ref->peeled, peeled))
            return false;
        if (text_equal(words.items[1], "HEAD"))
            set_head(listing, text_after(words.items[i], "symref-target:"));
    }
    return true;
}

static bool read_v2_refs(const struct buffer *body, struct view *listing, struct error *error)
{
    size_t offset = 0;
    struct pkt pkt;
    SCOPED char *line = NULL;
    bool valid;
    do
        valid = next_line(body, &offset, &pkt, &line, error) &&
                (!line || read_v2_ref(listing, line) || garbled(error));
    while (valid && line);
    return valid;
}

bool listing_parse_refs(const struct buffer *body, struct view *listing, struct error *error)
{
    *listing = (struct view){0};
    bool valid = read_v2_refs(body, listing, error);
    view_refs_sort(&listing->refs);
    return valid;
}

bool listing_add_sorted_refs(const struct buffer *body, struct view *listing)
{
    SCOPED_VIEW struct view part = {0};
    read_v2_refs(body, &part, IGNORE_ERROR);
    for (size_t i = 1; i < part.refs.count; i++)
        if (strcmp(part.refs.items[i - 1].name, part.refs.items[i].name) > 0)
            return false;
    for (size_t i = 0; i < part.refs.count; i++)
        view_refs_add(&listing->refs, &part.refs.items[i]);
    view_refs_sort(&listing->refs);
    if (part.head)
        text_replace(&listing->head, part.head);
    return true;
}
