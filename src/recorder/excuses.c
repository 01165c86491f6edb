#include "depmirror/recorder/excuses.h"

#include "depmirror/lock/versioned_url.h"
#include "probes.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

struct arrivals {
    struct probes probes;
    struct table by_name; /* For each mirror_name(), the entry that arrived last. */
};

static bool is_repository(const struct journal_entry *entry)
{
    return text_after(entry->subject, "git ") != NULL;
}

static const char *url_of(const struct journal_entry *entry)
{
    return strchr(entry->subject, ' ') + 1;
}

/* The URL in lower case, without its scheme. */
static char *address_of(const struct journal_entry *entry)
{
    const char *scheme_end = strstr(url_of(entry), "://");
    char *address = text_copy(scheme_end ? scheme_end + strlen("://") : url_of(entry));
    text_lower(address);
    return address;
}

/* Whether a part of a path says which project it belongs to. "v1.2.tar.gz" and "master" do not. */
static bool names_a_project(const char *component)
{
    static const char *const common[] = {
        "v",           "r",         "rc",         "alpha",    "beta",
        "pre",         "dev",       "final",      "stable",   "incompatible",
        "latest",      "main",      "master",     "develop",  "trunk",
        "head",        "heads",     "refs",       "tags",     "archive",
        "tarball",     "zipball",   "release",    "releases", "download",
        "downloads",   "get",       "raw",        "resolve",  "src",
        "source",      "sources",   "index",      "list",     "info",
        "mod",         "module",    "bazel",      "metadata", "config",
        "manifest",    "manifests", "model",      "license",  "copying",
        "readme",      "makefile",  "cmakelists", "install",  "setup",
        "sha",         "sums",      "checksums",  "repodata", "repomd",
        "packages",    "linux",     "x",          "amd",      "arm",
        "aarch",       "noarch",    "tar",        "gz",       "tgz",
        "bz",          "xz",        "zst",        "zip",      "bin",
        "safetensors", "txt",       "md",         "sh",       "json",
        "xml",         "html",      NULL};
    SCOPED_STRINGS struct strings words = {0};
    SCOPED char *letters = text_copy(component);
    for (char *at = letters; *at; at++)
        if (isascii(*at) && !isalpha((unsigned char)*at))
            *at = ' ';
    strings_split(&words, letters, " ");
    for (size_t i = 0; i < words.count; i++)
        if (!text_is_one_of(words.items[i], common))
            return true;
    return false;
}

/*
 * Returns what all mirrors of a file or repository have in common: the shortest end of the path
 * that names a project, such as "zlib-1.3.tar.gz" or "zlib/archive/v1.3.tar.gz".
 */
static char *mirror_name(const struct journal_entry *entry)
{
    SCOPED char *address = address_of(entry);
    char *query = address;
    strsep(&query, "?");
    /* SourceForge puts this after the name. */
    if (!query && text_ends_with(address, "/download"))
        *strrchr(address, '/') = '\0';
    const char *path = strchrnul(address, '/');
    const char *start = path + strlen(path);
    while (start > path) {
        const char *end = start;
        start = memrchr(path, '/', (size_t)(end - path));
        SCOPED char *component = text_slice(start, (size_t)(end - start));
        if (is_repository(entry) || names_a_project(component))
            break;
    }
    /* The query of a script says which file is meant. */
    const char *extension = strrchr(start, '.');
    bool is_script = !extension || strchr(extension, '/') ||
                     text_is_one_of(extension, (const char *const[]){".php", ".cgi", ".lua", ".asp",
                                                                     ".aspx", ".jsp", NULL});
    return text_format("%d %s?%s", is_repository(entry), start, query && is_script ? query : "");
}

/* A URL that redirects has arrived when its target has. */
static uint64_t arrival_of(const struct journal *journal, struct journal_entry *entry)
{
    if (is_repository(entry) && journal_failure(entry))
        return 0;
    return MAX(entry->arrived_at, journal_follow_redirects(journal, entry)->arrived_at);
}

static void collect_arrivals(struct arrivals *arrivals, const struct journal *journal)
{
    for (size_t i = 0; i < journal->subjects.count; i++) {
        struct journal_entry *entry = journal_entry_at(journal, i);
        if (!arrival_of(journal, entry))
            continue;
        SCOPED char *address = address_of(entry);
        SCOPED char *name = mirror_name(entry);
        struct journal_entry *other = table_get(&arrivals->by_name, name);
        probes_add_arrival(&arrivals->probes, address, is_repository(entry));
        if (!other || arrival_of(journal, other) < arrival_of(journal, entry))
            table_set(&arrivals->by_name, name, entry);
    }
}

/* On a public forge, repositories of the same name belong to different owners. */
static bool are_on_one_forge(const struct journal_entry *a, const struct journal_entry *b)
{
    SCOPED char *first = address_of(a);
    SCOPED char *second = address_of(b);
    return is_repository(a) && repo_name_ignores_case(first) &&
           strncmp(first, second, strcspn(first, "/") + 1) == 0;
}

