/* `depmirror adopt`: fills the mirror from the disk, and prints what it took and what it skipped.
 */
#include "check.h"

#include "depmirror/base/json.h"
#include "depmirror/cli/command.h"
#include "depmirror/cli/output.h"
#include "depmirror/project/adopt/adopt.h"
#include "depmirror/project/paths.h"

#include <stdio.h>
#include <stdlib.h>

#define STATE_COUNT (ADOPT_FAILED + 1)

struct adopt_report {
    const struct invocation *invocation;
    size_t counts[STATE_COUNT];
    json_t *lists[STATE_COUNT];
};

static json_t *optional_text(const char *text)
{
    return text ? json_text(text) : json_null();
}

static json_t *outcome_json(const struct adopt_outcome *outcome)
{
    json_t *path = json_text(outcome->path);
    json_t *url = optional_text(outcome->url);
    if (outcome->cause)
        return json_pack("{so so so so}", "path", path, "url", url, "cause",
                         json_text(outcome->cause), "hint", optional_text(outcome->hint));
    if (outcome->hash)
        return json_pack("{ss so so ss sI}", "kind", "file", "path", path, "url", url, "sha256",
                         outcome->hash->hex, "size", (json_int_t)outcome->size);
    return json_pack("{ss so so sI sI sI sI sb}", "kind", "git", "path", path, "url", url,
                     "branches", (json_int_t)outcome->branches, "tags", (json_int_t)outcome->tags,
                     "commits", (json_int_t)outcome->commits, "lfs_objects",
                     (json_int_t)outcome->lfs_objects, "complete", outcome->complete);
}

static void add_count(struct buffer *text, size_t count, const char *one, const char *many)
{
    if (count)
        buffer_join(text, text->length ? ", " : "", text_count(count, one, many).text, NULL);
}

static char *describe(const struct adopt_outcome *outcome)
{
    struct buffer text = {0};
    if (outcome->hash)
        return text_copy(text_size(outcome->size).text);
    add_count(&text, outcome->branches, "branch", "branches");
    add_count(&text, outcome->tags, "tag", "tags");
    add_count(&text, outcome->commits, "commit by hash", "commits by hash");
    add_count(&text, outcome->lfs_objects, "LFS object", "LFS objects");
    if (!text.length)
        buffer_add_text(&text, "no complete commit, but the next fetch needs less data");
    else if (!outcome->complete)
        buffer_add_text(&text, "; part of the history");
    return buffer_take(&text);
}

static void print_outcome(const struct adopt_outcome *outcome, bool dry_run)
{
    const char *kind = outcome->is_submodule ? "the submodule " : "";
    if (outcome->state == ADOPT_SKIPPED) {
        printf("skipped %s%s%s%s: %s\n", outcome->path, outcome->url ? " (" : "",
               outcome->url ? outcome->url : "", outcome->url ? ")" : "", outcome->cause);
        if (outcome->hint)
            printf("  hint: %s\n", outcome->hint);
    } else if (outcome->state == ADOPT_PRESENT) {
        printf("the mirror already has %s, from %s%s\n", outcome->url, kind, outcome->path);
    } else if (outcome->state == ADOPT_TAKEN) {
        SCOPED char *details = describe(outcome);
        printf("%s %s from %s%s (%s)\n", dry_run ? "would adopt" : "adopted", outcome->url, kind,
               outcome->path, details);
    }
    fflush(stdout);
}

static void observe(void *context, const struct adopt_outcome *outcome)
{
    struct adopt_report *report = context;
    report->counts[outcome->state]++;
    output_status_line(NULL);
    if (report->invocation->json)
        json_array_append_new(report->lists[outcome->state], outcome_json(outcome));
    else
        print_outcome(outcome, report->invocation->dry_run);
    if (outcome->state != ADOPT_FAILED)
        return;
    struct error error;
    error_set(&error, ERROR_LOCAL, "%s", outcome->cause);
    if (outcome->hint)
        error_hint(&error, "%s", outcome->hint);
    error_what(&error, "cannot adopt %s%s%s", outcome->path, outcome->url ? " as " : "",
               outcome->url ? outcome->url : "");
    output_failure(&error);
}

