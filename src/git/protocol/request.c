#include "depmirror/git/protocol/request.h"

#include "depmirror/base/host_git.h"
#include "depmirror/base/url.h"
#include "depmirror/git/protocol/pktline.h"
#include "depmirror/store/view.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define PREFIX_LIMIT 256

static bool read_flag(struct git_request *request, const char *word)
{
    const struct {
        const char *word;
        bool *flag;
    } flags[] = {
        {"done", &request->done},
        {"no-progress", &request->no_progress},
        {"side-band-64k", &request->sideband},
        {"sideband-all", &request->sideband_all},
        {"side-band", &request->narrow_sideband},
        {"deepen-relative", &request->deepen_relative},
        {"thin-pack", &request->thin_pack},
        {"ofs-delta", &request->ofs_delta},
        {"include-tag", &request->include_tag},
        {"wait-for-done", &request->wait_for_done},
    };
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (text_equal(flags[i].word, word)) {
            *flags[i].flag = true;
            return true;
        }
    }
    return false;
}

/* In v0, capabilities follow the id. */
static bool read_want(struct git_request *request, const char *value)
{
    struct oid oid;
    const char *rest = oid_read(&oid, value);
    if (!rest || (*rest && (request->v2 || *rest != ' ')))
        return false;
    oids_add(&request->wants, &oid);
    SCOPED_STRINGS struct strings capabilities = {0};
    strings_split(&capabilities, rest, " ");
    for (size_t i = 0; i < capabilities.count; i++)
        read_flag(request, capabilities.items[i]);
    return true;
}

static bool read_fetch_line(struct git_request *request, const char *word, const char *value)
{
    struct oid oid;
    uint64_t number;
    if (!value)
        return (request->v2 || text_equal(word, "done")) && read_flag(request, word);
    if (text_equal(word, "want"))
        return read_want(request, value);
    if (text_equal(word, "have") && oid_parse(&oid, value)) {
        request->has_haves = true;
    } else if (text_equal(word, "shallow") && oid_parse(&oid, value)) {
        oids_add(&request->shallows, &oid);
    } else if (text_equal(word, "deepen") && text_to_number(value, &number) && *value != '0' &&
               number <= DEPTH_FULL) {
        request->depth = (uint32_t)number;
    } else if (text_equal(word, "deepen-since") && text_to_number(value, &number)) {
        text_replace(&request->deepen_since, value);
    } else if (text_equal(word, "deepen-not") && *value != '-') {
        strings_add(&request->deepen_not, value);
    } else if (text_equal(word, "filter") && !strstr(value, "sparse")) {
        /* A sparse filter would let the client make git read any object, or in old git any path. */
        text_replace(&request->filter, value);
    } else {
        return false;
    }
    return true;
}

static bool read_ls_refs_line(struct git_request *request, const char *word, const char *value)
{
    if (value && text_equal(word, "ref-prefix"))
        strings_add(&request->prefixes, value);
    else if (text_equal(word, "peel"))
        request->peel = true;
    else if (text_equal(word, "symrefs"))
        request->symrefs = true;
    else if (text_equal(word, "unborn"))
        request->unborn = true;
    else
        return false;
    return true;
}

static bool read_capability(struct git_request *request, const char *line)
{
    const char *command = text_after(line, "command=");
    if (command && request->command == GIT_NOTHING) {
        request->command = text_equal(command, "ls-refs") ? GIT_LS_REFS : GIT_FETCH;
        return text_equal(command, "ls-refs") || text_equal(command, "fetch");
    }
    return text_after(line, "agent=") || text_after(line, "server-option=") ||
           text_equal(line, "object-format=sha1");
}

static bool read_line(struct git_request *request, const struct pkt *pkt, bool in_arguments,
                      struct error *error)
{
    SCOPED char *line = pkt_text(pkt);
    SCOPED char *word = text_copy(line);
    char *value = word;
    strsep(&value, " ");
    bool valid = !memchr(pkt->data, '\0', pkt->length);
    if (!in_arguments)
        valid = valid && read_capability(request, line);
    else if (request->command == GIT_LS_REFS)
        valid = valid && read_ls_refs_line(request, word, value);
    else
        valid = valid && read_fetch_line(request, word, value);
    return valid ||
           error_set(error, ERROR_INPUT, "the request has an unexpected line: %.100s", line);
}

bool git_request_parse(struct git_request *request, const struct buffer *body, bool v2,
                       struct error *error)
{
    *request = (struct git_request){.v2 = v2, .sideband = v2};
    bool in_arguments = !v2;
    for (size_t offset = 0; offset < body->length;) {
        struct pkt pkt;
        size_t start = offset;
        enum pkt_kind kind = pkt_next(body, &offset, &pkt);
        bool expected = kind == PKT_DELIMITER ? !in_arguments && request->command != GIT_NOTHING
                                              : kind == PKT_DATA || kind == PKT_FLUSH;
        if (!expected || (v2 && request->flushes))
            return error_set(error, ERROR_INPUT, "the request has a malformed pkt-line at byte %zu",
                             start);
        if (kind == PKT_DATA && !read_line(request, &pkt, in_arguments, error))
            return false;
        in_arguments |= kind == PKT_DELIMITER;
        request->flushes += kind == PKT_FLUSH;
    }
    if (!request->flushes)
        return error_set(error, ERROR_INPUT, "the request does not end with a flush packet");
    if (body->length > strlen("0000") && request->command == GIT_NOTHING) {
        if (v2 || !request->wants.count)
            return error_set(error, ERROR_INPUT, "the request has no %s", v2 ? "command" : "want");
        request->command = GIT_FETCH;
    }
    request->sideband_all &= v2;
    request->complex_deepen =
        request->deepen_relative || request->deepen_since || request->deepen_not.count;
    /* Prefixes only save bytes, since the client filters again. So too many can be ignored. */
    if (request->prefixes.count > PREFIX_LIMIT)
        strings_free(&request->prefixes);
    return true;
}