/* A project may give the file of each release the same name. A plain number may be a mirror's. */
static bool are_two_releases(const struct journal_entry *a, const struct journal_entry *b)
{
    SCOPED_VERSIONED_URL struct versioned_url first = {0};
    SCOPED_VERSIONED_URL struct versioned_url second = {0};
    versioned_url_parse(&first, url_of(a));
    versioned_url_parse(&second, url_of(b));
    const char *version = versioned_url_difference(&first, &second);
    return version && strchr(version, '.');
}

static bool arrived_later(const struct journal *journal, const struct arrivals *arrivals,
                          const struct journal_entry *entry, uint64_t failed_at)
{
    for (size_t i = 0; i < entry->spares.count; i++) {
        struct journal_entry *spare = table_get(&journal->entries, entry->spares.items[i]);
        if (spare && arrival_of(journal, spare) > failed_at)
            return true;
    }
    SCOPED char *name = mirror_name(entry);
    struct journal_entry *other = table_get(&arrivals->by_name, name);
    return other && other != entry && !are_on_one_forge(entry, other) &&
           !are_two_releases(entry, other) && arrival_of(journal, other) > failed_at;
}

/* A pattern may match the URL from its start or from after any slash, up to a slash or its end. */
static bool matches(const char *pattern, const char *url)
{
    for (const char *at = url; at; at = text_after(strchrnul(at, '/'), "/"))
        if (fnmatch(pattern, at, FNM_CASEFOLD | FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

static bool is_allowed(const struct journal_entry *entry, const struct strings *patterns)
{
    const char *url = url_of(entry);
    SCOPED char *other_spelling =
        is_repository(entry) ? text_format("%s.git", url) : text_slice(url, strcspn(url, "?"));
    for (size_t i = 0; i < patterns->count; i++) {
        SCOPED char *text = text_copy(patterns->items[i]);
        char *pattern = text_trim(text);
        SCOPED char *twin = repo_name_https_spelling(pattern);
        if (text_ends_with(pattern, "/"))
            *strrchr(pattern, '/') = '\0';
        if (*pattern &&
            (matches(twin ? twin : pattern, url) || matches(twin ? twin : pattern, other_spelling)))
            return true;
    }
    return false;
}

/* `entry` is what the build asked for. `attempt` may belong to the target of its redirect. */
static enum excuse find_excuse(const struct journal *journal, const struct arrivals *arrivals,
                               const struct journal_entry *entry,
                               const struct journal_attempt *attempt, const struct strings *allowed)
{
    int status = attempt->failure->upstream_status;
    bool is_head = text_equal(attempt->name, "HEAD");
    SCOPED char *address = address_of(entry);
    if (attempt->details.is_wrong_content)
        return EXCUSE_NONE;
    /* A 403 may also be a real refusal, so it needs more evidence than a 404. */
    if (!is_repository(entry) && status_is_absence(status) &&
        ((attempt->details.is_optional && status != 403) ||
         (is_head && attempt->details.absence && entry->arrived_at) ||
         probes_explain(&arrivals->probes, address, is_head)))
        return EXCUSE_PROBE;
    if (arrived_later(journal, arrivals, entry, attempt->failed_at))
        return EXCUSE_OTHER_SOURCE;
    return is_allowed(entry, allowed) ? EXCUSE_ALLOWED : EXCUSE_NONE;
}

static void excuse_attempts(const struct journal *journal, const struct arrivals *arrivals,
                            const struct journal_entry *asked, struct journal_entry *failed,
                            const struct strings *allowed)
{
    for (size_t i = 0; i < failed->attempts.count; i++) {
        struct journal_attempt *attempt = &failed->attempts.items[i];
        if (attempt->failure && !attempt->excuse)
            attempt->excuse = find_excuse(journal, arrivals, asked, attempt, allowed);
    }
}

void excuses_find(struct journal *journal, const struct strings *allowed)
{
    bool has_failures = false;
    for (size_t i = 0; i < journal->subjects.count; i++)
        has_failures |= journal_failure(journal_entry_at(journal, i)) != NULL;
    if (!has_failures)
        return;
    struct arrivals arrivals = {0};
    probes_init(&arrivals.probes);
    collect_arrivals(&arrivals, journal);
    for (size_t i = 0; i < journal->subjects.count; i++) {
        struct journal_entry *entry = journal_entry_at(journal, i);
        struct journal_entry *target = journal_follow_redirects(journal, entry);
        excuse_attempts(journal, &arrivals, entry, entry, allowed);
        if (target != entry)
            excuse_attempts(journal, &arrivals, entry, target, allowed);
    }
    probes_free(&arrivals.probes);
    table_free(&arrivals.by_name, NULL);
}
