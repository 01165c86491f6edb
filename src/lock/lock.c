#include "depmirror/lock/lock.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/lines.h"

#include <stdlib.h>
#include <string.h>

/* A lock may be typed by hand, so its redirects may form a loop. */
#define CHAIN_LIMIT 50

const struct oid *ref_pin_target(const struct ref_pin *pin)
{
    return oid_is_zero(&pin->tag) ? &pin->commit : &pin->tag;
}

void repo_pins_ids(const struct repo_pins *pins, struct oids *ids)
{
    repo_pins_targets(pins, ids);
    for (size_t i = 0; i < pins->refs.count; i++)
        oids_add(ids, &pins->refs.items[i].commit);
}

void repo_pins_targets(const struct repo_pins *pins, struct oids *targets)
{
    for (size_t i = 0; i < pins->refs.count; i++)
        oids_add(targets, ref_pin_target(&pins->refs.items[i]));
    oids_add_all(targets, &pins->commits);
}

bool file_pin_allows_size(const struct file_pin *pin, uint64_t size)
{
    return pin->size == size || pin->size == FILE_PIN_ANY_SIZE;
}

static bool conflict(const char *subject, unsigned line, struct error *error)
{
    error_set(error, ERROR_INPUT, "%s is pinned differently on line %u", subject, line);
    return error_hint(error, "remove one of the two lines");
}

static bool read_file_pin(struct lock *lock, const struct strings *words, unsigned line,
                          struct error *error)
{
    if (words->count != 4)
        return error_set(error, ERROR_INPUT, "expected: file URL sha256:HASH SIZE");
    SCOPED_URL struct url url = {0};
    struct file_pin pin = {.line = line};
    const char *hash = text_after_nocase(words->items[2], "sha256:");
    if (!url_parse(&url, words->items[1], error))
        return false;
    if (!hash || !sha256_parse(&pin.hash, hash))
        return error_set(error, ERROR_INPUT, "'%s' is not sha256: and 64 hex digits",
                         words->items[2]);
    if (!text_to_number(words->items[3], &pin.size))
        return error_set(error, ERROR_INPUT, "'%s' is not a size in bytes", words->items[3]);

    const struct answer_pin *answer = lock_find_answer(lock, &url, false);
    if (answer)
        return conflict("the URL", answer->line, error);
    const struct file_pin *earlier = lock_find_file(lock, &url);
    if (earlier)
        return (text_equal(earlier->hash.hex, pin.hash.hex) && earlier->size == pin.size) ||
               conflict("the file", earlier->line, error);
    struct file_pin *kept = NEW(struct file_pin);
    *kept = pin;
    kept->url = url_unsigned(&url);
    ARRAY_PUSH(&lock->files, kept);
    table_set(&lock->files_by_url, kept->url, kept);
    return true;
}

static char *answer_key(const char *url, bool is_head)
{
    return text_format("%s %s", is_head ? "HEAD" : "GET", url);
}

static bool read_answer_pin(struct lock *lock, const struct strings *words, unsigned line,
                            struct error *error)
{
    SCOPED_ANSWER_PIN struct answer_pin pin = {0};
    if (!answer_pin_parse(&pin, words, error))
        return false;
    SCOPED char *key = answer_key(pin.url, pin.is_head);
    const struct file_pin *file = pin.is_head ? NULL : table_get(&lock->files_by_url, pin.url);
    const struct answer_pin *earlier = table_get(&lock->answers_by_request, key);
    if (file)
        return conflict("the URL", file->line, error);
    if (earlier) {
        SCOPED char *ours = answer_pin_format(&pin);
        SCOPED char *theirs = answer_pin_format(earlier);
        return text_equal(ours, theirs) || conflict("the URL", earlier->line, error);
    }
    struct answer_pin *kept = NEW(struct answer_pin);
    *kept = pin;
    kept->line = line;
    pin = (struct answer_pin){0};
    ARRAY_PUSH(&lock->answers, kept);
    table_set(&lock->answers_by_request, key, kept);
    return true;
}

static bool read_id(struct oid *oid, const char *text, struct error *error)
{
    if (oid_parse(oid, text) && !oid_is_zero(oid))
        return true;
    error_set(error, ERROR_INPUT, "'%s' is not an object id of 40 hex digits", text);
    return error_hint(error, "`git rev-parse` prints the whole id");
}

