#include "depmirror/git/fill/remote.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/version.h"
#include "depmirror/git/protocol/demux.h"
#include "depmirror/git/protocol/pktline.h"
#include "depmirror/http/credentials.h"
#include "depmirror/http/hop.h"
#include "depmirror/http/request_stats.h"
#include "depmirror/store/reserve.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define LISTING_LIMIT (256 << 20)
/* With fewer refs, asking for the rest would cost more than asking for them all again. */
#define RESUME_LISTING_FROM 200
#define COMPRESS_FROM 1024

#define REFS_PATH "/info/refs"
/* For a job, which has no client. Some hosts speak the smart protocol only to "git/". */
#define AGENT "git/2.39 (depmirror/" DEPMIRROR_VERSION ")"

static const char *user_agent(const struct retry *retry)
{
    return retry->policy->user_agent[0] ? retry->policy->user_agent : AGENT;
}

/* The value of the `agent` capability, which has no spaces. */
static char *agent_word(const struct retry *retry)
{
    return text_slice(user_agent(retry), strcspn(user_agent(retry), " \t"));
}

/* A balancer or a gateway may need its cookie back, which git does with `http.cookieFile`. */
static void keep_cookies(struct remote *remote, const struct transfer *transfer)
{
    struct buffer cookies = {0};
    for (size_t i = 0; transfer->next_hop == NEXT_HOP_DIRECT && i < transfer->headers.count; i++) {
        const struct header *field = &transfer->headers.items[i];
        if (strcasecmp(field->name, "Set-Cookie") == 0)
            buffer_format(&cookies, "%s%.*s", cookies.length ? "; " : "",
                          (int)strcspn(field->value, ";"), field->value);
    }
    remote->cookies = cookies.data;
}

/* Z_FILTERED skips the short matches in random ids, which gives 22 bytes for each, and not 25. */
static void gzip(const struct buffer *plain, struct buffer *packed)
{
    z_stream zlib = {.next_in = (Bytef *)plain->data, .avail_in = (uInt)plain->length};
    INVARIANT(deflateInit2(&zlib, 4, Z_DEFLATED, MAX_WBITS + 16, 9, Z_FILTERED) == Z_OK);
    for (int status = Z_OK; status == Z_OK;) {
        unsigned char block[16384];
        zlib.next_out = block;
        zlib.avail_out = sizeof(block);
        status = deflate(&zlib, Z_FINISH);
        buffer_add(packed, block, sizeof(block) - zlib.avail_out);
    }
    deflateEnd(&zlib);
}

/* Sends a GET, or a POST of `body`, which must outlive the transfer. Fails unless it gets 200. */
static bool send_to(struct transfer *transfer, const struct remote *remote,
                    const struct retry *retry, const char *base, const char *path, bool v2,
                    struct buffer *body, struct error *error)
{
    const char *kind = !body ? NULL : strstr(body->data, "command=ls-refs") ? "refs" : "pack";
    SCOPED char *text = text_format("%s%s", base, path);
    SCOPED_URL struct url url = {0};
    SCOPED_HEADERS struct headers headers = {0};
    headers_add(&headers, "User-Agent", user_agent(retry));
    headers_add(&headers, "Pragma", "no-cache");
    if (v2)
        headers_add(&headers, "Git-Protocol", "version=2");
    if (body) {
        headers_add(&headers, "Content-Type", "application/x-git-upload-pack-request");
        headers_add(&headers, "Accept", "application/x-git-upload-pack-result");
    }
    if (body && body->length >= COMPRESS_FROM) {
        SCOPED_BUFFER struct buffer plain = *body;
        *body = (struct buffer){0};
        gzip(&plain, body);
        headers_add(&headers, "Content-Encoding", "gzip");
    }
    /* If info/refs did not go through the fleet, the later requests must not either. */
    SCOPED_REPO_NAME struct repo_name subject = {0};
    if (!remote->url || remote->next_hop == NEXT_HOP_FLEET)
        repo_name_from_url(&subject, &retry->sources.items[0].url, error);
    struct transfer_request request = {
        body ? "POST" : "GET",
        &url,
        &headers,
        retry_options(retry),
        .follow = body ? NULL : transfer_follow_secure,
        .kind = kind,
        .decompress = true,
        .subject = subject.name,
        .body = body,
    };
    if (!url_parse(&url, text, error))
        return false;
    /* Credentials are not sent after a redirect to another origin. */
    bool at_origin = url_same_origin(&url, &retry->sources.items[0].url);
    if (at_origin)
        credentials_put(policy_upstream_credentials(retry->policy), &headers);
    const char *own_cookies = headers_get(&headers, "Cookie");
    if (remote->cookies)
        headers_set(&headers, "Cookie", "%s%s%s", own_cookies ? own_cookies : "",
                    own_cookies ? "; " : "", remote->cookies);
    if (!transfer_open(transfer, retry->policy, &request, retry->progress, error))
        return false;
    if (transfer->status == 200)
        return true;
    transfer_status_error(transfer, error);
    error->redirected |= !at_origin;
    return false;
}

