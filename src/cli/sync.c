/* `depmirror sync`: refreshes the mirror, and prints failures and drift from the pins. */
#include "depmirror/cli/output.h"

#include "depmirror/base/log.h"
#include "depmirror/base/task.h"
#include "depmirror/jobs/gc/gc.h"
#include "depmirror/jobs/saver.h"

#include "failures.h"
#include <stdio.h>

#define STOP_TIMEOUT_MS 1000

static json_t *drift_json(const struct drifts *drifts)
{
    json_t *list = json_array();
    for (size_t i = 0; i < drifts->count; i++) {
        const struct drift *drift = &drifts->items[i];
        json_array_append_new(list,
                              json_pack("{so so? so? so? sb}", "url", json_text(drift->url), "ref",
                                        drift->ref ? json_text(drift->ref) : NULL, "pinned",
                                        drift->pinned ? json_text(drift->pinned) : NULL, "upstream",
                                        drift->now ? json_text(drift->now) : NULL, "unexpected",
                                        drift->unexpected));
    }
    return list;
}

static void print_drift(const struct drift *drift)
{
    SCOPED_BUFFER struct buffer line = {0};
    buffer_format(&line, "%s: upstream %s %s%s%s", drift->unexpected ? "WARNING" : "note",
                  !drift->now  ? "dropped"
                  : drift->ref ? "moved"
                               : "changed",
                  drift->ref ? drift->ref : "", drift->ref ? " of " : "", drift->url);
    if (drift->now)
        buffer_format(&line, " to %s", drift->now);
    if (drift->pinned)
        buffer_format(&line, "; the lock keeps %s", drift->pinned);
    text_sanitize(line.data);
    fprintf(stderr, "%s\n", line.data);
}

/* `save_error` is NULL unless saving to the bucket failed. */
static void print_json(const struct sync_results *results, const struct error *save_error)
{
    json_t *lists[] = {
        [SYNC_DONE] = json_array(), [SYNC_SKIPPED] = json_array(), [SYNC_FAILED] = json_array()};
    for (size_t i = 0; i < results->count; i++) {
        const struct sync_result *result = &results->items[i];
        json_t *entry = json_pack("{ss so}", "kind", result->kind == SYNC_GIT ? "git" : "file",
                                  "url", json_text(result->url));
        if (result->error) {
            json_object_set_new(entry, "cause", json_text(result->error->cause));
            json_object_set_new(entry, "hint", json_text(result->error->hint));
        }
        json_array_append_new(lists[result->state], entry);
    }
    json_t *document =
        json_pack("{so so so so}", "synced", lists[SYNC_DONE], "skipped", lists[SYNC_SKIPPED],
                  "failed", lists[SYNC_FAILED], "drift", drift_json(&results->drifts));
    if (save_error)
        json_object_set_new(document, "bucket_error",
                            json_pack("{so so}", "cause", json_text(save_error->cause), "hint",
                                      json_text(save_error->hint)));
    output_json(document);
}

static enum exit_status report(const struct sync_results *results, bool interactive)
{
    size_t done = 0;
    size_t failed = 0;
    SCOPED_FAILURES struct failures failures = {.has_json = true};
    for (size_t i = 0; i < results->drifts.count; i++)
        print_drift(&results->drifts.items[i]);
    for (size_t i = 0; i < results->count; i++) {
        const struct sync_result *result = &results->items[i];
        done += result->state == SYNC_DONE;
        failed += result->state == SYNC_FAILED;
        if (result->state == SYNC_FAILED)
            failures_add(&failures, result->error, NULL);
        else if (result->state == SYNC_SKIPPED && interactive)
            fprintf(stderr, "note: %s, which is optional: %s\n", result->error->what,
                    result->error->cause);
    }
    failures_print(&failures);
    if (interactive || failed)
        fprintf(stderr, "%zu synced, %zu failed\n", done, failed);
    if (interactive && !results->count)
        fputs("The mirror is empty: name some URLs, or list them under [sync] in the config.\n",
              stderr);
    return failed ? EXIT_FAILED : EXIT_OK;
}

enum exit_status command_sync(const struct invocation *invocation)
{
    CLEANUP(mirror_close) struct mirror mirror = {0};
    CLEANUP(sync_items_free) struct sync_items items = {0};
    CLEANUP(sync_results_free) struct sync_results results = {0};
    struct error error;
    bool interactive = output_is_interactive();
    if (!mirror_open(&mirror, &invocation->config, 0, &error) ||
        !sync_choose(&mirror, &invocation->operands, &items, &error) ||
        !sync_run(&mirror, &items, output_sync_observer(), &results, &error))
        return output_failure(&error);

    uint64_t prepared = 0;
    for (size_t i = 0; i < results.count; i++) {
        SCOPED char *line = text_format("preparing %s", results.items[i].url);
        if (interactive)
            output_status_line(line);
        sync_warm_up(&mirror, &results.items[i], &prepared);
    }
    if (interactive && mirror.store.outbox)
        output_status_line("saving to the bucket");
    struct error save_error;
    bool saved = saver_run(&mirror, &save_error);
    output_status_line(NULL);
    task_stop_all(STOP_TIMEOUT_MS); /* a finished fetch may still mark its content in use */
    log_enable(LOG_WARNINGS);
    bool collected = auto_gc_run_once(&mirror, &error);
    if (invocation->json)
        print_json(&results, saved ? NULL : &save_error);
    enum exit_status status = report(&results, interactive);
    if (!saved) {
        output_failure(&save_error);
        fputs("The mirror on this disk keeps what is not saved. The next sync tries again.\n",
              stderr);
        status = EXIT_FAILED;
    }
    return output_finish(collected ? status : output_failure(&error));
}
