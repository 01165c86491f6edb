#include "depmirror/lock/used.h"

#include "depmirror/lock/versioned_url.h"

#include <stdlib.h>
#include <string.h>

#define SHORT_ID_DIGITS 12
#define SHORTEST_ID 7

void uses_add(struct uses *uses, const struct repo_name *repo, enum evidence evidence,
              const char *name, const struct oid *commit)
{
    struct use use = {.evidence = evidence, .name = text_copy(name)};
    repo_name_copy(&use.repo, repo);
    if (commit)
        use.commit = *commit;
    ARRAY_PUSH(uses, use);
}

void uses_add_archive(struct uses *uses, const char *url, bool is_certain)
{
    SCOPED_URL struct url parsed = {0};
    /* One npm project often has several versions of a package. */
    if (url_parse(&parsed, url, IGNORE_ERROR) &&
        !(strstr(url, "/-/") && text_ends_with(url, ".tgz")))
        strings_add_owned(is_certain ? &uses->archives : &uses->possible_archives,
                          url_unsigned(&parsed));
}

void uses_free(struct uses *uses)
{
    for (size_t i = 0; i < uses->count; i++) {
        repo_name_free(&uses->items[i].repo);
        free(uses->items[i].name);
    }
    free(uses->items);
    strings_free(&uses->archives);
    strings_free(&uses->possible_archives);
    *uses = (struct uses){0};
}

static const struct ref_pin *find_pin(const struct repo_pins *pins, const char *name)
{
    for (size_t i = 0; i < pins->refs.count; i++)
        if (text_equal(pins->refs.items[i].name, name))
            return &pins->refs.items[i];
    return NULL;
}

/* Finds the pin that a name means in a clone. It must be at `commit`, unless that is zero. */
static const struct ref_pin *resolve(const struct repo_pins *pins, const char *name,
                                     const struct oid *commit)
{
    static const struct {
        const char *in_clone;
        const char *in_lock;
    } rules[] = {{"", ""},
                 {"", "refs/"},
                 {"", "refs/tags/"},
                 {"", "refs/heads/"},
                 {"origin/", "refs/heads/"},
                 {"remotes/origin/", "refs/heads/"},
                 {"refs/remotes/origin/", "refs/heads/"}};
    if (text_equal(name, "HEAD") || text_equal(name, "origin/HEAD"))
        name = pins->head ? pins->head : "HEAD";
    for (size_t i = 0; name && i < COUNT_OF(rules); i++) {
        const char *rest = text_after(name, rules[i].in_clone);
        SCOPED char *full = rest ? text_format("%s%s", rules[i].in_lock, rest) : NULL;
        const struct ref_pin *pin = full ? find_pin(pins, full) : NULL;
        if (pin && (oid_is_zero(commit) || oid_equal(commit, &pin->commit)))
            return pin;
    }
    return NULL;
}

static bool find_commit(const struct repo_pins *pins, const struct use *use, struct oid *commit)
{
    const struct ref_pin *pin = resolve(pins, use->name, &use->commit);
    *commit = pin ? pin->commit : use->commit;
    if (!oid_is_zero(commit) || oid_parse(commit, use->name))
        return true;
    for (size_t i = 0; strlen(use->name) >= SHORTEST_ID && i < pins->commits.count; i++) {
        *commit = pins->commits.items[i];
        if (text_after_nocase(oid_text(commit).hex, use->name))
            return true;
    }
    return false;
}

/* Of the refs under `prefix` that are at the commit, returns the one with the highest version. */
static const struct ref_pin *find_at(const struct repo_pins *pins, const char *prefix,
                                     const struct oid *commit)
{
    const struct ref_pin *best = NULL;
    for (size_t i = 0; i < pins->refs.count; i++) {
        const struct ref_pin *pin = &pins->refs.items[i];
        if (text_after(pin->name, prefix) && oid_equal(&pin->commit, commit) &&
            (!best || strverscmp(pin->name, best->name) > 0))
            best = pin;
    }
    return best;
}