/* The dumb protocol has HEAD in a file of its own. */
static bool read_dumb_head(struct remote *remote, const struct retry *retry, struct error *error)
{
    SCOPED_TRANSFER struct transfer transfer = {0};
    SCOPED_BUFFER struct buffer body = {0};
    if (!send_to(&transfer, remote, retry, remote->url, "/HEAD", false, NULL, error) ||
        !transfer_read_all(&transfer, LISTING_LIMIT, &body, error))
        return error->upstream_status == 404;
    struct view *listing = &remote->advertised;
    const char *content = body.data ? text_trim(body.data) : "";
    const char *target = text_after(content, "ref: ");
    const struct view_ref *branch = target ? view_refs_find(&listing->refs, target) : NULL;
    struct view_ref head = {.name = "HEAD"};
    if (branch) {
        head.oid = branch->oid;
        listing->head = text_copy(target);
    }
    if (branch || oid_parse(&head.oid, content))
        view_refs_add(&listing->refs, &head);
    view_refs_sort(&listing->refs);
    return true;
}

static bool got_web_page(struct error *error)
{
    error_set(error, ERROR_UPSTREAM,
              "upstream sent a web page and not a repository, perhaps a login page");
    error->upstream_status = 200;
    return false;
}

static bool discover(struct remote *remote, const struct retry *retry, const char *source,
                     struct error *error)
{
    SCOPED_TRANSFER struct transfer transfer = {0};
    SCOPED_BUFFER struct buffer body = {0};
    const char *refs = REFS_PATH "?service=git-upload-pack";
    if (!send_to(&transfer, remote, retry, source, refs, !retry->asks_in_v0, NULL, error))
        return false;
    /* Another depmirror says only in v2 whether its refs are stale. */
    const char *outcome = headers_get(&transfer.headers, HOP_OUTCOME);
    if (retry->asks_in_v0 && outcome && !text_equal(outcome, outcome_name(OUTCOME_PASS))) {
        transfer_close(&transfer);
        if (!send_to(&transfer, remote, retry, source, refs, true, NULL, error))
            return false;
    }
    bool smart =
        headers_have_type(&transfer.headers, "application/x-git-upload-pack-advertisement");
    if (!text_ends_with(transfer.url.path, REFS_PATH))
        return got_web_page(error);
    if (!transfer_read_all(&transfer, LISTING_LIMIT, &body, error))
        return false;
    /* Some web servers call a dumb repository's list of refs text/html. */
    if (!listing_parse_advertisement(&body, smart, &remote->capabilities, &remote->advertised,
                                     error))
        return headers_have_type(&transfer.headers, "text/html") && got_web_page(error);
    keep_cookies(remote, &transfer);

    /* A moved repository redirects info/refs. The POSTs must then go to the new URL. */
    struct url base = transfer.url;
    SCOPED char *path = text_slice(base.path, strlen(base.path) - strlen(REFS_PATH));
    base.path = path;
    base.query = NULL;
    remote->url = url_text(&base);
    remote->next_hop = transfer.next_hop;
    return smart || read_dumb_head(remote, retry, error);
}

bool remote_connect(struct remote *remote, const struct retry *retry, struct error *error)
{
    SCOPED char *source = url_text(retry_source(retry));
    if (text_ends_with(source, "/"))
        source[strlen(source) - 1] = '\0';
    if (text_equal(remote->source, source))
        return true;
    remote_free(remote);
    if (!discover(remote, retry, source, error))
        return false;
    remote->source = text_copy(source);
    return true;
}

void remote_free(struct remote *remote)
{
    free(remote->source);
    free(remote->url);
    free(remote->cookies);
    view_free(&remote->advertised);
    *remote = (struct remote){0};
}

static bool post(struct transfer *transfer, const struct remote *remote, const struct retry *retry,
                 struct buffer *message, struct error *error)
{
    return send_to(transfer, remote, retry, remote->url, "/git-upload-pack",
                   remote->capabilities.protocol == PROTOCOL_V2, message, error);
}

