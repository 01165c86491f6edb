/* `depmirror lock`: scans a source tree, pins what it fetches, and writes the lock file. */
#include "depmirror/cli/output.h"

#include "depmirror/project/pin/pinning.h"
#include "depmirror/store/lock_record.h"

#include "failures.h"
#include "unconfirmed.h"
#include <stdio.h>

struct lock_run {
    const struct invocation *invocation;
    struct strings to_update; /* "git URL" or "file URL" for each --update=URL */
    struct pinning pinning;
    size_t pin_count;
    struct version_changes changes;
};

static void lock_run_free(struct lock_run *lock_run)
{
    strings_free(&lock_run->to_update);
    pinning_free(&lock_run->pinning);
    version_changes_free(&lock_run->changes);
}

/* A URL may name a repository or a file. */
static bool add_subjects(struct strings *subjects, const char *text, struct error *error)
{
    SCOPED_URL struct url url = {0};
    SCOPED_REPO_NAME struct repo_name name = {0};
    size_t before = subjects->count;
    if (url_parse(&url, text, error))
        strings_add_owned(subjects, draft_file_subject(&url));
    if (repo_name_parse(&name, text, error)) {
        /* The lock may spell the repository with the other scheme. */
        for (int tls = 0; tls <= 1; tls++) {
            name.tls = tls;
            strings_add_owned(subjects, draft_repo_subject(&name));
        }
    }
    return subjects->count > before;
}

static bool parse_update_urls(struct lock_run *lock_run, struct error *error)
{
    const struct strings *urls = &lock_run->invocation->update_urls;
    for (size_t i = 0; i < urls->count; i++)
        if (!add_subjects(&lock_run->to_update, urls->items[i], error))
            return error_what(error, "cannot use the URL given to --update");
    return true;
}

static bool is_pinned(const struct lock *lock, const char *text)
{
    SCOPED_URL struct url url = {0};
    SCOPED_REPO_NAME struct repo_name name = {0};
    return (repo_name_parse(&name, text, IGNORE_ERROR) && lock_find_repo(lock, &name)) ||
           (url_parse(&url, text, IGNORE_ERROR) &&
            (lock_find_file(lock, &url) || lock_find_answer(lock, &url, true)));
}

static bool has_subject_of(const struct table *table, const char *url)
{
    SCOPED_STRINGS struct strings subjects = {0};
    add_subjects(&subjects, url, IGNORE_ERROR);
    for (size_t i = 0; i < subjects.count; i++)
        if (table_get(table, subjects.items[i]))
            return true;
    return false;
}

static bool is_declared(const struct scan *scan, const char *url)
{
    SCOPED_STRINGS struct strings subjects = {0};
    struct table declared = {0};
    for (size_t i = 0; i < scan->dependencies.count; i++)
        add_subjects(&subjects, scan->dependencies.items[i].url, IGNORE_ERROR);
    for (size_t i = 0; i < subjects.count; i++)
        table_set(&declared, subjects.items[i], &declared);
    bool found = has_subject_of(&declared, url);
    table_free(&declared, NULL);
    return found;
}

static bool check_update_urls(const struct lock_run *lock_run, const struct scan *scan,
                              struct error *error)
{
    const struct strings *urls = &lock_run->invocation->update_urls;
    for (size_t i = 0; i < urls->count; i++) {
        if (is_pinned(&lock_run->pinning.before, urls->items[i]) ||
            is_declared(scan, urls->items[i]))
            continue;
        SCOPED char *shown = url_redact(urls->items[i]);
        error_set(error, ERROR_INPUT, "the lock has no pin for it, and the tree does not fetch it");
        error_hint(error, "check its spelling; what is not pinned yet needs no --update");
        return error_what(error, "cannot update %s", shown);
    }
    return true;
}

/* A pin may come from `run`, for a fetch that no scan can see. Another failure may hide one too. */
static void add_unreached_updates(struct lock_run *lock_run)
{
    const struct strings *urls = &lock_run->invocation->update_urls;
    struct pinning *pinning = &lock_run->pinning;
    for (size_t i = 0; i < pinning->problems.count; i++)
        if (pinning->problems.items[i].fatal)
            return;
    for (size_t i = 0; i < urls->count; i++) {
        if (has_subject_of(&pinning->subjects, urls->items[i]))
            continue;
        SCOPED char *shown = url_redact(urls->items[i]);
        struct error *error = NEW(struct error);
        error_set(error, ERROR_UNSUPPORTED, "the scan of the tree did not pin it");
        error_hint(error, "if the build fetches it, use `depmirror run --update=URL`");
        error_what(error, "cannot update %s", shown);
        ARRAY_PUSH(&pinning->problems,
                   (struct pin_problem){error, text_copy("--update"), .fatal = true});
    }
}

static bool is_updated(void *context, const char *subject)
{
    const struct lock_run *lock_run = context;
    return lock_run->invocation->update &&
           (!lock_run->to_update.count || strings_contain(&lock_run->to_update, subject));
}

/* An old pin is removed only if a new pin replaces it. */
static bool is_replaced(void *context, const char *subject)
{
    const struct lock_run *lock_run = context;
    return is_updated(context, subject) && table_get(&lock_run->pinning.subjects, subject);
}

static void edit(void *context, struct draft *draft)
{
    struct lock_run *lock_run = context;
    draft_remove(draft, is_replaced, lock_run);
    draft_merge(draft, &lock_run->pinning.pins, false);
    used_mark_draft(draft, &lock_run->pinning.uses, &lock_run->pinning.before, &lock_run->changes);
    lock_run->pin_count = draft_count(draft);
}

