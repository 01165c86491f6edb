#include "depmirror/cli/output.h"

#include "depmirror/base/task.h"
#include "depmirror/jobs/sync.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define STOP_PATIENCE_MS 1000

void output_sync_progress(size_t done, size_t total, const struct sync_activity *active,
                          size_t count)
{
    SCOPED_BUFFER struct buffer line = {0};
    buffer_format(&line, "[%zu/%zu]", done, total);
    for (size_t i = 0; i < count; i++) {
        const struct progress_report *report = &active[i].report;
        buffer_format(&line, "%s %s %s", i ? "," : "",
                      count == 1 ? active[i].url : strrchr(active[i].url, '/') + 1,
                      report->phase == PHASE_QUEUED ? "waiting" : text_size(report->bytes).text);
        if (report->retries)
            buffer_format(&line, " (retry %u)", report->retries);
    }
    text_defang(line.data);
    output_status_line(line.data);
}

static void print_json(const struct sync_results *results)
{
    json_t *lists[] = {
        [SYNC_DONE] = json_array(), [SYNC_SKIPPED] = json_array(), [SYNC_FAILED] = json_array()};
    for (size_t i = 0; i < results->count; i++) {
        const struct sync_result *result = &results->items[i];
        json_t *entry = json_pack("{ss so}", "kind", result->kind == SYNC_GIT ? "git" : "file",
                                  "url", output_json_text(result->url));
        if (result->error) {
            json_object_set_new(entry, "cause", output_json_text(result->error->cause));
            json_object_set_new(entry, "hint", output_json_text(result->error->hint));
        }
        json_array_append_new(lists[result->state], entry);
    }
    output_json(json_pack("{so so so}", "synced", lists[SYNC_DONE], "skipped", lists[SYNC_SKIPPED],
                          "failed", lists[SYNC_FAILED]));
}

static enum exit_status report(const struct sync_results *results, bool interactive)
{
    size_t done = 0;
    size_t failed = 0;
    for (size_t i = 0; i < results->count; i++) {
        const struct sync_result *result = &results->items[i];
        done += result->state == SYNC_DONE;
        failed += result->state == SYNC_FAILED;
        if (result->state == SYNC_FAILED)
            output_failure(result->error);
        else if (result->state == SYNC_SKIPPED && interactive)
            fprintf(stderr, "note: %s on another branch or tag: %s\n", result->error->what,
                    result->error->cause);
    }
    if (interactive || failed)
        fprintf(stderr, "%zu synced, %zu failed\n", done, failed);
    if (interactive && !results->count)
        fputs("The mirror is empty: name some URLs, or list them under [sync] in the config.\n",
              stderr);
    return failed ? EXIT_FAILED : EXIT_OK;
}

static enum exit_status run(const struct invocation *invocation)
{
    CLEANUP(mirror_close) struct mirror mirror = {0};
    CLEANUP(sync_items_free) struct sync_items items = {0};
    CLEANUP(sync_results_free) struct sync_results results = {0};
    struct error error;
    bool interactive = output_is_interactive();
    if (!mirror_open(&mirror, &invocation->config, 0, &error) ||
        !sync_choose(&mirror, &invocation->operands, &items, &error) ||
        !sync_run(&mirror, &items, interactive ? output_sync_progress : NULL, &results, &error))
        return output_failure(&error);

    if (interactive)
        output_status_line(NULL);
    if (invocation->json)
        print_json(&results);
    enum exit_status status = report(&results, interactive);
    fflush(stdout);
    if (!task_stop_all(STOP_PATIENCE_MS)) /* a probe may be stuck in the resolver */
        _exit((int)status);
    return status;
}

const struct cli_command command_sync = {
    "sync",
    "sync [URL...]",
    "fill and refresh the mirror; made for cron",
    TAKES_JSON | TAKES_OPERANDS,
    run,
};
