/* Fetches from a server of git's dumb protocol, by running git. See remote.h. */
#include "depmirror/base/bundled_tools.h"
#include "depmirror/base/child.h"
#include "depmirror/base/fs.h"
#include "depmirror/git/fill/remote.h"
#include "depmirror/mirror/environment_ca.h"
#include "depmirror/mirror/parent_login.h"

#include <inttypes.h>

#define BUNDLE_LIMIT (16 << 20)

/* git takes only one file of CAs, so the system's and the environment's are written to one. */
static bool add_trust(const struct config *config, const struct workdir *workspace,
                      struct strings *environment, struct error *error)
{
    SCOPED char *bundle = bundled_ca_file();
    SCOPED char *joined = NULL;
    if (!config->upstream.ca && environment_ca_load()) {
        const char *system = bundle ? bundle : bundled_system_ca_file();
        SCOPED_BUFFER struct buffer text = {0};
        if (system && !fs_read(system, BUNDLE_LIMIT, &text, error))
            return false;
        buffer_add_text(&text, "\n");
        environment_ca_add_as_pem(&text);
        joined = workdir_path(workspace, "ca.pem");
        if (!fs_replace(joined, &text, error))
            return false;
    }
    const char *trust = config->upstream.ca ? config->upstream.ca : joined ? joined : bundle;
    if (trust)
        strings_add_owned(environment, text_format("GIT_SSL_CAINFO=%s", trust));
    return true;
}

static void add_network_settings(const struct mirror *mirror, const struct url *url,
                                 struct strings *environment)
{
    const struct config *config = mirror->config;
    const char *proxy = parent_proxy_for(&mirror->parent, url);
    if (proxy)
        strings_add_owned(environment,
                          text_format("%s_proxy=%s", url->tls ? "https" : "http", proxy));
    parent_login_set_up_git(proxy, environment);
    strings_add(environment, "GIT_HTTP_LOW_SPEED_LIMIT=1");
    strings_add_owned(environment, text_format("GIT_HTTP_LOW_SPEED_TIME=%" PRId64,
                                               MAX(config->upstream.stall / 1000, 1)));
}

bool remote_fetch_dumb(const struct mirror *mirror, const struct repository *repository,
                       const char *url, const struct oids *wants, const char *path,
                       struct error *error)
{
    SCOPED_WORKDIR struct workdir workspace = {0};
    SCOPED_STRINGS struct strings environment = {0};
    SCOPED_URL struct url parsed = {0};
    if (!url_parse(&parsed, url, error) ||
        !repository_workspace(repository, NULL, &workspace, &environment, error))
        return false;
    SCOPED char *packs = workdir_path(&workspace, "objects/pack");
    if (!fs_make_directory(packs, error) ||
        !add_trust(mirror->config, &workspace, &environment, error))
        return false;
    add_network_settings(mirror, &parsed, &environment);
    SCOPED_BUFFER struct buffer ids = {0};
    oids_format(wants, &ids);

    /* upstream/guard.h has checked this URL, but could not check a redirect that git follows. */
    const char *fetch[] = {"git", "-c", "http.followRedirects=false", "http-fetch", "--stdin",
                           url,   NULL};
    if (child_run(&(struct command){fetch, environment.items, .input = &ids}, NULL, NULL, error)) {
        if (error->kind == ERROR_LOCAL)
            error->kind = ERROR_TRANSIENT;
        return false;
    }
    const char *pack[] = {"git", "pack-objects", "-q", "--revs", "--local", "--stdout", NULL};
    return child_run_to_file(&(struct command){pack, environment.items, .input = &ids}, path,
                             error);
}
