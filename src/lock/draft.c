#include "depmirror/lock/draft.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/lines.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#define HEADER "# depmirror lock "

struct pin {
    char *line; /* NULL if the pin was removed. Its comments stay, for a new pin. */
    int format; /* The lock format that the line needs, or 0 for any. */
    struct buffer comments;
};

static void pin_free(void *value)
{
    struct pin *pin = value;
    free(pin->line);
    buffer_free(&pin->comments);
    free(pin);
}

void draft_free(struct draft *draft)
{
    table_free(&draft->pins, pin_free);
    table_free(&draft->directories, NULL);
    strings_free(&draft->keys);
    buffer_free(&draft->first_comments);
    buffer_free(&draft->last_comments);
}

static struct pin *pin_at(const struct draft *draft, size_t index)
{
    return table_get(&draft->pins, draft->keys.items[index]);
}

/* Removes the last component of the ref name at the end of `key`. False if there is none. */
static bool to_directory(char *key)
{
    char *name = strrchr(key, ' ') + 1;
    char *slash = text_after(key, "git ") ? strrchr(name, '/') : NULL;
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

/* Finds a directory/file conflict: git cannot have both the refs "a" and "a/b". */
static struct pin *find_conflict(const struct draft *draft, const char *key)
{
    for (SCOPED char *parent = text_copy(key); to_directory(parent);) {
        struct pin *pin = table_get(&draft->pins, parent);
        if (pin && pin->line)
            return pin;
    }
    SCOPED char *prefix = text_format("%s/", key);
    for (size_t i = 0; table_get(&draft->directories, key) && i < draft->keys.count; i++)
        if (text_after(draft->keys.items[i], prefix) && pin_at(draft, i)->line)
            return pin_at(draft, i);
    return NULL;
}

static bool put(struct draft *draft, const char *key, const char *line, int format, bool replace)
{
    for (struct pin *conflict; (conflict = find_conflict(draft, key));
         text_replace(&conflict->line, NULL))
        if (!replace)
            return false;
    struct pin *pin = table_get(&draft->pins, key);
    if (!pin) {
        pin = NEW(struct pin);
        table_set(&draft->pins, key, pin);
        strings_add(&draft->keys, key);
        for (SCOPED char *parent = text_copy(key); to_directory(parent);)
            table_set(&draft->directories, parent, pin);
    }
    if (!pin->line || replace) {
        text_replace(&pin->line, line);
        pin->format = format;
    }
    /* While a file is read, these are the comments above this pin. */
    if (draft->reading) {
        buffer_add_text(&pin->comments, buffer_text(&draft->last_comments));
        buffer_clear(&draft->last_comments);
    }
    return text_equal(pin->line, line);
}

char *draft_repo_subject(const struct repo_name *repo)
{
    SCOPED char *url = repo_name_display(repo);
    return text_format("git %s", url);
}

char *draft_file_subject(const struct url *url)
{
    SCOPED char *bare = url_unsigned(url);
    return text_format("file %s", bare);
}

static bool put_git(struct draft *draft, const struct repo_name *repo, const char *name,
                    const char *value)
{
    SCOPED char *subject = draft_repo_subject(repo);
    SCOPED char *key = text_format("%s %s", subject, name);
    SCOPED char *line = text_format("%s %s", key, value);
    return put(draft, text_equal(name, "commit") ? line : key, line, 0, false);
}

bool draft_pin_ref(struct draft *draft, const struct repo_name *repo, const char *name,
                   const struct oid *commit, const struct oid *tag)
{
    bool annotated = tag && !oid_is_zero(tag);
    SCOPED char *value = text_format("%s%s%s", oid_text(commit).hex, annotated ? " tag:" : "",
                                     annotated ? oid_text(tag).hex : "");
    return put_git(draft, repo, name, value);
}

bool draft_has_ref(const struct draft *draft, const char *subject, const char *name)
{
    SCOPED char *key = text_format("%s %s", subject, name);
    return table_get(&draft->pins, key) != NULL;
}

bool draft_pin_head(struct draft *draft, const struct repo_name *repo, const char *target)
{
    return put_git(draft, repo, "HEAD", target);
}

bool draft_pin_commit(struct draft *draft, const struct repo_name *repo, const struct oid *commit)
{
    return put_git(draft, repo, "commit", oid_text(commit).hex);
}

bool draft_pin_file(struct draft *draft, const char *unsigned_url, const struct sha256 *hash,
                    uint64_t size)
{
    SCOPED char *key = text_format("file %s", unsigned_url);
    SCOPED char *line = text_format("%s sha256:%s %" PRIu64, key, hash->hex, size);
    return put(draft, key, line, 0, false);
}

/* An answer to GET has the key of a file pin, because a URL can have only one of the two. */
bool draft_pin_answer(struct draft *draft, const struct answer_pin *pin)
{
    SCOPED char *key = text_format("file %s%s", pin->url, pin->is_head ? " HEAD" : "");
    SCOPED char *line = answer_pin_format(pin);
    return put(draft, key, line, answer_pin_lock_format(pin), false);
}

static void add_mark(struct draft *draft, const struct repo_name *repo, const char *version)
{
    SCOPED char *url = repo_name_display(repo);
    SCOPED char *key = text_format("git %s used %s", url, version);
    SCOPED char *line = text_format(LOCK_MARK_PREFIX "%s %s", url, version);
    put(draft, key, line, 0, true);
}

void draft_set_marks(struct draft *draft, const struct repo_name *repo,
                     const struct strings *versions)
{
    SCOPED char *subject = draft_repo_subject(repo);
    SCOPED char *prefix = text_format("%s used ", subject);
    for (size_t i = 0; i < draft->keys.count; i++)
        if (text_after(draft->keys.items[i], prefix))
            text_replace(&pin_at(draft, i)->line, NULL);
    for (size_t i = 0; i < versions->count; i++)
        add_mark(draft, repo, versions->items[i]);
}

void draft_set_replaced(struct draft *draft, const char *unsigned_url, bool is_replaced)
{
    SCOPED char *key = text_format("file %s replaced", unsigned_url);
    SCOPED char *line = text_format(LOCK_REPLACED_PREFIX "%s", unsigned_url);
    struct pin *mark = table_get(&draft->pins, key);
    if (is_replaced)
        put(draft, key, line, 0, true);
    else if (mark)
        text_replace(&mark->line, NULL);
}

struct reader {
    struct draft *draft;
    const struct lock *whole;
};

static void add_pins(const struct reader *reader, const struct lock *one_line)
{
    struct draft *draft = reader->draft;
    if (one_line->answers.count) {
        draft_pin_answer(draft, one_line->answers.items[0]);
        return;
    }
    if (one_line->files.count) {
        const struct file_pin *pin = one_line->files.items[0];
        draft_pin_file(draft, pin->url, &pin->hash, pin->size);
        return;
    }
    const struct repo_pins *pins = one_line->repos.items[0];
    const struct repo_name *repo = &lock_find_repo(reader->whole, &pins->repo)->repo;
    if (pins->head)
        draft_pin_head(draft, repo, pins->head);
    else if (pins->commits.count)
        draft_pin_commit(draft, repo, pins->commits.items);
    else
        draft_pin_ref(draft, repo, pins->refs.items->name, &pins->refs.items->commit,
                      &pins->refs.items->tag);
}

static bool is_header(const char *comment)
{
    const char *format = text_after_nocase(comment, HEADER);
    uint64_t number;
    return format && text_to_number(format, &number) && number <= LOCK_NEWEST_FORMAT;
}

/* Returns false for any other comment. The mark of something that has no pin is dropped. */
static bool read_mark(const struct reader *reader, const char *comment)
{
    CLEANUP(used_mark_free) struct used_mark mark = {0};
    SCOPED char *replaced = replaced_mark_parse(comment);
    if (!replaced && !used_mark_parse(&mark, comment))
        return false;
    buffer_add_text(&reader->draft->first_comments, buffer_text(&reader->draft->last_comments));
    buffer_clear(&reader->draft->last_comments);
    const struct repo_pins *pins = replaced ? NULL : lock_find_repo(reader->whole, &mark.repo);
    if (pins)
        add_mark(reader->draft, &pins->repo, mark.version);
    if (replaced && table_get(&reader->whole->files_by_url, replaced))
        draft_set_replaced(reader->draft, replaced, true);
    return true;
}

static bool read_line(void *context, char *line, unsigned number, struct error *error)
{
    const struct reader *reader = context;
    if (line[0] == '#' && read_mark(reader, line))
        return true;
    const char *comment = line[0] == '#' ? line : strstr(line, " #");
    if (comment && !is_header(comment))
        buffer_format(&reader->draft->last_comments, "%s\n", strchr(comment, '#'));
    if (comment == line)
        return true;
    CLEANUP(lock_free) struct lock one_line = {0};
    if (!lock_parse(&one_line, "", line, strlen(line), error))
        return false;
    add_pins(reader, &one_line);
    return true;
}

bool draft_load(struct draft *draft, const char *path, struct error *error)
{
    SCOPED_BUFFER struct buffer text = {0};
    CLEANUP(lock_free) struct lock whole = {0};
    *draft = (struct draft){.reading = true};
    bool loaded = fs_read(path, LOCK_SIZE_LIMIT, &text, error)
                      ? lock_parse(&whole, path, buffer_text(&text), text.length, error) &&
                            lines_each(path, buffer_text(&text), text.length, true, read_line,
                                       &(struct reader){draft, &whole}, error)
                      : errno == ENOENT;
    draft->reading = false;
    if (!loaded)
        error->kind = ERROR_INPUT;
    return loaded || error_what(error, "cannot read the lock");
}

void draft_merge(struct draft *draft, const struct draft *other, bool replace)
{
    for (size_t i = 0; i < other->keys.count; i++)
        if (pin_at(other, i)->line)
            put(draft, other->keys.items[i], pin_at(other, i)->line, pin_at(other, i)->format,
                replace);
}

void draft_remove(struct draft *draft, bool (*choose)(void *context, const char *subject),
                  void *context)
{
    for (size_t i = 0; i < draft->keys.count; i++) {
        const char *key = draft->keys.items[i];
        const char *url = strchr(key, ' ') + 1;
        SCOPED char *subject = text_slice(key, (size_t)(strchrnul(url, ' ') - key));
        if (choose(context, subject))
            text_replace(&pin_at(draft, i)->line, NULL);
    }
}

size_t draft_count(const struct draft *draft)
{
    size_t count = 0;
    for (size_t i = 0; i < draft->keys.count; i++)
        count += pin_at(draft, i)->line && pin_at(draft, i)->line[0] != '#';
    return count;
}

/* A removed pin sorts by its key, which is how its line began. */
static int compare_keys(const void *left, const void *right, void *pins)
{
    const char *a = *(const char *const *)left;
    const char *b = *(const char *const *)right;
    const struct pin *pin_a = table_get(pins, a);
    const struct pin *pin_b = table_get(pins, b);
    return strcmp(pin_a->line ? pin_a->line : a, pin_b->line ? pin_b->line : b);
}

/* The lowest format that holds the lines is written, so that older versions can read most locks. */
void draft_format(const struct draft *draft, struct buffer *text)
{
    SCOPED_STRINGS struct strings keys = {0};
    struct table pins = draft->pins;
    int format = 1;
    for (size_t i = 0; i < draft->keys.count; i++) {
        const struct pin *pin = pin_at(draft, i);
        strings_add(&keys, draft->keys.items[i]);
        format = MAX(format, pin->line ? pin->format : 0);
    }
    if (keys.count)
        qsort_r(keys.items, keys.count, sizeof(*keys.items), compare_keys, &pins);
    buffer_format(text, HEADER "%d\n%s", format, buffer_text(&draft->first_comments));
    for (size_t i = 0; i < keys.count; i++) {
        const struct pin *pin = table_get(&draft->pins, keys.items[i]);
        buffer_add_text(text, buffer_text(&pin->comments));
        if (pin->line)
            buffer_format(text, "%s\n", pin->line);
    }
    buffer_add_text(text, buffer_text(&draft->last_comments));
}

bool draft_to_lock(const struct draft *draft, struct lock *lock, const char *name,
                   struct error *error)
{
    SCOPED_BUFFER struct buffer text = {0};
    draft_format(draft, &text);
    return lock_parse(lock, name, text.data, text.length, error);
}

bool draft_edit_file(const char *path, void (*edit)(void *context, struct draft *draft),
                     void *context, bool create_empty, bool *changed, struct error *error)
{
    /* Lock the directory, because the file itself is replaced. Symlinks lead to one directory. */
    SCOPED char *real = realpath(path, NULL);
    if (!real && errno != ENOENT)
        return error_errno(error, "cannot examine %s", path) ||
               error_what(error, "cannot write the lock");
    SCOPED char *directory = fs_parent(real ? real : path);
    SCOPED_FD int directory_lock = fs_lock_directory(directory, LOCK_EX, error);
    if (directory_lock < 0)
        return error_what(error, "cannot write the lock");

    SCOPED_DRAFT struct draft draft = {0};
    SCOPED_BUFFER struct buffer before = {0};
    SCOPED_BUFFER struct buffer after = {0};
    if (!draft_load(&draft, path, error))
        return false;
    draft_format(&draft, &before);
    edit(context, &draft);
    draft_format(&draft, &after);
    *changed = !text_equal(before.data, after.data) || (create_empty && !fs_exists(path));
    return !*changed || fs_replace(path, &after, error) ||
           error_what(error, "cannot write the lock");
}