static void start_v2_command(struct buffer *message, const char *command,
                             const struct remote *remote, const struct retry *retry)
{
    SCOPED char *agent = agent_word(retry);
    pkt_add(message, "command=%s", command);
    if (remote->capabilities.agent)
        pkt_add(message, "agent=%s", agent);
    if (remote->capabilities.object_format)
        pkt_add(message, "object-format=sha1");
    pkt_add_delimiter(message);
}

static void format_ls_refs(const struct remote *remote, const struct retry *retry,
                           const struct scope *scope, const struct view_refs *listed,
                           struct buffer *message)
{
    SCOPED_STRINGS struct strings prefixes = {0};
    if (listed->count)
        scope_list_prefixes_after(scope, listed, &prefixes);
    else
        scope_list_prefixes(scope, &prefixes);
    start_v2_command(message, "ls-refs", remote, retry);
    pkt_add(message, "peel");
    pkt_add(message, "symrefs");
    if (remote->capabilities.unborn)
        pkt_add(message, "unborn");
    for (size_t i = 0; i < prefixes.count; i++)
        pkt_add(message, "ref-prefix %s", prefixes.items[i]);
    pkt_add_flush(message);
}

bool remote_resume_list(struct remote *remote, const struct retry *retry, const struct scope *scope,
                        struct view *listing, struct error *error)
{
    /* Other servers may not match a prefix that ends inside a UTF-8 character. */
    if (!remote->capabilities.is_git || listing->refs.count < RESUME_LISTING_FROM)
        view_free(listing);
    if (remote->capabilities.protocol != PROTOCOL_V2) {
        *listing = remote->advertised;
        remote->advertised = (struct view){0};
        return true;
    }
    SCOPED_BUFFER struct buffer message = {0};
    SCOPED_TRANSFER struct transfer transfer = {0};
    SCOPED_BUFFER struct buffer body = {0};
    SCOPED_VIEW struct view answer = {0};
    format_ls_refs(remote, retry, scope, &listing->refs, &message);
    if (!post(&transfer, remote, retry, &message, error))
        return false;
    remote->capabilities.stale |= hop_is_stale(&transfer.headers);
    bool whole = transfer_read_all(&transfer, LISTING_LIMIT, &body, error) &&
                 listing_parse_refs(&body, &answer, error);
    if (whole && !listing->refs.count) {
        *listing = answer;
        answer = (struct view){0};
        return true;
    }
    bool added = remote->capabilities.is_git && listing_add_sorted_refs(&body, listing);
    if (!added || listing->refs.count < RESUME_LISTING_FROM)
        view_free(listing);
    return whole &&
           (added || error_set(error, ERROR_TRANSIENT, "upstream's list of refs is not in order"));
}

bool remote_list(struct remote *remote, const struct retry *retry, const struct scope *scope,
                 struct view *listing, struct error *error)
{
    view_free(listing);
    return remote_resume_list(remote, retry, scope, listing, error);
}

void fetch_request_free(struct fetch_request *request)
{
    oids_free(&request->wants);
    oids_free(&request->haves);
    oids_free(&request->shallows);
    *request = (struct fetch_request){0};
}

static void add_ids(struct buffer *message, const char *word, const struct oids *ids, size_t first)
{
    for (size_t i = first; i < ids->count; i++)
        pkt_add(message, "%s %s", word, oid_text(&ids->items[i]).hex);
}

/* With multi_ack, upstream would answer each of the many object haves with a line. */
static char *choose_v0_words(const struct capabilities *capabilities,
                             const struct fetch_request *request)
{
    SCOPED_STRINGS struct strings words = {0};
    SCOPED_BUFFER struct buffer chosen = {0};
    strings_split(&words, capabilities->v0_words, " ");
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        bool is_about_acks = text_after(word, "multi_ack") || text_equal(word, "no-done");
        if (!(request->no_tags && text_equal(word, "include-tag")) &&
            !(request->has_object_haves && is_about_acks))
            buffer_format(&chosen, " %s", word);
    }
    return text_copy(buffer_text(&chosen));
}

