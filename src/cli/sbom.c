/*
 * `depmirror sbom`: prints the lock as CycloneDX 1.5, with package URLs. The output has no
 * timestamp, so the same lock always gives the same text.
 */
#include "depmirror/cli/output.h"

#include "depmirror/base/version.h"
#include "depmirror/lock/used.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static char *escape_except(const char *text, const char *allowed)
{
    struct buffer escaped = {0};
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool is_stray = *at == '%' && !(isxdigit(at[1]) && isxdigit(at[2]));
        buffer_format(&escaped,
                      isalnum(*at) || (strchr(allowed, *at) && !is_stray) ? "%c" : "%%%02X", *at);
    }
    return buffer_take(&escaped);
}

/* Escapes a part of a package URL. */
static char *escape(const char *text)
{
    return escape_except(text, ".-_~:");
}

/* Servers accept characters such as "|" and "[" in a path, and the schema does not. */
static char *strict_url(const char *url)
{
    const char *path = strchrnul(strstr(url, "://") + strlen("://"), '/');
    SCOPED char *escaped = escape_except(path, ".-_~:/?@!$&'()*+,;=%");
    return text_format("%.*s%s", (int)(path - url), url, escaped);
}

static json_t *component(const char *type, const char *name, const char *reference,
                         const char *kind, const char *url)
{
    SCOPED char *strict = strict_url(url);
    return json_pack("{ss so so s[{ss so}]}", "type", type, "bom-ref", json_text(reference), "name",
                     json_text(name), "externalReferences", "type", kind, "url", json_text(strict));
}

static void identify(json_t *object, const char *purl, const char *algorithm, const char *hash)
{
    json_object_set_new(object, "purl", json_string(purl));
    json_object_set_new(object, "hashes",
                        json_pack("[{ss ss}]", "alg", algorithm, "content", hash));
}

static json_t *file_component(const struct file_pin *pin)
{
    SCOPED char *path = text_slice(pin->url, strcspn(pin->url, "?"));
    while (text_ends_with(path, "/"))
        path[strlen(path) - 1] = '\0';
    SCOPED char *decoded = url_decode(strrchr(path, '/') + 1);
    const char *name = decoded ? decoded : strrchr(path, '/') + 1;
    SCOPED char *escaped_name = escape(name);
    SCOPED char *escaped_url = escape(pin->url);
    SCOPED char *purl = text_format("pkg:generic/%s?checksum=sha256:%s&download_url=%s",
                                    escaped_name, pin->hash.hex, escaped_url);
    SCOPED char *reference = text_format("file %s", pin->url);
    json_t *object = component("file", name, reference, "distribution", pin->url);
    identify(object, purl, "SHA-256", pin->hash.hex);
    return object;
}

static const char *short_name(const struct repo_name *repo)
{
    return strrchr(repo->name, '/') ? strrchr(repo->name, '/') + 1 : repo->name;
}

/* `commit` is NULL if the version is not known. */
static char *repository_purl(const struct repo_name *repo, const struct oid *commit)
{
    const char *on_github = text_after(repo->name, "github.com/");

    SCOPED char *version = commit ? text_format("@%s", oid_text(commit).hex) : text_copy("");
    if (on_github) {
        SCOPED char *path = escape_except(on_github, ".-_~/");
        return text_format("pkg:github/%s%s", path, version);
    }
    SCOPED char *url = repo_name_display(repo);
    SCOPED char *location = text_format("git+%s%s", url, version);
    SCOPED char *escaped_name = escape(short_name(repo));
    SCOPED char *escaped_location = escape(location);
    return text_format("pkg:generic/%s%s?vcs_url=%s", escaped_name, version, escaped_location);
}

static json_t *version_component(const struct repo_name *repo, const struct used_version *version)
{
    const char *ref = version->ref;
    struct oid_text id = oid_text(&version->commit);
    const char *tag = ref ? text_after(ref, "refs/tags/") : NULL;
    const char *name = short_name(repo);
    SCOPED char *url = repo_name_display(repo);
    SCOPED char *purl = repository_purl(repo, &version->commit);
    SCOPED char *reference = text_format("git %s %s", url, ref ? ref : id.hex);
    json_t *object = component("library", name, reference, "vcs", url);
    json_object_set_new(object, "version", json_text(tag ? tag : id.hex));
    identify(object, purl, "SHA-1", id.hex);
    if (ref)
        json_object_set_new(
            object, "properties",
            json_pack("[{ss so}]", "name", "depmirror:ref", "value", json_text(ref)));
    return object;
}

static json_t *unversioned_component(const struct repo_name *repo)
{
    SCOPED char *url = repo_name_display(repo);
    SCOPED char *reference = draft_repo_subject(repo);
    SCOPED char *purl = repository_purl(repo, NULL);
    json_t *object = component("library", short_name(repo), reference, "vcs", url);
    json_object_set_new(object, "purl", json_string(purl));
    return object;
}

/* If all pins are at one commit, the version is known without a mark. A tag names it best. */
static void find_only_version(struct used_versions *versions, const struct repo_pins *pins)
{
    SCOPED_OIDS struct oids commits = {0};
    const char *ref = NULL;
    oids_add_all(&commits, &pins->commits);
    for (size_t i = 0; i < pins->refs.count; i++) {
        oids_add(&commits, &pins->refs.items[i].commit);
        if (!ref || text_after(pins->refs.items[i].name, "refs/tags/"))
            ref = pins->refs.items[i].name;
    }
    if (commits.count == 1)
        ARRAY_PUSH(versions, (struct used_version){ref, commits.items[0]});
}

static void add_repository(json_t *components, const struct lock *lock,
                           const struct repo_pins *pins)
{
    CLEANUP(used_versions_free) struct used_versions versions = {0};
    used_versions_find(&versions, lock, pins);
    if (!versions.count)
        find_only_version(&versions, pins);
    for (size_t i = 0; i < versions.count; i++)
        json_array_append_new(components, version_component(&pins->repo, &versions.items[i]));
    if (versions.count)
        return;
    json_array_append_new(components, unversioned_component(&pins->repo));
    SCOPED char *url = repo_name_display(&pins->repo);
    fprintf(stderr,
            "warning: the lock does not say which version of %s was used\n"
            "  hint: `depmirror run` and `depmirror lock` mark it, if they can see it\n",
            url);
}

static void add_file(json_t *components, const struct lock *lock, const struct file_pin *pin)
{
    SCOPED char *url = url_redact(pin->url);
    if (strings_contain(&lock->replaced, pin->url))
        fprintf(stderr, "note: %s is left out, because the lock marks it as replaced\n", url);
    else
        json_array_append_new(components, file_component(pin));
}

enum exit_status command_sbom(const struct invocation *invocation)
{
    SCOPED char *path = invocation_lock_path(invocation);
    CLEANUP(lock_free) struct lock lock = {0};
    struct error error;
    if (!lock_load(&lock, path, &error))
        return output_failure(&error);
    json_t *components = json_array();
    for (size_t i = 0; i < lock.repos.count; i++)
        add_repository(components, &lock, lock.repos.items[i]);
    for (size_t i = 0; i < lock.files.count; i++)
        add_file(components, &lock, lock.files.items[i]);
    output_json(json_pack("{ss ss si s{s{s[{ss ss ss}]}} so}", "bomFormat", "CycloneDX",
                          "specVersion", "1.5", "version", 1, "metadata", "tools", "components",
                          "type", "application", "name", "depmirror", "version", DEPMIRROR_VERSION,
                          "components", components));
    return EXIT_OK;
}
