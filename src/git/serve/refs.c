#include "refs.h"

#include "depmirror/base/log.h"
#include "depmirror/git/protocol/advertise.h"
#include "depmirror/git/serve/recorder.h"
#include "depmirror/http/reply.h"

#include "refresh.h"
#include <string.h>

static void warn_of_hidden_refs(struct git_client *client)
{
    size_t hidden = 0;
    for (size_t i = 0; i < client->view.refs.count; i++)
        hidden += !client->view.refs.items[i].held_depth &&
                  view_name_is_standard(client->view.refs.items[i].name);
    const char *url = client->repository.display;
    if (!hidden)
        return;
    log_warning("%s has %zu refs that are not in the mirror; if git cannot find one, run "
                "`depmirror sync %s` where there is a network",
                url, hidden, url);
    cache_deps_mark_uncacheable(&client->deps);
}

/* Another depmirror is told if the refs are stale, since when, and why. */
static void advertise_v2(const struct git_client *client, const struct error *failure,
                         struct buffer *body)
{
    enum view_source source = client->policy->frozen ? VIEW_UPSTREAM : client->view.source;
    const char *outage =
        source == VIEW_COPY_IN_OUTAGE ? "a mirror above this one cannot reach upstream" : NULL;
    if (failure)
        outage = failure->kind == ERROR_OFFLINE ? NULL : failure->cause;
    int64_t date = client->pins ? 0 : view_date(&client->view); /* A pin has no date. */
    bool stale = failure || (source != VIEW_UPSTREAM && source != VIEW_PARTIAL);
    advertise_v2_capabilities(client->policy->from_mirror && stale ? &date : NULL, outage, body);
}

void refs_send_advertisement(struct git_client *client, bool v2, const struct error *failure,
                             enum outcome outcome)
{
    if (failure)
        warn_of_hidden_refs(client);
    SCOPED_BUFFER struct buffer body = {0};
    SCOPED_VIEW struct view shown = {0};
    record_success(client, NULL, FROM_NOWHERE);
    if (v2) {
        advertise_v2(client, failure, &body);
    } else {
        SCOPED_STRINGS struct strings named = {0};
        strings_add(&named, "HEAD"); /* Any v0 client may be a clone. */
        git_client_visible_refs(client, !failure, &named, &shown);
        advertise_v0(&shown, &body);
        record_v0_listing(client, &shown);
    }
    reply_text(client->exchange, "application/x-git-upload-pack-advertisement", body.data,
               body.length, outcome, outcome == OUTCOME_HIT ? &client->deps : NULL);
}

/* git expands a short name into every prefix that it might have. Mostly it is a branch or a tag. */
static bool may_name_extra_refs(const struct view *view, const char *prefix)
{
    const char *name = text_after(prefix, "refs/");
    if (!name)
        return text_after("refs/", prefix) != NULL;
    if (view_name_is_standard(prefix) || text_after(name, "refs/") ||
        text_after(name, "remotes/refs/"))
        return false;
    SCOPED char *short_name =
        text_copy(text_after(name, "remotes/") ? name + strlen("remotes/") : name);
    if (text_ends_with(short_name, "/HEAD"))
        *strrchr(short_name, '/') = '\0';
    SCOPED char *branch = text_format("refs/heads/%s", short_name);
    SCOPED char *tag = text_format("refs/tags/%s", short_name);
    struct oid oid;
    return !text_equal(short_name, "HEAD") && !oid_parse(&oid, short_name) &&
           !view_refs_find(&view->refs, branch) && !view_refs_find(&view->refs, tag);
}

/* The refs that the request may name, and that the last refresh has not covered. */
static struct scope choose_scope(const struct view *view, const struct git_request *request)
{
    struct scope scope = {.all = request->prefixes.count == 0};
    bool is_partial = view->source == VIEW_PARTIAL;
    for (size_t i = 0; i < request->prefixes.count; i++)
        if (is_partial || may_name_extra_refs(view, request->prefixes.items[i]))
            strings_add(&scope.prefixes, request->prefixes.items[i]);
    struct scope asked = {scope.all, scope.prefixes, .narrow = true};
    scope.narrow = is_partial &&
                   !(scope_contains(&asked, "refs/heads/") && scope_contains(&asked, "refs/tags/"));
    return scope;
}

/* With `replayable`, the event loops may repeat the response while `client->deps` are valid. */
static void send_list(const struct git_client *client, const struct git_request *request,
                      bool stale, bool replayable)
{
    SCOPED_BUFFER struct buffer body = {0};
    SCOPED_VIEW struct view shown = {0};
    git_client_visible_refs(client, !stale, &request->prefixes, &shown);
    advertise_v2_refs(&shown, request, &body);
    record_listing(client, request, &shown);
    reply_text(client->exchange, "application/x-git-upload-pack-result", body.data, body.length,
               client->policy->from_mirror && stale ? OUTCOME_STALE : OUTCOME_HIT,
               replayable ? &client->deps : NULL);
}

bool refs_serve_list(struct git_client *client, const struct git_request *request,
                     struct error *error)
{
    const struct policy *policy = client->policy;
    /* The balancer sends all of a peer's requests for one repository to one node. */
    if (!policy->from_peer)
        refresh_if_behind_balancer(client);

    struct scope scope = choose_scope(&client->view, request);
    bool is_partial = client->view.source == VIEW_PARTIAL;
    bool stale = git_client_last_refresh_failed(client, error) || policy->offline;
    bool needs_refresh = !stale && (scope.all || scope.prefixes.count) && !policy->frozen &&
                         (is_partial || !git_client_is_fresh(client, true));
    bool failed = needs_refresh && !git_client_refresh(client, &scope, error);
    strings_free(&scope.prefixes);
    /* git would take a part of the list for all of it. */
    if (failed && is_partial && !git_client_has_content(client))
        return false;
    if (failed && is_partial)
        git_client_record_refresh(client, error);
    if (failed)
        log_warning("serving the mirror's refs of %s: %s", client->repository.display,
                    error->cause);
    send_list(client, request, stale || failed, !needs_refresh);
    return true;
}
