#include "depmirror/git/fill/ssh.h"

#include "depmirror/base/child.h"
#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/git/fill/fill.h"
#include "depmirror/store/packs.h"
#include "depmirror/store/publish.h"
#include "depmirror/upstream/guard.h"

#include <stdlib.h>
#include <string.h>

#define URL_FILE "ssh-url"

char *ssh_prefix(const char *url)
{
    SCOPED char *https = repo_name_https_spelling(url);
    if (!https || text_after_nocase(url, "git://") || url[0] == '-')
        return NULL;
    const char *authority = strstr(url, "://");
    if (authority)
        return text_format("%.*s/", (int)(strchrnul(authority + strlen("://"), '/') - url), url);
    const char *bracket = strchr(url, ']');
    return text_slice(url, (size_t)(strchr(bracket ? bracket : strchr(url, '@'), ':') + 1 - url));
}

/* Whether `candidate`, a URL in any spelling, is the repository of that name. */
static bool is_repository(const char *candidate, const struct repo_name *name)
{
    SCOPED_REPO_NAME struct repo_name parsed = {0};
    return repo_name_parse(&parsed, candidate, IGNORE_ERROR) && text_equal(parsed.name, name->name);
}

/* Tries the SSH paths that repo_name_https_spelling() could have mapped to this HTTPS path. */
char *ssh_spell_like(const char *ssh_url, const char *https_url)
{
    SCOPED char *prefix = ssh_prefix(ssh_url);
    SCOPED_REPO_NAME struct repo_name name = {0};
    if (!prefix || !repo_name_parse(&name, https_url, IGNORE_ERROR) || !name.tls)
        return NULL;
    const char *host = name.url + strlen("https://");
    const char *path = strchrnul(host, '/');
    const char *mark = strstr(path, "/_git/");
    SCOPED_STRINGS struct strings urls = {0};
    strings_add_owned(
        &urls, text_format("%s%ssrv%s", prefix, text_ends_with(prefix, "/") ? "" : "/", path));
    strings_add_owned(&urls, text_format("%s%s", prefix, path + (*path == '/')));
    if (mark) {
        SCOPED char *project = text_slice(path, (size_t)(mark - path));
        const char *repository = mark + strlen("/_git/");
        strings_add_owned(&urls, text_format("%sv3%s/%s", prefix, project, repository));
        strings_add_owned(&urls, text_format("%sv3/%.*s%s/%s", prefix, (int)strcspn(host, "./"),
                                             host, project, repository));
    }
    for (size_t i = 0; i < urls.count; i++)
        if (is_repository(urls.items[i], &name))
            return text_copy(urls.items[i]);
    return NULL;
}

char *ssh_known_url(const struct repository *repository)
{
    SCOPED char *path = text_format("%s/" URL_FILE, repository->staging);
    SCOPED_BUFFER struct buffer url = {0};
    return fs_read(path, URL_LIMIT, &url, IGNORE_ERROR) ? buffer_take(&url) : NULL;
}

/* Our git children read no config; see child_git_environment(). So pass on the SSH settings. */
static void add_ssh_settings(struct strings *environment)
{
    static const char *const inherited[] = {"HOME",          "USER",    "LOGNAME",
                                            "SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_VARIANT"};
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        if (getenv(inherited[i]))
            strings_add_owned(environment,
                              text_format("%s=%s", inherited[i], getenv(inherited[i])));

    const char *arguments[] = {"git", "config", "core.sshCommand", NULL};
    SCOPED_BUFFER struct buffer configured = {0};
    const char *command = getenv("GIT_SSH_COMMAND");
    if (!command &&
        child_run(&(struct command){.arguments = arguments}, &configured, NULL, IGNORE_ERROR) ==
            0 &&
        configured.data)
        command = text_trim(configured.data);
    if (!command && !getenv("GIT_SSH"))
        command = "ssh -o BatchMode=yes -o ConnectTimeout=30 -o ServerAliveInterval=15";
    if (command)
        strings_add_owned(environment, text_format("GIT_SSH_COMMAND=%s", command));
}

static bool run_git(const struct command *command, struct buffer *output, struct error *error)
{
    SCOPED_BUFFER struct buffer diagnostics = {0};
    int status = child_run(command, output, &diagnostics, error);
    if (status <= 0 || error->kind != ERROR_LOCAL)
        return status == 0;
    /* The first line is ssh's message, which comes before git's. */
    const char *message = buffer_text(&diagnostics);
    error_set(error, ERROR_UPSTREAM, "over SSH: %.*s", (int)strcspn(message, "\r\n"), message);
    return error_hint(
        error, "check that `git ls-remote` works with that URL for this user, with no prompt");
}