static void announce(const char *path)
{
    SCOPED char *line = text_format("reading %s", path);
    output_status_line(line);
}

static bool check_usage(const struct invocation *invocation, struct error *error)
{
    const struct strings *paths = &invocation->operands;
    if (!paths->count) {
        error_set(error, ERROR_INPUT, "adopt needs a PATH");
        return error_hint(error, "for example: depmirror adopt . third_party.tar.gz");
    }
    if (invocation->as && paths->count > 1) {
        error_set(error, ERROR_INPUT, "--as names the URL of one PATH, but there are %zu",
                  paths->count);
        return error_hint(error, "run adopt once for each of them");
    }
    for (size_t i = 0; i < paths->count; i++)
        if (!adopt_check(paths->items[i], invocation->as, error))
            return false;
    return true;
}

/* The lock is only read: adopting must not make gc protect its pins. A dry run creates no store. */
static bool open_mirror(struct mirror *mirror, const struct config *config,
                        const struct invocation *invocation, struct error *error)
{
    const char *first = invocation->operands.items[0];
    SCOPED char *lock_path = check_find_lock(invocation, first);
    mirror->config = config;
    if (invocation->dry_run ? !store_open_to_read(&mirror->store, config->store.data, error)
                            : !mirror_open(mirror, config, 0, error))
        return false;
    mirror->store.read_only |= invocation->dry_run;
    return !lock_path || !path_entry_exists(lock_path) ||
           lock_load(&mirror->lock, lock_path, error);
}

static void print_summary(const struct adopt_report *report)
{
    const struct invocation *invocation = report->invocation;
    const size_t *counts = report->counts;
    json_t *const *lists = report->lists;
    if (invocation->json) {
        output_json(json_pack("{sb sb so so so so}", "dry_run", invocation->dry_run, "public",
                              invocation->public, "adopted", lists[ADOPT_TAKEN], "present",
                              lists[ADOPT_PRESENT], "skipped", lists[ADOPT_SKIPPED], "failed",
                              lists[ADOPT_FAILED]));
        return;
    }
    printf("%zu %s, %zu already in the mirror, %zu skipped, %zu failed\n", counts[ADOPT_TAKEN],
           invocation->dry_run ? "to adopt" : "adopted", counts[ADOPT_PRESENT],
           counts[ADOPT_SKIPPED], counts[ADOPT_FAILED]);
    if (counts[ADOPT_TAKEN] && !invocation->public && !invocation->dry_run)
        puts("Your own run, lock, repair and export use it now. `serve` shares it once upstream\n"
             "confirms it, or if you adopt it with --public.");
}

static enum exit_status report_nothing_found(void)
{
    struct error error;
    error_set(&error, ERROR_LOCAL, "there is no clone or download whose URL is known");
    error_hint(&error,
               "for a downloaded file, a git bundle or a clone without a remote, add --as URL");
    error_what(&error, "nothing to adopt");
    return output_failure(&error);
}

enum exit_status command_adopt(const struct invocation *invocation)
{
    struct config config = invocation->config;
    config.lock.file = NULL;
    config.lock.frozen = false;
    config.upstream.offline = true;
    CLEANUP(mirror_close) struct mirror mirror = {0};
    struct error error;
    if (!check_usage(invocation, &error) || !open_mirror(&mirror, &config, invocation, &error))
        return output_failure(&error);

    struct adopt_report report = {.invocation = invocation};
    for (size_t i = 0; invocation->json && i < STATE_COUNT; i++)
        report.lists[i] = json_array();
    const struct adoption adoption = {&mirror,
                                      invocation->as,
                                      invocation->public,
                                      invocation->dry_run,
                                      observe,
                                      output_is_interactive() ? announce : NULL,
                                      &report};
    bool started = true;
    for (size_t i = 0; started && i < invocation->operands.count; i++)
        started = adopt_path(&adoption, invocation->operands.items[i], &error);
    output_status_line(NULL);
    print_summary(&report);
    fflush(stdout);
    if (!started)
        return output_failure(&error);
    if (report.counts[ADOPT_FAILED])
        return EXIT_FAILED;
    return report.counts[ADOPT_TAKEN] + report.counts[ADOPT_PRESENT] ? EXIT_OK
                                                                     : report_nothing_found();
}