static struct repo_pins *pins_for(struct lock *lock, const char *url, struct error *error)
{
    SCOPED_REPO_NAME struct repo_name repo = {0};
    if (!repo_name_parse(&repo, url, error))
        return NULL;
    struct repo_pins *pins = table_get(&lock->repos_by_name, repo.name);
    if (!pins) {
        pins = NEW(struct repo_pins);
        ARRAY_PUSH(&lock->repos, pins);
        table_set(&lock->repos_by_name, repo.name, pins);
    }
    if (!pins->repo.name || (repo.tls && !pins->repo.tls)) {
        repo_name_free(&pins->repo);
        repo_name_copy(&pins->repo, &repo);
    }
    return pins;
}

static bool read_head_pin(struct repo_pins *pins, const char *target, unsigned line,
                          struct error *error)
{
    if (!ref_name_is_valid(target))
        return error_set(error, ERROR_INPUT, "'%s' is not a valid ref name", target);
    if (pins->head && !text_equal(pins->head, target))
        return conflict("HEAD", pins->head_line, error);
    text_replace(&pins->head, target);
    pins->head_line = line;
    return true;
}

static bool read_git_pin(struct lock *lock, const struct strings *words, unsigned line,
                         struct error *error)
{
    if (words->count < 4 || words->count > 5)
        return error_set(error, ERROR_INPUT,
                         "expected: git URL REF COMMIT [tag:ID], "
                         "git URL commit COMMIT, or git URL HEAD REF");
    struct repo_pins *pins = pins_for(lock, words->items[1], error);
    if (!pins)
        return false;
    const char *name = strcasecmp(words->items[2], "HEAD") == 0 ? "HEAD" : words->items[2];
    const char *value = words->items[3];
    bool is_head = text_equal(name, "HEAD");
    bool is_commit = strcasecmp(name, "commit") == 0;
    if (!is_head && !is_commit && !ref_name_is_valid(name)) {
        error_set(error, ERROR_INPUT, "'%s' is not HEAD, commit or a full ref name", name);
        return error_hint(error, "write refs/heads/NAME for a branch, refs/tags/NAME for a tag");
    }
    const char *tag = words->count == 5 ? text_after_nocase(words->items[4], "tag:") : NULL;
    if (words->count == 5 && (!tag || is_head || is_commit))
        return error_set(error, ERROR_INPUT, "unexpected '%s' at the end", words->items[4]);
    if (is_head && text_after(value, "refs/"))
        return read_head_pin(pins, value, line, error);

    struct ref_pin pin = {.line = line};
    if (!read_id(&pin.commit, value, error) || (tag && !read_id(&pin.tag, tag, error)))
        return false;
    if (is_commit) {
        oids_add(&pins->commits, &pin.commit);
    } else {
        pin.name = text_copy(name);
        ARRAY_PUSH(&pins->refs, pin);
    }
    return true;
}

static bool check_version(const char *comment, struct error *error)
{
    SCOPED_STRINGS struct strings words = {0};
    strings_split(&words, comment, "# \t");
    uint64_t version;
    if (words.count != 3 || strcasecmp(words.items[0], "depmirror") != 0 ||
        strcasecmp(words.items[1], "lock") != 0 || !text_to_number(words.items[2], &version) ||
        (version >= 1 && version <= LOCK_NEWEST_FORMAT))
        return true;
    error_set(error, ERROR_INPUT,
              "the lock has format %s, and this depmirror reads formats 1 to %d", words.items[2],
              LOCK_NEWEST_FORMAT);
    return error_hint(error, "upgrade depmirror");
}

bool used_mark_parse(struct used_mark *mark, const char *comment)
{
    SCOPED_STRINGS struct strings words = {0};
    struct oid commit;
    *mark = (struct used_mark){0};
    strings_split(&words, comment + strspn(comment, "#"), " \t");
    if (words.count != 3 || strcasecmp(words.items[0], "used:") != 0 ||
        !repo_name_parse(&mark->repo, words.items[1], IGNORE_ERROR))
        return false;
    const char *version = words.items[2];
    if (oid_parse(&commit, version))
        mark->version = text_copy(oid_text(&commit).hex);
    else if (text_equal(version, "HEAD") || ref_name_is_valid(version))
        mark->version = text_copy(version);
    return mark->version != NULL;
}