void git_request_free(struct git_request *request)
{
    strings_free(&request->prefixes);
    strings_free(&request->deepen_not);
    oids_free(&request->wants);
    oids_free(&request->shallows);
    free(request->deepen_since);
    free(request->filter);
    *request = (struct git_request){0};
}

bool git_request_check_host_git(const struct git_request *request, struct error *error)
{
    SCOPED char *filter = url_decode(request->filter ? request->filter : "");
    const char *tree_depth = text_after(filter ? filter : "", "tree:");
    const bool used[GIT_FEATURE_COUNT] = {
        [GIT_FEATURE_V2] = request->v2,
        [GIT_FEATURE_SIDEBAND_ALL] = request->sideband_all,
        [GIT_FEATURE_V2_DEEPEN_RELATIVE] = request->v2 && request->deepen_relative,
        [GIT_FEATURE_FILTER_TREE_DEPTH] = tree_depth && !text_equal(tree_depth, "0"),
        [GIT_FEATURE_FILTER_COMBINE] = filter && text_after(filter, "combine:"),
        [GIT_FEATURE_FILTER_OBJECT_TYPE] = filter && strstr(filter, "object:type="),
        [GIT_FEATURE_WAIT_FOR_DONE] = request->wait_for_done,
    };
    for (enum git_feature feature = GIT_FEATURE_COUNT; feature-- > 0;)
        if (used[feature] && !host_git_require(feature, error))
            return false;
    return true;
}

/* In v0, the first request of a shallow fetch has no `done`, and its response has no pack. */
bool git_request_is_cacheable(const struct git_request *request)
{
    bool first_round = !request->v2 && (request->depth || request->complex_deepen);
    return request->wants.count && !request->has_haves && request->flushes == 1 &&
           (request->done || first_round);
}

static void list_options(const struct git_request *request, struct strings *words)
{
    const struct {
        const char *word;
        bool present;
    } options[] = {
        {"no-progress", true},
        {"thin-pack", request->thin_pack},
        {"ofs-delta", request->ofs_delta},
        {"include-tag", request->include_tag},
        {"deepen-relative", request->deepen_relative},
        {"sideband-all", request->sideband_all},
        {"side-band-64k", !request->v2 && request->sideband},
        {"side-band", !request->sideband && request->narrow_sideband},
        {"filter", !request->v2 && request->filter},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (options[i].present)
            strings_add(words, options[i].word);
}

static void format_wants(const struct git_request *request, struct buffer *body)
{
    SCOPED_STRINGS struct strings options = {0};
    SCOPED_BUFFER struct buffer capabilities = {0};
    list_options(request, &options);
    for (size_t i = 0; i < options.count; i++) {
        if (request->v2)
            pkt_add(body, "%s", options.items[i]);
        else
            buffer_join(&capabilities, " ", options.items[i], NULL);
    }
    SCOPED_STRINGS struct strings wants = {0};
    for (size_t i = 0; i < request->wants.count; i++)
        strings_add(&wants, oid_text(&request->wants.items[i]).hex);
    strings_sort(&wants);
    for (size_t i = 0; i < wants.count; i++)
        pkt_add(body, "want %s%s", wants.items[i], i ? "" : buffer_text(&capabilities));
}

void git_request_format(const struct git_request *request, struct buffer *body)
{
    if (request->v2) {
        pkt_add(body, "command=fetch");
        pkt_add_delimiter(body);
    }
    format_wants(request, body);
    for (size_t i = 0; i < request->shallows.count; i++)
        pkt_add(body, "shallow %s", oid_text(&request->shallows.items[i]).hex);
    if (request->depth)
        pkt_add(body, "deepen %u", request->depth);
    if (request->deepen_since)
        pkt_add(body, "deepen-since %s", request->deepen_since);
    for (size_t i = 0; i < request->deepen_not.count; i++)
        pkt_add(body, "deepen-not %s", request->deepen_not.items[i]);
    if (request->filter)
        pkt_add(body, "filter %s", request->filter);
    if (!request->v2)
        pkt_add_flush(body);
    if (request->done)
        pkt_add(body, "done");
    if (request->v2)
        pkt_add_flush(body);
}

bool git_request_gunzip(struct buffer *body, const struct buffer *packed, size_t limit,
                        struct error *error)
{
    z_stream zlib = {.next_in = (Bytef *)packed->data, .avail_in = (uInt)packed->length};
    int status = inflateInit2(&zlib, MAX_WBITS + 16);
    while (status == Z_OK && body->length <= limit) {
        unsigned char block[16384];
        zlib.next_out = block;
        zlib.avail_out = sizeof(block);
        status = inflate(&zlib, Z_NO_FLUSH);
        buffer_add(body, block, sizeof(block) - zlib.avail_out);
    }
    inflateEnd(&zlib);
    return status == Z_STREAM_END || body->length > limit ||
           error_set(error, ERROR_INPUT, "the request's body is not valid gzip");
}
