#include "probes.h"

#include "depmirror/base/text.h"

#include "depmirror/base/buffer.h"
#include <regex.h>
#include <stdlib.h>
#include <string.h>

/* A longer address is no package manager's, and would be slow to match. */
#define ADDRESS_LIMIT 2048

/*
 * An absent file that matches `missing` is a probe, if a file that matches `arrived` has the same
 * first group. Without `arrived` it is always a probe.
 */
struct probe_rule {
    const char *missing;
    const char *arrived;
    bool only_head;
};

#define PIP_PAGE "/([^/]+)/(\\?depmirror-form=[a-z-]+)?$"
#define MAVEN_VERSION "/([^/]+/[^/]+)/[^/]+"
#define MAVEN_ARRIVED MAVEN_VERSION "\\.(pom|module|jar|aar)$"
#define MAVEN_CHECKSUM "\\.(md5|sha1|sha256|sha512|asc)"
#define CONDA_INDEX "(current_)?repodata(_shards)?\\.[a-z0-9.]+$"
#define CONAN_RECIPE "/v[12]/conans/([^/]+/[^/]+)/"
#define APT_INDEX "(packages|sources)(\\.[a-z0-9]+)?$"
#define MODEL_REVISION "^(.+)/resolve/[^/]+/"

static const struct probe_rule rules[] = {
    /* pip asks every index for every project, and for a newer pip. */
    {.missing = PIP_PAGE, "/([^/]+)/\\?depmirror-form=[a-z-]+$"},
    {.missing = "/([^/]+)/\\?depmirror-form=[a-z-]+$", PIP_PAGE},
    {.missing = PIP_PAGE, "/([^/-]+)-[^/]+\\.whl$"},
    {.missing = PIP_PAGE, "/simple/([^/]+)/$"},
    {.missing = "/pip/\\?depmirror-form="},
    /* Go's checksum database, and its look-up of a package's repository. */
    {.missing = "/sumdb/[^/]+/supported$|/tile/[0-9]+/.*\\.p/[0-9]+$|\\?go-get=1$"},
    /* Maven and Gradle. */
    {.missing = "/maven-metadata\\.xml(" MAVEN_CHECKSUM ")?$"},
    {.missing =
         MAVEN_VERSION "(" MAVEN_CHECKSUM "|\\.pom|\\.module|-sources\\.jar|-javadoc\\.jar)$",
     MAVEN_ARRIVED},
    {.missing = MAVEN_VERSION "\\.(jar|aar)$", MAVEN_ARRIVED, .only_head = true},
    /* conda tries several forms of an index, and a channel need not have every platform. */
    {.missing = "^(.+)/[^/]+/" CONDA_INDEX, "^(.+)/[^/]+/" CONDA_INDEX},
    {.missing = "^(.+)/(notices|terms|tos|channeldata)\\.json$", "^(.+)/[^/]+/" CONDA_INDEX},
    /* Conan asks each remote for a recipe, and builds a binary package that none has. */
    {.missing = CONAN_RECIPE "[^/]+/[^/]+(/latest|/revisions|/digest|/download_urls)?$",
     CONAN_RECIPE},
    {.missing = CONAN_RECIPE ".*/packages/[0-9a-f]+(/latest|/revisions|/digest|/download_urls)?$"},
    /* Bazel's registries, and its remote cache. */
    {.missing = "/bazel_registry\\.json$|/(ac|cas)/[0-9a-f]{64}$"},
    {.missing = "/modules/([^/]+)/metadata\\.json$", "/modules/([^/]+)/"},
    /* NuGet asks all its sources at once. */
    {.missing = "/([^/]+)/index\\.json$", "/([^/]+)/[^/]+/[^/]+\\.nupkg$"},
    /* apt, dnf and yum. */
    {.missing = "/(packages|sources)\\.diff/|/dists/.*(\\.diff/|/i18n/|/dep11/|/cnf/)"},
    {.missing = "^(.+)/(inrelease|release|release\\.gpg|translation-[^/]+|" APT_INDEX ")$",
     "^(.+)/" APT_INDEX},
    {.missing = "^(.+)/(inrelease|release\\.gpg)$", "^(.+)/release$"},
    {.missing = "^(.+)/(repodata/repomd\\.xml\\.(asc|key)|media\\.repo|\\.?treeinfo)$",
     "^(.+)/repodata/repomd\\.xml$"},
    /* Signatures and other attachments of an image. */
    {.missing = "/v2/.+/(referrers/sha256(:|%3a)|manifests/sha256-)[0-9a-f]{64}"},
    /* Hugging Face's libraries look for each file that a model may have. */
    {.missing = MODEL_REVISION, MODEL_REVISION, .only_head = true},
};