void used_mark_free(struct used_mark *mark)
{
    repo_name_free(&mark->repo);
    free(mark->version);
}

char *replaced_mark_parse(const char *comment)
{
    SCOPED_STRINGS struct strings words = {0};
    SCOPED_URL struct url url = {0};
    strings_split(&words, comment + strspn(comment, "#"), " \t");
    return words.count == 2 && strcasecmp(words.items[0], "replaced:") == 0 &&
                   url_parse(&url, words.items[1], IGNORE_ERROR)
               ? url_unsigned(&url)
               : NULL;
}

static bool read_comment(struct lock *lock, const char *comment, struct error *error)
{
    char *replaced = replaced_mark_parse(comment);
    if (replaced)
        strings_add_owned(&lock->replaced, replaced);
    struct used_mark mark;
    if (used_mark_parse(&mark, comment))
        ARRAY_PUSH(&lock->marks, mark);
    else
        used_mark_free(&mark);
    return check_version(comment, error);
}

static bool read_line(void *context, char *line, unsigned number, struct error *error)
{
    if (line[0] == '#')
        return read_comment(context, line, error);
    if (text_after(line, "<<<<<<<") || text_after(line, "=======") || text_after(line, ">>>>>>>"))
        return error_set(error, ERROR_INPUT, "a merge conflict was left in the file");

    for (char *at = line; (at = strchr(at + 1, '#'));)
        if (at[-1] == ' ' || at[-1] == '\t')
            at[-1] = '\0';
    SCOPED_STRINGS struct strings words = {0};
    strings_split(&words, line, " \t");
    /*
     * Text pasted from a web page may be separated by no-break spaces. A ref name may contain them
     * too, so they count as separators only if the line has too few words.
     */
    if (words.count < 4) {
        for (char *at = line; (at = strstr(at, "\xc2\xa0"));)
            at[0] = at[1] = ' ';
        strings_free(&words);
        strings_split(&words, line, " \t");
    }
    if (strcasecmp(words.items[0], "git") == 0)
        return read_git_pin(context, &words, number, error);
    if (strcasecmp(words.items[0], "file") == 0)
        return read_file_pin(context, &words, number, error);
    if (strcasecmp(words.items[0], "answer") == 0)
        return read_answer_pin(context, &words, number, error);
    return error_set(error, ERROR_INPUT,
                     "the line starts with neither 'git' nor 'file' nor 'answer'");
}

/* A slash sorts first, so that "a/b" comes straight after "a", with which it conflicts. */
static int compare_by_component(const void *left, const void *right)
{
    const struct ref_pin *a = left;
    const struct ref_pin *b = right;
    size_t at = 0;
    while (a->name[at] && a->name[at] == b->name[at])
        at++;
    if (a->name[at] == b->name[at])
        return a->line < b->line ? -1 : 1;
    return (a->name[at] == '/' ? 1 : (unsigned char)a->name[at]) -
           (b->name[at] == '/' ? 1 : (unsigned char)b->name[at]);
}

/* Sorts the ref pins and drops duplicates. Fails if two pins conflict. */
static bool sort_and_check_refs(struct repo_pins *pins, const char *file, struct error *error)
{
    struct ref_pin *refs = pins->refs.items;
    if (!refs)
        return true;
    qsort(refs, pins->refs.count, sizeof(*refs), compare_by_component);
    if (pins->head && text_equal(refs[0].name, "HEAD")) {
        conflict("HEAD", pins->head_line, error);
        return error_prefix(error, "%s:%u", file, refs[0].line);
    }
    for (size_t i = 1; i < pins->refs.count; i++) {
        const struct ref_pin *before = &refs[i - 1];
        const char *rest = text_after(refs[i].name, before->name);
        if (!rest || (*rest && *rest != '/'))
            continue;
        if (*rest)
            error_set(error, ERROR_INPUT, "git cannot hold both %s and %s, on line %u",
                      refs[i].name, before->name, before->line);
        else if (!oid_equal(&refs[i].commit, &before->commit) ||
                 !oid_equal(&refs[i].tag, &before->tag))
            conflict(before->name, before->line, error);
        else
            continue;
        return error_prefix(error, "%s:%u", file, refs[i].line);
    }
    size_t kept = 1;
    for (size_t i = 1; i < pins->refs.count; i++) {
        if (text_equal(refs[i].name, refs[kept - 1].name))
            free(refs[i].name);
        else
            refs[kept++] = refs[i];
    }
    pins->refs.count = kept;
    return true;
}

