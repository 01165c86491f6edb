/* Python's simple repository API (PEP 503, 658 and 691), and the archives that it lists. */
#include "forms.h"

#include <string.h>

#define JSON_TYPE "application/vnd.pypi.simple.v1+json"
#define HTML_TYPE "application/vnd.pypi.simple.v1+html"

static const struct form json;
static const struct form html = {NULL, "text/html, " HTML_TYPE ";q=0.5", "text/html", &json};
static const struct form json = {"pypi-json", JSON_TYPE ", " HTML_TYPE ";q=0.1, text/html;q=0.01",
                                 JSON_TYPE, &html};

/* NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl, or its metadata. */
static const char *wheel_version(const char *name)
{
    size_t dashes = 0;
    for (const char *at = name; *at; at++)
        dashes += *at == '-';
    bool is_wheel = text_ends_with(name, ".whl") || text_ends_with(name, ".whl.metadata");
    return is_wheel && dashes >= 4 ? strchr(name, '-') + 1 : NULL;
}

/* Any tarball has a name like an sdist, so the path must also look like that of an index. */
static const char *sdist_version(const char *path, const char *name)
{
    const char *packages = strstr(path, "/packages/");
    const char *digest = packages ? packages + strlen("/packages/") : name;
    size_t length = (size_t)(name - digest);
    bool by_digest =
        length == strlen("00/00//") + 60 && strspn(digest, "0123456789abcdef/") >= length;
    bool in_index = by_digest || strstr(path, "/packages/source/") || strstr(path, "/simple/") ||
                    strstr(path, "/+f/");
    const char *dash = strrchr(name, '-');
    return in_index && dash && (text_ends_with(name, ".tar.gz") || text_ends_with(name, ".zip"))
               ? dash + 1
               : NULL;
}

static const char *archive_version(const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    const char *version = wheel_version(name);
    return version ? version : sdist_version(path, name);
}

static const struct form *form_of(const struct url *url, const struct headers *client)
{
    if (archive_version(url->path))
        return NULL;
    double for_json = form_quality(client, JSON_TYPE, true);
    double for_html = form_quality(client, HTML_TYPE, true);
    if (form_is_named(&json, url, client) ||
        (for_json > 0 && for_json >= MAX(for_html, form_quality(client, "text/html", true))))
        return &json;
    bool is_page = strstr(url->path, "/simple/") && text_ends_with(url->path, "/") &&
                   form_quality(client, "text/html", false) > 0;
    return is_page || for_html > 0 || for_json > 0 ? &html : NULL;
}

static bool apply_rules(struct file_request *request, const struct headers *client)
{
    const char *version = archive_version(request->url.path);
    const struct form *form = form_of(&request->url, client);
    if (version) {
        packages_set_archive_rules(request, version, "-");
    } else if (form) {
        request->rules.optional = true; /* pip asks every index for every project. */
        form_rewrite(request, form, request->url.path);
    }
    return version || form;
}

/* Whether the lock has this project's page from any other index. */
static bool is_pinned_elsewhere(const struct lock *lock, const struct url *url)
{
    const char *project = memrchr(url->path, '/', strlen(url->path) - 1);
    if (!project || !text_ends_with(project, "/"))
        return false;
    SCOPED char *own = url_text(url);
    for (size_t i = 0; i < lock->files.count; i++) {
        const char *pinned = lock->files.items[i]->url;
        SCOPED char *page = text_slice(pinned, strcspn(pinned, "?"));
        if (text_ends_with(page, project) && !text_equal(page, own))
            return true;
    }
    return false;
}

static enum package_result serve(const struct package_call *call)
{
    const struct headers *client = exchange_headers(call->exchange);
    const struct form *form = form_of(call->url, client);
    if (!form || !form_is_servable(call))
        return PACKAGE_OTHER;
    SCOPED_FILE_REQUEST struct file_request request = {0};
    packages_request(&request, call->policy, call->url, client);
    struct error error;
    if (form_serve(call, &request, form, &error))
        return PACKAGE_ANSWERED;
    /* An older lock has no absences. If this index had the project, the lock would pin its page
     * too. */
    if (call->policy->frozen && !request.pin && error.kind == ERROR_FORBIDDEN &&
        is_pinned_elsewhere(&call->policy->mirror->lock, call->url))
        packages_reply_absent(call, &error);
    else
        form_refuse(call, &request, &error);
    return PACKAGE_ANSWERED;
}

const struct package_protocol package_pip = {apply_rules, serve};