struct compiled_probe {
    regex_t missing;
    regex_t arrived;
};

void probes_init(struct probes *probes)
{
    *probes = (struct probes){.rules = memory_alloc(COUNT_OF(rules) * sizeof(*probes->rules))};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        INVARIANT(regcomp(&probes->rules[i].missing, rules[i].missing, REG_EXTENDED) == 0);
        if (rules[i].arrived)
            INVARIANT(regcomp(&probes->rules[i].arrived, rules[i].arrived, REG_EXTENDED) == 0);
    }
}

void probes_free(struct probes *probes)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        regfree(&probes->rules[i].missing);
        if (rules[i].arrived)
            regfree(&probes->rules[i].arrived);
    }
    free(probes->rules);
    table_free(&probes->arrived, NULL);
}

/* Returns the rule's number and the first group, or NULL if the address does not match. */
static char *match(const regex_t *pattern, size_t rule, const char *address)
{
    regmatch_t groups[2];
    if (strlen(address) > ADDRESS_LIMIT || regexec(pattern, address, COUNT_OF(groups), groups, 0))
        return NULL;
    char *key = text_format("%zu %.*s", rule, (int)(groups[1].rm_eo - groups[1].rm_so),
                            address + MAX(groups[1].rm_so, 0));
    /* Python takes these three for the same character in a name. */
    for (char *at = key; (at = strpbrk(at, "_."));)
        *at = '-';
    return key;
}

/*
 * Go does not know which prefix of a package's path is the module, so it asks for each. If the
 * proxy has none of them, it may go to the repository.
 */

/* Returns the module in the address of a Go proxy's file, or NULL. */
static char *go_module(const char *address)
{
    const char *end = strstr(address, "/@v/");
    if (!end && text_ends_with(address, "/@latest"))
        end = strrchr(address, '/');
    /* A module starts with a host name, which has a dot. The proxy's own path comes before it. */
    const char *dot = end ? strchr(strchr(address, '/'), '.') : NULL;
    if (!dot || dot > end)
        return NULL;
    struct buffer module = {0};
    for (const char *at = (const char *)memrchr(address, '/', (size_t)(dot - address)) + 1;
         at < end; at++) {
        /* "!" marks an upper-case letter. */
        if (text_after(at, "%21"))
            at += strlen("%21") - 1;
        else if (*at != '!')
            buffer_add(&module, at, 1);
    }
    return buffer_take(&module);
}

static bool to_parent(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

static void add_go_arrival(struct probes *probes, const char *path, bool is_repository)
{
    SCOPED char *key = text_format("%s %s", is_repository ? "repository" : "module", path);
    SCOPED char *prefix = text_format("prefix %s", path);
    table_set(&probes->arrived, key, probes);
    while (to_parent(prefix))
        table_set(&probes->arrived, prefix, probes);
}

static bool has_path_or_parent(const struct probes *probes, const char *kind, const char *path)
{
    SCOPED char *key = text_format("%s %s", kind, path);
    while (!table_get(&probes->arrived, key))
        if (!to_parent(key))
            return false;
    return true;
}

static bool is_go_content(const char *address)
{
    return text_ends_with(address, ".mod") || text_ends_with(address, ".zip");
}

static bool is_go_probe(const struct probes *probes, const char *address)
{
    SCOPED char *module = go_module(address);
    if (!module)
        return false;
    SCOPED char *prefix = text_format("prefix %s", module);
    return has_path_or_parent(probes, "repository", module) ||
           (!is_go_content(address) &&
            (has_path_or_parent(probes, "module", module) || table_get(&probes->arrived, prefix)));
}

void probes_add_arrival(struct probes *probes, const char *address, bool is_repository)
{
    SCOPED char *module = go_module(address);
    SCOPED char *path = text_slice(address, strcspn(address, "?"));
    if (is_repository || text_ends_with(address, "?go-get=1"))
        add_go_arrival(probes, path, true);
    else if (module && (is_go_content(address) || text_ends_with(address, ".info")))
        add_go_arrival(probes, module, false);
    for (size_t i = 0; !is_repository && i < COUNT_OF(rules); i++) {
        SCOPED char *key = rules[i].arrived ? match(&probes->rules[i].arrived, i, address) : NULL;
        if (key)
            table_set(&probes->arrived, key, probes);
    }
}

bool probes_explain(const struct probes *probes, const char *address, bool is_head)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        SCOPED char *key = match(&probes->rules[i].missing, i, address);
        if (key && (is_head || !rules[i].only_head) &&
            (!rules[i].arrived || table_get(&probes->arrived, key)))
            return true;
    }
    return is_go_probe(probes, address);
}
