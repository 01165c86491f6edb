#include "run_summary.h"

#include "failures.h"

#include <stdio.h>
#include <string.h>

void run_summary_warn(const char *url, const char *text)
{
    SCOPED char *shown = url_redact(url);
    SCOPED char *line = text_format("%s %s", shown, text);
    text_sanitize(line);
    fprintf(stderr, "warning: %s\n", line);
}

size_t run_summary_count_failures(const struct journal *journal)
{
    size_t count = 0;
    for (size_t i = 0; i < journal->subjects.count; i++)
        count += journal_failure(journal_entry_at(journal, i)) != NULL;
    return count;
}

static void add_failure(struct failures *failures, const struct journal_entry *entry)
{
    const struct error *failure = journal_failure(entry);
    struct error shown = *failure;
    for (size_t i = 0; i < entry->attempts.count; i++) {
        const struct journal_attempt *attempt = &entry->attempts.items[i];
        if (attempt->failure != failure || !attempt->details.is_locked)
            continue;
        const char *url = strchr(entry->subject, ' ') + 1;
        SCOPED char *word = text_shell_quote(strchr(url, '?') ? "URL" : url);
        shown.hint[0] = '\0';
        error_hint(&shown, "the lock pins this answer; when the file exists, run with --update=%s",
                   word);
    }
    failures_add(failures, &shown, NULL);
}

static bool has_excuse(const struct journal_entry *entry)
{
    for (size_t i = 0; i < entry->attempts.count; i++)
        if (entry->attempts.items[i].excuse)
            return true;
    return false;
}

/* Returns why a replay of an entry that has not failed may differ, or NULL. */
static char *find_warning(const struct journal *journal, const struct journal_entry *entry)
{
    const char *ref = journal_unpinned_ref(journal, entry);
    if (entry->unpinned)
        return text_copy("set a cookie that the build then used, so it is not pinned");
    if (entry->ambiguous)
        return text_copy(
            "gave different answers to different requests, and only the first is pinned");
    if (entry->provenance == PASSED_THROUGH)
        return text_copy("passed through, so it is not pinned");
    if (entry->provenance == FROM_NOWHERE)
        return has_excuse(entry)
                   ? NULL
                   : text_copy("was listed but not fetched, so this run pinned nothing from it");
    return ref ? text_format(
                     "listed refs that were not fetched, such as %s, so a replay will lack them",
                     ref)
               : NULL;
}

void run_summary_print(struct journal *journal, bool command_succeeded)
{
    size_t counts[PASSED_THROUGH + 1] = {0};
    size_t failed = run_summary_count_failures(journal);
    SCOPED_FAILURES struct failures failures = {0};
    strings_sort(&journal->subjects);
    for (size_t i = 0; i < journal->subjects.count; i++) {
        const struct journal_entry *entry = journal_entry_at(journal, i);
        if (journal_failure(entry)) {
            add_failure(&failures, entry);
            continue;
        }
        SCOPED char *warning = find_warning(journal, entry);
        if (warning)
            run_summary_warn(strchr(entry->subject, ' ') + 1, warning);
        counts[entry->provenance]++;
    }
    failures_print(&failures);
    if (failed && command_succeeded)
        fputs("note: the command succeeded; if it does not need a URL, name that with "
              "--allow-missing\n",
              stderr);
    fprintf(stderr, "depmirror: %zu from the mirror, %zu from upstream, %zu failed\n",
            counts[FROM_MIRROR], counts[FROM_UPSTREAM], failed);
}