bool lock_parse(struct lock *lock, const char *name, const char *data, size_t length,
                struct error *error)
{
    *lock = (struct lock){0};
    if (!lines_each(name, data, length, true, read_line, lock, error))
        return false;
    for (size_t i = 0; i < lock->repos.count; i++)
        if (!sort_and_check_refs(lock->repos.items[i], name, error))
            return false;
    return true;
}

bool lock_load(struct lock *lock, const char *path, struct error *error)
{
    SCOPED_BUFFER struct buffer content = {0};
    *lock = (struct lock){0};
    if (fs_read(path, LOCK_SIZE_LIMIT, &content, error) &&
        lock_parse(lock, path, buffer_text(&content), content.length, error))
        return true;
    error->kind = ERROR_INPUT;
    return error_what(error, "cannot read the lock");
}

void lock_free(struct lock *lock)
{
    for (size_t i = 0; i < lock->repos.count; i++) {
        struct repo_pins *pins = lock->repos.items[i];
        for (size_t j = 0; j < pins->refs.count; j++)
            free(pins->refs.items[j].name);
        free(pins->refs.items);
        free(pins->head);
        oids_free(&pins->commits);
        repo_name_free(&pins->repo);
        free(pins);
    }
    for (size_t i = 0; i < lock->files.count; i++) {
        free(lock->files.items[i]->url);
        free(lock->files.items[i]);
    }
    for (size_t i = 0; i < lock->answers.count; i++) {
        answer_pin_free(lock->answers.items[i]);
        free(lock->answers.items[i]);
    }
    for (size_t i = 0; i < lock->marks.count; i++)
        used_mark_free(&lock->marks.items[i]);
    free(lock->marks.items);
    strings_free(&lock->replaced);
    free(lock->answers.items);
    table_free(&lock->answers_by_request, NULL);
    free(lock->repos.items);
    free(lock->files.items);
    table_free(&lock->repos_by_name, NULL);
    table_free(&lock->files_by_url, NULL);
    *lock = (struct lock){0};
}

const struct repo_pins *lock_find_repo(const struct lock *lock, const struct repo_name *repo)
{
    return table_get(&lock->repos_by_name, repo->name);
}

const struct file_pin *lock_find_file(const struct lock *lock, const struct url *url)
{
    if (!lock->files.count)
        return NULL;
    SCOPED char *key = url_unsigned(url);
    return table_get(&lock->files_by_url, key);
}

const struct answer_pin *lock_find_answer(const struct lock *lock, const struct url *url,
                                          bool is_head)
{
    if (!lock->answers.count)
        return NULL;
    SCOPED char *bare = url_unsigned(url);
    SCOPED char *key = answer_key(bare, is_head);
    const struct answer_pin *pin = table_get(&lock->answers_by_request, key);
    return !pin && is_head ? lock_find_answer(lock, url, false) : pin;
}

bool lock_is_private_target(const struct lock *lock, const struct file_pin *file)
{
    for (size_t i = 0; i < lock->answers.count; i++) {
        const struct answer_pin *pin = lock->answers.items[i];
        SCOPED_URL struct url target = {0};
        if (pin->is_private && pin->is_signed && pin->is_head && answer_pin_target(pin, &target) &&
            lock_find_file(lock, &target) == file)
            return true;
    }
    return false;
}

void lock_follow_redirects(const struct lock *lock, struct url *url)
{
    for (int step = 0; step < CHAIN_LIMIT; step++) {
        const struct answer_pin *pin = lock_find_answer(lock, url, false);
        struct url target;
        if (!pin || !answer_pin_target(pin, &target))
            return;
        url_free(url);
        *url = target;
    }
}