/* Parses the output of ls-remote: "ref: TARGET\tHEAD", "ID\tNAME" and "ID\tNAME^{}". */
static void parse_listing(struct view *listing, const struct buffer *text)
{
    SCOPED_STRINGS struct strings lines = {0};
    strings_split(&lines, buffer_text(text), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        char *name = lines.items[i];
        const char *value = strsep(&name, "\t");
        const char *target = text_after(value, "ref: ");
        struct view_ref ref = {.name = name};
        struct view_ref *last =
            listing->refs.count ? &listing->refs.items[listing->refs.count - 1] : NULL;
        if (target && text_equal(name, "HEAD") && ref_name_is_valid(target))
            text_replace(&listing->head, target);
        if (!name || !oid_parse(&ref.oid, value))
            continue;
        if (last && text_equal(text_after(name, last->name), "^{}"))
            last->peeled = ref.oid;
        else if (text_equal(name, "HEAD") ||
                 (ref_name_is_valid(name) && view_name_is_standard(name)))
            view_refs_add(&listing->refs, &ref);
    }
    view_refs_sort(&listing->refs);
}

static bool list_missing(struct fill *fill, const struct oids *tips, struct buffer *ids,
                         struct error *error)
{
    if (!walk_begin(&fill->walk, fill->repository, error))
        return false;
    for (size_t i = 0; i < tips->count; i++)
        if (!walk_holds(&fill->walk, &tips->items[i], DEPTH_FULL, NULL))
            buffer_format(ids, "%s\n", oid_text(&tips->items[i]).hex);
    walk_end(&fill->walk);
    return true;
}

static bool fetch(struct fill *fill, const char *url, const struct oids *commits,
                  struct view *listing, struct error *error)
{
    /* git sends the workspace's refs as haves, so they must have their full history. */
    SCOPED_VIEW struct view whole = {0};
    for (size_t i = 0; i < fill->view->refs.count; i++)
        if (fill->view->refs.items[i].held_depth == DEPTH_FULL)
            view_refs_add(&whole.refs, &fill->view->refs.items[i]);
    SCOPED_WORKDIR struct workdir workspace = {0};
    SCOPED_STRINGS struct strings environment = {0};
    if (!repository_workspace(fill->repository, whole.refs.count ? &whole : NULL, &workspace,
                              &environment, error))
        return false;
    add_ssh_settings(&environment);
    const char *list[] = {"git", "ls-remote", "--symref", url, NULL};
    SCOPED_BUFFER struct buffer refs = {0};
    listing->checked = clock_wall();
    if (!run_git(&(struct command){list, .environment = environment.items}, &refs, error))
        return false;
    parse_listing(listing, &refs);

    SCOPED_OIDS struct oids tips = {0};
    SCOPED_BUFFER struct buffer ids = {0};
    oids_add_all(&tips, commits);
    for (size_t i = 0; i < listing->refs.count; i++)
        oids_add(&tips, &listing->refs.items[i].oid);
    SCOPED char *objects = workdir_path(&workspace, "objects");
    SCOPED char *packs = workdir_path(&workspace, "objects/pack");
    const char *arguments[] = {"git",           "fetch-pack", "--keep", "--thin",
                               "--no-progress", "--stdin",    url,      NULL};
    return list_missing(fill, &tips, &ids, error) &&
           (!ids.length ||
            (fs_make_directory(packs, error) &&
             run_git(&(struct command){arguments, environment.items, .input = &ids}, NULL, error) &&
             packs_adopt(fill->repository, objects, error)));
}

bool ssh_update(const struct policy *policy, const struct repository *repository, const char *url,
                const struct oids *commits, struct progress *progress, struct error *error)
{
    SCOPED_URL struct url https = {0};
    SCOPED_VIEW struct view view = {0};
    SCOPED_VIEW struct view listing = {0};
    CLEANUP(fill_free) struct fill fill = {policy, repository, &view, .progress = progress};
    if (!policy_allows_upstream(policy, error) || !url_parse(&https, repository->name.url, error) ||
        !guard_check_name(policy->mirror, &https, error) || !fill_lock(&fill, error) ||
        !repository_load_view(repository, &view, error) ||
        !fetch(&fill, url, commits, &listing, error))
        return false;
    fill_add_fetched(&fill, commits, DEPTH_FULL);
    SCOPED char *path = text_format("%s/" URL_FILE, repository->staging);
    return fill_finish(&fill, &listing, &(struct scope){0}, error) &&
           publish_text(repository->store, path, url, error);
}
