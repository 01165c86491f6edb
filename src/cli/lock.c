/* `depmirror lock`: scans a source tree, pins what it fetches, and writes the lock file. */
#include "depmirror/cli/output.h"

#include "depmirror/project/pin/pinning.h"
#include "depmirror/store/lock_record.h"

#include "failures.h"
#include <stdio.h>

struct lock_run {
    const struct invocation *invocation;
    struct strings to_update; /* "git URL" or "file URL" for each --update=URL */
    struct pinning pinning;
    size_t pin_count;
};

static void lock_run_free(struct lock_run *lock_run)
{
    strings_free(&lock_run->to_update);
    pinning_free(&lock_run->pinning);
}

static bool parse_update_urls(struct lock_run *lock_run, struct error *error)
{
    const struct strings *urls = &lock_run->invocation->update_urls;
    for (size_t i = 0; i < urls->count; i++) {
        SCOPED_URL struct url url = {0};
        SCOPED_REPO_NAME struct repo_name name = {0};
        size_t before = lock_run->to_update.count;
        if (url_parse(&url, urls->items[i], error))
            strings_add_owned(&lock_run->to_update, draft_file_subject(&url));
        if (repo_name_parse(&name, urls->items[i], error)) {
            strings_add_owned(&lock_run->to_update, draft_repo_subject(&name));
            name.tls = true; /* an https:// pin may serve an http:// URL too */
            strings_add_owned(&lock_run->to_update, draft_repo_subject(&name));
        }
        if (lock_run->to_update.count == before)
            return error_what(error, "cannot use the URL given to --update");
    }
    return true;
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
    lock_run->pin_count = draft_count(draft);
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
    output_json(json_pack("{so sb sI so so so*}", "lock", json_text(path), "changed", changed,
                          "pins", (json_int_t)lock_run->pin_count, "failed", lists[true], "skipped",
                          lists[false], "excluded",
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
    error_set(error, ERROR_INPUT, "`lock` writes the lock, which --frozen forbids");
    return error_hint(error, "leave out --frozen; `depmirror sync --lock FILE` only fetches");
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
        !mirror_open(&mirror, &config, 0, &error))
        return output_failure(&error);

    exclusions_apply(&exclusions, &scan);
    draft_remove(pins, is_updated, &lock_run);
    mirror.lock_path = path;
    mirror.store.keep_in_use = true;
    bool changed = false;
    bool done = draft_to_lock(pins, &mirror.lock, path, &error) &&
                pin_scan(&lock_run.pinning, &scan, &error) &&
                draft_edit_file(path, edit, &lock_run, &changed, &error);
    if (done)
        lock_record_save_file(&mirror.store, path);
    output_status_line(NULL);
    return output_finish(done ? report(&lock_run, path, changed) : output_failure(&error));
}
