#include "depmirror/recorder/recording.h"

static bool is_updated(void *context, const char *subject)
{
    const struct recording *recording = context;
    return recording->update_all || strings_contain(&recording->update_subjects, subject);
}

/* A URL may name a repository or a file. */
static bool add_subjects(struct strings *subjects, const char *text, const struct lock *lock,
                         struct error *error)
{
    SCOPED_REPO_NAME struct repo_name repo = {0};
    SCOPED_URL struct url url = {0};
    const struct repo_pins *pins =
        repo_name_parse(&repo, text, error) ? lock_find_repo(lock, &repo) : NULL;
    bool is_file = url_parse(&url, text, error) &&
                   (lock_find_file(lock, &url) || lock_find_answer(lock, &url, true));
    if (pins)
        strings_add_owned(subjects, draft_repo_subject(&pins->repo));
    if (is_file)
        strings_add_owned(subjects, draft_file_subject(&url));
    if (pins || is_file)
        return true;
    SCOPED char *shown = url_redact(text);
    error_set(error, ERROR_INPUT, "the lock has no pin for it");
    error_hint(error, "check its spelling; what is not pinned yet needs no --update");
    return error_what(error, "cannot update %s", shown);
}

bool recording_open(struct recording *recording, const char *path, bool update,
                    const struct strings *update_urls, struct lock *lock, struct error *error)
{
    *recording = (struct recording){path, .update_all = update && !update_urls->count};
    journal_init(&recording->journal, update);
    SCOPED_DRAFT struct draft draft = {0};
    if (!draft_load(&draft, path, error) || !draft_to_lock(&draft, lock, path, error))
        return false;
    for (size_t i = 0; i < update_urls->count; i++)
        if (!add_subjects(&recording->update_subjects, update_urls->items[i], lock, error))
            return false;
    if (!update)
        return true;
    lock_free(lock);
    draft_remove(&draft, is_updated, recording);
    return draft_to_lock(&draft, lock, path, error);
}

static bool is_worth_pinning(const struct journal_attempt *attempt, bool passed)
{
    if (!attempt->details.absence)
        return false;
    /* A 403 may be a rate limit or a firewall. Without a pin, --frozen gives the same status. */
    if (attempt->details.absence->status == 403 && attempt->excuse != EXCUSE_PROBE &&
        attempt->excuse != EXCUSE_OTHER_SOURCE)
        return false;
    return passed || attempt->excuse == EXCUSE_OTHER_SOURCE;
}

void recording_pin_absences(struct recording *recording, bool passed)
{
    const struct journal *journal = &recording->journal;
    for (size_t i = 0; i < journal->subjects.count; i++) {
        struct journal_entry *entry = journal_entry_at(journal, i);
        struct journal_entry *target = journal_follow_redirects(journal, entry);
        /* What passed through may have been an upload, after which the file is no longer absent. */
        bool may_pin = !entry->unpinned && entry->provenance != PASSED_THROUGH;
        for (size_t j = 0; may_pin && j < entry->attempts.count; j++) {
            struct journal_attempt *attempt = &entry->attempts.items[j];
            if (is_worth_pinning(attempt, passed))
                attempt->details.is_locked |=
                    draft_pin_answer(&recording->absences, attempt->details.absence);
        }
        bool ends_in_absence = false;
        for (size_t j = 0; j < target->attempts.count; j++)
            ends_in_absence |= is_worth_pinning(&target->attempts.items[j], passed);
        if (entry->dead_end && !entry->unpinned && ends_in_absence) {
            draft_pin_answer(&recording->absences, entry->dead_end);
            entry->provenance = FROM_UPSTREAM;
        }
    }
}

struct edit {
    struct recording *recording;
    bool succeeded;
};

static bool was_cloned_again(void *context, const char *subject)
{
    const struct edit *edit = context;
    const struct journal_entry *entry = table_get(&edit->recording->journal.entries, subject);
    return edit->succeeded && entry && entry->cloned && !journal_failure(entry) &&
           is_updated(edit->recording, subject);
}

static bool is_kept(void *recording, const char *subject)
{
    return !is_updated(recording, subject);
}

static void apply(void *context, struct draft *draft)
{
    const struct edit *edit = context;
    struct draft *recorded = &edit->recording->journal.pins;
    CLEANUP(lock_free) struct lock before = {0};
    draft_to_lock(draft, &before, "", IGNORE_ERROR);
    draft_remove(draft, was_cloned_again, context);
    draft_merge(draft, recorded, false);
    draft_remove(recorded, is_kept, edit->recording);
    draft_merge(draft, recorded, true);
    draft_merge(draft, &edit->recording->absences, false);
    used_mark_draft(draft, &edit->recording->journal.uses, &before, &edit->recording->changes);
}

bool recording_save(struct recording *recording, bool succeeded, bool create_empty, bool *changed,
                    struct error *error)
{
    return draft_edit_file(recording->path, apply, &(struct edit){recording, succeeded},
                           create_empty, changed, error);
}

void recording_free(struct recording *recording)
{
    strings_free(&recording->update_subjects);
    journal_free(&recording->journal);
    draft_free(&recording->absences);
    version_changes_free(&recording->changes);
}