/* Prefers a name that the build gave, and then a tag, which tells a reader more than an id. */
static char *name_version(const struct repo_pins *pins, const struct uses *uses,
                          const struct use *use, const struct oid *commit)
{
    const struct ref_pin *pin = resolve(pins, use->name, commit);
    for (size_t i = 0; !pin && i < uses->count; i++)
        if (text_equal(uses->items[i].repo.name, pins->repo.name))
            pin = resolve(pins, uses->items[i].name, commit);
    if (!pin && use->evidence == EVIDENCE_SHALLOW_CLONE)
        pin = resolve(pins, "HEAD", commit);
    if (!pin)
        pin = find_at(pins, "refs/tags/", commit);
    if (!pin && use->evidence == EVIDENCE_SHALLOW_CLONE)
        pin = find_at(pins, "refs/heads/", commit);
    return text_copy(pin ? pin->name : oid_text(commit).hex);
}

static void mark_repository(struct draft *draft, const struct repo_pins *pins,
                            const struct uses *uses)
{
    SCOPED_STRINGS struct strings versions = {0};
    SCOPED_OIDS struct oids commits = {0};
    for (int evidence = EVIDENCE_CHECKOUT; evidence >= 0 && !versions.count; evidence--) {
        for (size_t i = 0; i < uses->count; i++) {
            const struct use *use = &uses->items[i];
            struct oid commit;
            if ((int)use->evidence == evidence && text_equal(use->repo.name, pins->repo.name) &&
                find_commit(pins, use, &commit) && oids_add(&commits, &commit))
                strings_add_owned(&versions, name_version(pins, uses, use, &commit));
        }
        /* We cannot tell which of several conditions holds. */
        if (evidence == EVIDENCE_MAY_BE_DECLARED && versions.count > 1)
            return;
    }
    if (versions.count)
        draft_set_marks(draft, &pins->repo, &versions);
}

void used_versions_find(struct used_versions *versions, const struct lock *lock,
                        const struct repo_pins *pins)
{
    SCOPED_OIDS struct oids seen = {0};
    for (size_t i = 0; i < lock->marks.count; i++) {
        const struct used_mark *mark = &lock->marks.items[i];
        if (!text_equal(mark->repo.name, pins->repo.name))
            continue;
        const struct ref_pin *pin = resolve(pins, mark->version, &(struct oid){0});
        struct used_version version = {0};
        if (pin)
            version = (struct used_version){pin->name, pin->commit};
        if ((pin || oid_parse(&version.commit, mark->version)) && oids_add(&seen, &version.commit))
            ARRAY_PUSH(versions, version);
    }
}

void used_versions_free(struct used_versions *versions)
{
    free(versions->items);
    *versions = (struct used_versions){0};
}

/* Returns NULL if the repository has no mark. A tag is shown with its commit only on request. */
static char *describe(const struct lock *lock, const struct repo_name *repo, bool with_commit)
{
    const struct repo_pins *pins = lock_find_repo(lock, repo);
    CLEANUP(used_versions_free) struct used_versions versions = {0};
    struct buffer text = {0};
    if (pins)
        used_versions_find(&versions, lock, pins);
    for (size_t i = 0; i < versions.count; i++) {
        const char *ref = versions.items[i].ref;
        const char *tag = ref ? text_after(ref, "refs/tags/") : NULL;
        const char *branch = ref ? text_after(ref, "refs/heads/") : NULL;
        buffer_format(&text, "%s%s", i ? ", " : "", tag ? tag : branch ? branch : ref ? ref : "");
        if (!tag || with_commit)
            buffer_format(&text, "%s%.*s", ref ? "@" : "", SHORT_ID_DIGITS,
                          oid_text(&versions.items[i].commit).hex);
    }
    return text.data;
}

