/* `depmirror doctor`: runs the checks, and prints their results and fixes. */
#include "depmirror/cli/output.h"

#include "depmirror/base/buffer.h"
#include "depmirror/doctor/doctor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const verdict_names[] = {
    [VERDICT_OK] = "ok",
    [VERDICT_SKIPPED] = "skipped",
    [VERDICT_WARNING] = "warning",
    [VERDICT_PROBLEM] = "problem",
};

static void print_json(const struct report *report)
{
    json_t *checks = json_array();
    for (size_t i = 0; i < report->count; i++) {
        const struct report_entry *each = &report->items[i];
        json_array_append_new(checks,
                              json_pack("{ss ss so so}", "check", each->check, "verdict",
                                        verdict_names[each->verdict], "text", json_text(each->text),
                                        "fix", each->fix ? json_text(each->fix) : json_null()));
    }
    output_json(json_pack("{so sI}", "checks", checks, "problems",
                          (json_int_t)report_count(report, VERDICT_PROBLEM)));
}

/* Returns what the fix adds to the set-up command, or NULL if it is another fix. */
static const char *after_setup(const struct report *report, const struct report_entry *entry)
{
    const char *rest = entry->fix ? text_after(entry->fix, report->setup_command) : NULL;
    return rest ? rest + strspn(rest, "; ") : NULL;
}

static void print_detail(const char *label, const char *text)
{
    printf("%-8s   %-10s %s\n", "", label, text);
}

static void print_setup_note(void)
{
    print_detail("note:",
                 "as root, setup.sh also adds depmirror's CA to the system's certificates");
}

static void print_table(const struct report *report)
{
    SCOPED_BUFFER struct buffer names = {0};
    size_t sharing = 0;
    for (size_t i = 0; i < report->count; i++)
        if (after_setup(report, &report->items[i]))
            buffer_join(&names, sharing++ ? ", " : "", report->items[i].check, NULL);

    for (size_t i = 0; i < report->count; i++) {
        const struct report_entry *each = &report->items[i];
        const char *extra = after_setup(report, each);
        printf("%-8s %-12s %s\n", verdict_names[each->verdict], each->check, each->text);
        if (extra && sharing > 1) {
            if (*extra)
                print_detail("also:", extra);
        } else if (each->fix) {
            print_detail("fix:", each->fix);
            if (extra)
                print_setup_note();
        }
    }
    if (sharing > 1) {
        printf("This shell is not set up for depmirror. One command fixes %s:\n", names.data);
        print_detail("fix:", report->setup_command);
        print_setup_note();
    }
    printf("%s, %s\n",
           text_count(report_count(report, VERDICT_PROBLEM), "problem", "problems").text,
           text_count(report_count(report, VERDICT_WARNING), "warning", "warnings").text);
}

enum exit_status command_doctor(const struct invocation *invocation)
{
    /* A shell that was set up has DEPMIRROR_PROXY, which is more reliable than the config. */
    struct invocation effective = *invocation;
    const char *shell_proxy = getenv("DEPMIRROR_PROXY");
    if (!effective.proxy && shell_proxy && *shell_proxy)
        effective.proxy = shell_proxy;

    SCOPED_CONTACT struct contact contact = {0};
    CLEANUP(report_free) struct report report = {0};
    struct error error;
    if (!invocation_contact(&effective, &contact, &error))
        return output_failure(&error);
    doctor_run(&invocation->config, &contact, &report);
    if (invocation->json)
        print_json(&report);
    else
        print_table(&report);
    return report_count(&report, VERDICT_PROBLEM) ? EXIT_FAILED : EXIT_OK;
}
