/*
 * The Git LFS protocol. We answer a batch request for downloads with links that lead back to us,
 * and serve the objects under the URLs of name.h.
 */
#include "batch.h"
#include "depmirror/files/serve.h"
#include "depmirror/git/update/update.h"
#include "depmirror/packages/lfs/pointers.h"
#include "depmirror/packages/lfs/remote.h"

/* An object is stored under the endpoint of the mirrored repository that serves this URL. */
static char *canonical_endpoint(const struct mirror *mirror, const char *spelled)
{
    SCOPED_REPO_NAME struct repo_name name = {0};
    SCOPED_REPOSITORY struct repository repository = {0};
    if (!lfs_name_repository(&name, spelled))
        return text_copy(spelled);
    if (name.tls)
        return lfs_name_endpoint(&name);
    update_resolve(&repository, mirror, &name);
    return lfs_name_endpoint(&repository.name);
}

static bool apply_rules(struct file_request *request, const struct headers *client)
{
    static const struct file_hooks hooks = {.open = lfs_remote_open};
    const struct mirror *mirror = request->policy.mirror;
    struct lfs_object object;
    SCOPED char *spelled = lfs_name_parse(&request->url, &object);
    if (!spelled)
        return false;
    SCOPED char *endpoint = request->pin ? text_copy(spelled) : canonical_endpoint(mirror, spelled);
    SCOPED char *name = lfs_name_object(endpoint, &object);
    SCOPED_URL struct url url = {0};
    if (!url_parse(&url, name, IGNORE_ERROR))
        return false;
    SCOPED_FILE_REQUEST struct file_request received = *request;
    file_request_init(request, &received.policy, &url, &(struct headers){0});
    request->rules.hooks = &hooks;
    request->resource = text_copy(endpoint);
    request->rules.immutable = request->rules.same_for_all = true;
    request->rules.covered_by_lock =
        request->policy.frozen && !request->pin && lfs_pointers_are_pinned(mirror, endpoint, name);
    file_request_expect(request, &object.id, object.size);
    return true;
}

/* git-lfs sends a header twice if both the link and http.extraHeader have it. */
static void drop_repeats(struct strings *lines)
{
    SCOPED_STRINGS struct strings all = *lines;
    *lines = (struct strings){0};
    for (size_t i = 0; i < all.count; i++)
        if (!strings_contain(lines, all.items[i]))
            strings_add(lines, all.items[i]);
}

/* An object's URL exists only here, so it never passes through, whatever the credentials are. */
static enum package_result serve_object(const struct package_call *call)
{
    SCOPED_FILE_REQUEST struct file_request request = {0};
    struct error error;
    packages_request(&request, call->policy, call->url, exchange_headers(call->exchange));
    if (!file_serve(call->exchange, &request, &error))
        file_refuse(call->exchange, &request, &error);
    return PACKAGE_ANSWERED;
}

/* As for git, any header that we do not know may be what unlocks the repository. */
static enum package_result
serve_with_all_headers(const struct package_call *call,
                       enum package_result (*step)(const struct package_call *call))
{
    SCOPED_POLICY struct policy policy;
    struct package_call own = *call;
    policy_for_request(&policy, call->policy->mirror, call->url, exchange_headers(call->exchange));
    policy.without_adopted = call->policy->without_adopted;
    policy_add_unknown_headers(&policy, exchange_headers(call->exchange));
    drop_repeats(&policy.credentials);
    own.policy = &policy;
    return step(&own);
}

static enum package_result serve(const struct package_call *call)
{
    const struct request_head *head = &exchange_request(call->exchange)->head;
    if (text_equal(head->method, "POST") && text_ends_with(call->url->path, LFS_BATCH_PATH) &&
        !call->url->query && headers_have_type(&head->headers, LFS_MEDIA_TYPE))
        return serve_with_all_headers(call, lfs_batch_serve);
    SCOPED char *endpoint = lfs_name_parse(call->url, &(struct lfs_object){0});
    if (endpoint && packages_is_download(call))
        return serve_with_all_headers(call, serve_object);
    /* The list of LFS locks changes all the time, so it passes through. */
    const char *accepted = headers_get(&head->headers, "Accept");
    return text_ends_with(call->url->path, "/locks") && accepted &&
                   text_after(accepted, LFS_MEDIA_TYPE)
               ? PACKAGE_PASS
               : PACKAGE_OTHER;
}

const struct package_protocol package_lfs = {apply_rules, serve};