static void add_change(struct version_changes *changes, const struct repo_name *repo,
                       const struct lock *before, const struct lock *after)
{
    /* If the names are the same, a tag may still have moved. */
    for (int with_commit = 0; with_commit <= 1; with_commit++) {
        SCOPED char *from = describe(before, repo, with_commit);
        SCOPED char *to = describe(after, repo, with_commit);
        if (from && !text_equal(from, to)) {
            char *url = repo_name_display(repo);
            ARRAY_PUSH(changes,
                       (struct version_change){url, text_copy(strrchr(url, '/') + 1),
                                               text_copy(from), text_copy(to ? to : "unknown")});
            return;
        }
    }
}

/* Returns NULL if there are several, since they may be the parts or variants of something. */
static const char *find_replaced(const struct lock *before, const struct uses *uses,
                                 const struct versioned_url *successor)
{
    const char *found = NULL;
    size_t common = strcspn(successor->pattern, " ");
    for (size_t i = 0; i < before->files.count; i++) {
        const char *url = before->files.items[i]->url;
        SCOPED_VERSIONED_URL struct versioned_url old = {0};
        if (strncmp(url, successor->pattern, common) == 0)
            versioned_url_parse(&old, url);
        if (!versioned_url_difference(&old, successor) || strings_contain(&before->replaced, url) ||
            strings_contain(&uses->archives, url) || strings_contain(&uses->possible_archives, url))
            continue;
        if (found)
            return NULL;
        found = url;
    }
    return found;
}

/* `url` is new in the lock, or is used again after it was replaced. */
static void mark_replaced(struct draft *draft, const struct uses *uses, const char *url,
                          const struct lock *before, struct version_changes *changes)
{
    SCOPED_VERSIONED_URL struct versioned_url new = {0};
    SCOPED_VERSIONED_URL struct versioned_url old = {0};
    versioned_url_parse(&new, url);
    const char *replaced = new.pattern ? find_replaced(before, uses, &new) : NULL;
    if (!replaced)
        return;
    versioned_url_parse(&old, replaced);
    draft_set_replaced(draft, replaced, true);
    ARRAY_PUSH(changes, (struct version_change){text_copy(url), text_copy(new.name),
                                                text_copy(versioned_url_difference(&old, &new)),
                                                text_copy(versioned_url_difference(&new, &old))});
}

static void mark_archives(struct draft *draft, const struct uses *uses, const struct lock *pinned,
                          const struct lock *before, struct version_changes *changes)
{
    for (size_t i = 0; i < pinned->files.count; i++) {
        const char *url = pinned->files.items[i]->url;
        if (table_get(&before->files_by_url, url) && !strings_contain(&before->replaced, url))
            continue;
        bool is_used = strings_contain(&uses->archives, url);
        if (is_used || strings_contain(&uses->possible_archives, url))
            draft_set_replaced(draft, url, false);
        if (is_used)
            mark_replaced(draft, uses, url, before, changes);
    }
}

void used_mark_draft(struct draft *draft, const struct uses *uses, const struct lock *before,
                     struct version_changes *changes)
{
    CLEANUP(lock_free) struct lock pinned = {0};
    CLEANUP(lock_free) struct lock marked = {0};
    if (!draft_to_lock(draft, &pinned, "", IGNORE_ERROR))
        return;
    for (size_t i = 0; i < pinned.repos.count; i++)
        mark_repository(draft, pinned.repos.items[i], uses);
    mark_archives(draft, uses, &pinned, before, changes);
    if (!before->marks.count || !draft_to_lock(draft, &marked, "", IGNORE_ERROR))
        return;
    for (size_t i = 0; i < marked.repos.count; i++)
        add_change(changes, &marked.repos.items[i]->repo, before, &marked);
}

char *version_change_text(const struct version_change *change)
{
    char *text = text_format("%s %s -> %s", change->name, change->from, change->to);
    text_sanitize(text);
    return text;
}

void version_changes_free(struct version_changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        free(changes->items[i].url);
        free(changes->items[i].name);
        free(changes->items[i].from);
        free(changes->items[i].to);
    }
    free(changes->items);
    *changes = (struct version_changes){0};
}
