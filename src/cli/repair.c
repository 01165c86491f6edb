/* `depmirror repair`: repairs a tree's broken dependencies, and prints each outcome. */
#include "check.h"

#include "depmirror/project/repair/repair.h"

#include "failures.h"
#include <stdio.h>

struct repair_report {
    struct failures failures;
    bool dry_run;
    size_t repaired;
    size_t failed;
    json_t *repaired_list; /* both lists are NULL without --json */
    json_t *failed_list;
};

static void add_json(const struct repair_report *report, const struct repair_outcome *outcome)
{
    json_t *entry = check_finding_json(outcome->check, outcome->finding);
    json_t *notes = json_array();
    for (size_t i = 0; i < outcome->notes.count; i++)
        json_array_append_new(notes, json_text(outcome->notes.items[i]));
    json_object_set_new(entry, "notes", notes);
    if (outcome->error) {
        json_object_set_new(entry, "error", json_text(outcome->error->cause));
        json_object_set_new(entry, "hint", json_text(outcome->error->hint));
    }
    json_array_append_new(outcome->error ? report->failed_list : report->repaired_list, entry);
}

static void observe(void *context, const struct repair_outcome *outcome)
{
    struct repair_report *report = context;
    report->repaired += !outcome->error;
    report->failed += outcome->error != NULL;
    if (report->repaired_list) {
        add_json(report, outcome);
    } else {
        const char *success = report->dry_run ? "would repair" : "repaired";
        check_finding_print(outcome->check, outcome->finding,
                            outcome->error ? "not repaired" : success);
        for (size_t i = 0; i < outcome->notes.count; i++)
            printf("  note: %s\n", outcome->notes.items[i]);
        fflush(stdout);
    }
    if (outcome->error)
        failures_add(&report->failures, outcome->error, NULL);
}

enum exit_status command_repair(const struct invocation *invocation)
{
    struct repair_report report = {.dry_run = invocation->dry_run};
    struct error error;
    const char *directory = invocation_operand(invocation, "DIR", &error);
    if (!directory)
        return output_failure(&error);
    SCOPED char *lock_path = check_find_lock(invocation, directory);
    struct config config = invocation->config;
    config.lock.file = lock_path;
    CLEANUP(mirror_close) struct mirror mirror = {0};
    /* A dry run must find the same faults, without creating a store. */
    if (report.dry_run ? lock_path && !lock_load(&mirror.lock, lock_path, &error)
                       : !mirror_open(&mirror, &config, 0, &error))
        return output_failure(&error);

    mirror.uses_adopted = true;
    if (invocation->json) {
        report.repaired_list = json_array();
        report.failed_list = json_array();
    }
    CLEANUP(check_free) struct check last = {0};
    bool checked = repair_tree(report.dry_run ? NULL : &mirror, &mirror.lock, directory, observe,
                               &report, &last, &error);
    failures_print(&report.failures);
    failures_free(&report.failures);
    json_t *json = invocation->json ? json_pack("{sb so so}", "dry_run", report.dry_run, "repaired",
                                                report.repaired_list, "failed", report.failed_list)
                                    : NULL;
    bool suspect = checked && check_report_gaps(&last, json);
    if (json)
        output_json(json);
    else if (checked)
        printf("%zu %s, %zu failed\n", report.repaired, report.dry_run ? "to repair" : "repaired",
               report.failed);
    enum exit_status status = report.failed || suspect ? EXIT_FAILED : EXIT_OK;
    if (!checked)
        status = output_failure(&error);
    return output_finish(status);
}