static json_t *changes_json(const struct version_changes *changes)
{
    json_t *list = json_array();
    for (size_t i = 0; i < changes->count; i++) {
        const struct version_change *change = &changes->items[i];
        json_array_append_new(list,
                              json_pack("{so so so}", "url", json_text(change->url), "from",
                                        json_text(change->from), "to", json_text(change->to)));
    }
    return list;
}

static void print_json(const struct lock_run *lock_run, const char *path, bool changed)
{
    json_t *lists[] = {json_array(), json_array()};
    for (size_t i = 0; i < lock_run->pinning.problems.count; i++) {
        const struct pin_problem *problem = &lock_run->pinning.problems.items[i];
        json_array_append_new(lists[problem->fatal],
                              json_pack("{so so so so}", "source", json_text(problem->source),
                                        "what", json_text(problem->error->what), "cause",
                                        json_text(problem->error->cause), "hint",
                                        json_text(problem->error->hint)));
    }
    output_json(json_pack("{so so sb sI so so so so*}", "lock", json_text(path), "unconfirmed",
                          unconfirmed_json(lock_run->pinning.mirror, path), "changed", changed,
                          "pins", (json_int_t)lock_run->pin_count, "failed", lists[true], "skipped",
                          lists[false], "changes", changes_json(&lock_run->changes), "excluded",
                          lock_run->invocation->excludes.count
                              ? json_integer((json_int_t)lock_run->pinning.exclusions->count)
                              : NULL));
}

static enum exit_status report(const struct lock_run *lock_run, const char *path, bool changed)
{
    const struct pinning *pinning = &lock_run->pinning;
    size_t failed = 0;
    SCOPED_FAILURES struct failures failures = {.has_json = true};
    for (size_t i = 0; i < pinning->problems.count; i++) {
        const struct pin_problem *problem = &pinning->problems.items[i];
        struct error error = *problem->error;
        error_prefix(&error, "%s", problem->source);
        SCOPED char *line =
            text_format("%s: %s%s%s", error.what, error.cause, problem->excuse ? "; " : "",
                        problem->excuse ? problem->excuse : "");
        text_sanitize(line);
        failed += problem->fatal;
        if (problem->fatal)
            failures_add(&failures, problem->error, problem->source);
        else
            fprintf(stderr, "warning: optional, so skipped: %s\n", line);
    }
    failures_print(&failures);
    exclusions_warn_of_unmatched(pinning->exclusions);
    if (failed)
        fprintf(stderr, "note: if your build does not fetch what failed, pass --platform host, "
                        "-DNAME=VALUE or --exclude PATTERN\n");
    SCOPED char *excluded = pinning->exclusions->count
                                ? text_format(", %zu excluded", pinning->exclusions->count)
                                : text_copy("");
    for (size_t i = 0; !lock_run->invocation->json && i < lock_run->changes.count; i++) {
        SCOPED char *text = version_change_text(&lock_run->changes.items[i]);
        puts(text);
    }
    unconfirmed_warn(pinning->mirror, path);
    if (lock_run->invocation->json)
        print_json(lock_run, path, changed);
    else
        printf("%zu pinned, %zu skipped, %zu failed%s; %s %s\n", pinning->subjects.count,
               pinning->problems.count - failed, failed, excluded, path,
               changed ? "written" : "is unchanged");
    return failed ? EXIT_FAILED : EXIT_OK;
}

static bool check_usage(const struct invocation *invocation, struct error *error)
{
    if (!invocation->config.lock.frozen)
        return true;
    error_set(error, ERROR_INPUT, "`lock` writes the lock, so it cannot be used with --frozen");
    return error_hint(
        error,
        "remove --frozen; to fetch without changing the lock, run `depmirror sync --lock FILE`");
}

enum exit_status command_lock(const struct invocation *invocation)
{
    /* The lock need not exist yet. pin_scan() follows submodules itself, at the pinned commits. */
    struct config config = invocation->config;
    config.lock.file = NULL;
    config.sync.submodules = SUBMODULES_OFF;

    CLEANUP(mirror_close) struct mirror mirror = {0};
    CLEANUP(scan_free) struct scan scan = {0};
    CLEANUP(exclusions_free) struct exclusions exclusions = {.patterns = &invocation->excludes};
    CLEANUP(lock_run_free)
    struct lock_run lock_run = {
        invocation, .pinning = {&mirror,
                                {&invocation->definitions, .platforms = &invocation->platforms},
                                &exclusions,
                                .observe = output_sync_observer()}};
    struct draft *pins = &lock_run.pinning.pins;
    struct error error;
    SCOPED char *path = invocation_lock_path(invocation);
    const char *directory = invocation_operand(invocation, "DIR", &error);
    if (!directory || !check_usage(invocation, &error) || !parse_update_urls(&lock_run, &error) ||
        !draft_load(pins, path, &error) ||
        !draft_to_lock(pins, &lock_run.pinning.before, path, &error) ||
        !scan_tree_with_options(&scan, directory, &lock_run.pinning.options, &error) ||
        !check_update_urls(&lock_run, &scan, &error) || !mirror_open(&mirror, &config, 0, &error))
        return output_failure(&error);

    exclusions_apply(&exclusions, &scan);
    draft_remove(pins, is_updated, &lock_run);
    mirror.lock_path = path;
    mirror.store.keep_in_use = mirror.uses_adopted = true;
    bool changed = false;
    bool done = draft_to_lock(pins, &mirror.lock, path, &error) &&
                pin_scan(&lock_run.pinning, &scan, &error) &&
                draft_edit_file(path, edit, &lock_run, true, &changed, &error);
    if (done) {
        lock_record_save_file(&mirror.store, path);
        add_unreached_updates(&lock_run);
    }
    output_status_line(NULL);
    return output_finish(done ? report(&lock_run, path, changed) : output_failure(&error));
}