/* Sends all haves and `done` in one request. Negotiation would not find better haves. */
static void format_fetch(const struct fetch_request *request, const struct remote *remote,
                         const struct retry *retry, struct buffer *message)
{
    const struct capabilities *capabilities = &remote->capabilities;
    bool v2 = capabilities->protocol == PROTOCOL_V2;
    if (v2) {
        start_v2_command(message, "fetch", remote, retry);
        pkt_add(message, "thin-pack");
        pkt_add(message, "ofs-delta");
        if (!request->no_tags)
            pkt_add(message, "include-tag");
    } else {
        SCOPED char *agent = agent_word(retry);
        SCOPED char *words = choose_v0_words(capabilities, request);
        pkt_add(message, "want %s%s%s%s%s", oid_text(&request->wants.items[0]).hex, words,
                capabilities->agent ? " agent=" : "", capabilities->agent ? agent : "",
                request->filter ? " filter" : "");
    }
    add_ids(message, "want", &request->wants, v2 ? 0 : 1);
    add_ids(message, "shallow", &request->shallows, 0);
    if (request->depth)
        pkt_add(message, "deepen %u", request->depth);
    if (request->filter)
        pkt_add(message, "filter %s", request->filter);
    if (!v2)
        pkt_add_flush(message);
    add_ids(message, "have", &request->haves, 0);
    pkt_add(message, "done");
    if (v2)
        pkt_add_flush(message);
}

static bool receive_pack(struct transfer *transfer, const struct fetch_request *request,
                         struct progress *progress, int fd, uint64_t *received, struct error *error)
{
    CLEANUP(demux_free) struct demux demux = {0};
    SCOPED_BUFFER struct buffer pack = {0};
    bool valid = true;
    ssize_t length = 1;
    while (valid && length > 0) {
        const char *data;
        bool was_accepted = demux.accepted;
        length = transfer_read(transfer, &data, error);
        if (length > 0)
            valid = demux_feed(&demux, data, (size_t)length, &pack, error);
        else
            demux_flush(&demux, &pack);
        if (demux.shallows.count && !request->depth && !request->haves.count &&
            !request->shallows.count)
            return error_set(error, ERROR_UNSUPPORTED,
                             "it is itself shallow, which cannot be mirrored");
        if (demux.accepted && !was_accepted)
            progress_set_verdict(progress, PACK_ACCEPTED);
        /* git copies the pack as it indexes it, and a stream has a copy too. */
        if (request->destination &&
            !reserve_check_growth(request->destination->store, request->destination->bare,
                                  *received, demux.pack_bytes, request->on_bytes ? 3 : 2, error))
            return false;
        if (!fs_write_all(fd, pack.data, pack.length))
            return error_errno(error, "cannot store the pack");
        if (request->on_bytes && pack.length)
            request->on_bytes(request->context, fd, &pack, &demux.shallows);
        buffer_clear(&pack);
        *received = demux.pack_bytes;
    }
    if (demux.ended || !valid || length < 0)
        return demux.ended;
    /* upload-pack exits silently on some requests, and the response then ends normally. */
    bool refused = !*received && !transfer->close_delimited;
    return error_set(error, refused ? ERROR_UPSTREAM : ERROR_TRANSIENT,
                     refused ? "upstream sent no pack" : "the pack ended early");
}

bool remote_fetch(struct remote *remote, const struct retry *retry,
                  const struct fetch_request *request, int fd, uint64_t *received,
                  struct error *error)
{
    INVARIANT(request->wants.count > 0);
    SCOPED_BUFFER struct buffer message = {0};
    SCOPED_TRANSFER struct transfer transfer = {0};
    format_fetch(request, remote, retry, &message);
    *received = 0;
    if (post(&transfer, remote, retry, &message, error) &&
        receive_pack(&transfer, request, retry->progress, fd, received, error))
        return true;
    if (error_wants_login(error))
        progress_set_verdict(retry->progress, PACK_WANTS_LOGIN);
    /* This node now owns the repository, and upstream may have other capabilities. */
    if (remote->next_hop == NEXT_HOP_FLEET && transfer.next_hop == NEXT_HOP_DIRECT &&
        error->kind == ERROR_UPSTREAM) {
        error_set(error, ERROR_TRANSIENT, "the node that was fetching it has left the fleet");
        remote_free(remote);
    }
    return false;
}

bool remote_probe_objects(struct remote *remote, const struct retry *retry, struct error *error)
{
    SCOPED_VIEW struct view listing = {0};
    CLEANUP(fetch_request_free) struct fetch_request request = {0};
    if (!remote_list(remote, retry, &(struct scope){0}, &listing, error))
        return false;
    if (!listing.refs.count)
        return error_set(error, ERROR_UPSTREAM, "upstream shows this client no refs");
    oids_add(&request.wants, &listing.refs.items[0].oid);
    oids_add(&request.haves, &listing.refs.items[0].oid);
    SCOPED_FD int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    return (nowhere >= 0 || error_errno(error, "cannot open /dev/null")) &&
           remote_fetch(remote, retry, &request, nowhere, &(uint64_t){0}, error);
}
