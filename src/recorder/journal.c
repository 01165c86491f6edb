#include "depmirror/recorder/journal.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/task.h"

#include <stdlib.h>
#include <string.h>

#define REDIRECT_CHAIN_LIMIT 50

void journal_init(struct journal *journal, bool always_revalidate)
{
    *journal =
        (struct journal){clock_wall(), always_revalidate, .mutex = PTHREAD_MUTEX_INITIALIZER};
}

static void replace_pin(struct answer_pin **place, const struct answer_pin *pin)
{
    if (*place)
        answer_pin_free(*place);
    free(*place);
    *place = pin ? answer_pin_copy(pin) : NULL;
}

static void clear_failure(struct journal_attempt *attempt)
{
    free(attempt->failure);
    replace_pin(&attempt->details.absence, NULL);
    *attempt = (struct journal_attempt){.name = attempt->name};
}

static void entry_free(void *value)
{
    struct journal_entry *entry = value;
    for (size_t i = 0; i < entry->attempts.count; i++) {
        clear_failure(&entry->attempts.items[i]);
        free(entry->attempts.items[i].name);
    }
    for (size_t i = 0; i < entry->answers.count; i++) {
        free(entry->answers.items[i].key);
        file_record_free(&entry->answers.items[i].record);
    }
    listed_refs_free(&entry->listed);
    replace_pin(&entry->dead_end, NULL);
    strings_free(&entry->spares);
    free(entry->redirects_to);
    free(entry->answers.items);
    free(entry->attempts.items);
    free(entry->subject);
    free(entry);
}

void journal_free(struct journal *journal)
{
    draft_free(&journal->pins);
    uses_free(&journal->uses);
    table_free(&journal->entries, entry_free);
    strings_free(&journal->subjects);
}

/* Finds or adds the entry. Returns with the mutex held. */
static struct journal_entry *lock_entry(struct journal *journal, const char *subject)
{
    pthread_mutex_lock(&journal->mutex);
    struct journal_entry *entry = table_get(&journal->entries, subject);
    if (!entry) {
        entry = NEW(struct journal_entry);
        entry->subject = text_copy(subject);
        table_set(&journal->entries, subject, entry);
        strings_add(&journal->subjects, subject);
    }
    return entry;
}

static struct journal_attempt *find_attempt(const struct journal_entry *entry, const char *name)
{
    for (size_t i = 0; i < entry->attempts.count; i++)
        if (text_equal(entry->attempts.items[i].name, name))
            return &entry->attempts.items[i];
    return NULL;
}

void journal_note(struct journal *journal, const char *subject, const char *attempt,
                  enum provenance provenance)
{
    if (!journal || task_is_postponed())
        return;
    struct journal_entry *entry = lock_entry(journal, subject);
    struct journal_attempt *earlier = find_attempt(entry, attempt);
    entry->provenance = MAX(entry->provenance, provenance);
    if (earlier)
        clear_failure(earlier);
    else
        ARRAY_PUSH(&entry->attempts, (struct journal_attempt){.name = text_copy(attempt)});
    pthread_mutex_unlock(&journal->mutex);
}

/* The first failure stays, but an absence replaces it: a 404 may follow a 401 or an outage. */
void journal_note_download_failure(struct journal *journal, const char *subject,
                                   const char *attempt, const struct error *error,
                                   const struct failure_details *details)
{
    if (!journal || task_is_postponed())
        return;
    struct journal_entry *entry = lock_entry(journal, subject);
    struct journal_attempt *noted = find_attempt(entry, attempt);
    bool is_new = !noted;
    if (is_new) {
        ARRAY_PUSH(&entry->attempts, (struct journal_attempt){.name = text_copy(attempt)});
        noted = &entry->attempts.items[entry->attempts.count - 1];
    }
    if (is_new || (noted->failure && details->absence && !noted->details.absence)) {
        clear_failure(noted);
        noted->failure = memcpy(NEW(struct error), error, sizeof(*error));
        noted->details = *details;
        noted->details.absence = details->absence ? answer_pin_copy(details->absence) : NULL;
        noted->failed_at = ++journal->clock;
    }
    pthread_mutex_unlock(&journal->mutex);
}

void journal_note_failure(struct journal *journal, const char *subject, const char *attempt,
                          const struct error *error)
{
    journal_note_download_failure(journal, subject, attempt, error, &(struct failure_details){0});
}

void journal_cancel_failure(struct journal *journal, const char *subject, const char *attempt)
{
    if (!journal || task_is_postponed())
        return;
    struct journal_entry *entry = lock_entry(journal, subject);
    struct journal_attempt *noted = find_attempt(entry, attempt);
    if (noted) {
        clear_failure(noted);
        free(noted->name);
        size_t later = --entry->attempts.count - (size_t)(noted - entry->attempts.items);
        memmove(noted, noted + 1, later * sizeof(*noted));
    }
    pthread_mutex_unlock(&journal->mutex);
}

void journal_note_arrival(struct journal *journal, const char *subject)
{
    if (!journal || task_is_postponed())
        return;
    struct journal_entry *entry = lock_entry(journal, subject);
    entry->arrived_at = ++journal->clock;
    pthread_mutex_unlock(&journal->mutex);
}

void journal_note_redirect(struct journal *journal, const char *subject, const char *target,
                           const struct answer_pin *dead_end)
{
    if (!journal || task_is_postponed())
        return;
    struct journal_entry *entry = lock_entry(journal, subject);
    text_replace(&entry->redirects_to, target);
    replace_pin(&entry->dead_end, dead_end);
    pthread_mutex_unlock(&journal->mutex);
}

void journal_note_bypass(struct journal *journal, const char *subject)
{
    if (!journal || task_is_postponed())
        return;
    struct journal_entry *entry = lock_entry(journal, subject);
    entry->provenance = PASSED_THROUGH;
    for (size_t i = 0; i < entry->attempts.count; i++)
        clear_failure(&entry->attempts.items[i]);
    pthread_mutex_unlock(&journal->mutex);
}

enum provenance journal_look_up(struct journal *journal, const char *subject,
                                enum error_kind *failure)
{
    pthread_mutex_lock(&journal->mutex);
    const struct journal_entry *entry = table_get(&journal->entries, subject);
    enum provenance provenance = entry ? entry->provenance : FROM_NOWHERE;
    *failure = entry && journal_failure(entry) ? journal_failure(entry)->kind : ERROR_NONE;
    pthread_mutex_unlock(&journal->mutex);
    return provenance;
}

void journal_note_pins(struct journal *journal, const char *subject, const struct draft *pins,
                       bool cloned)
{
    if (!journal || task_is_postponed())
        return;
    lock_entry(journal, subject)->cloned |= cloned;
    draft_merge(&journal->pins, pins, false);
    pthread_mutex_unlock(&journal->mutex);
}

void journal_note_use(struct journal *journal, const struct repo_name *repo, enum evidence evidence,
                      const char *name, const struct oid *commit)
{
    if (!journal || task_is_postponed())
        return;
    pthread_mutex_lock(&journal->mutex);
    uses_add(&journal->uses, repo, evidence, name, commit);
    pthread_mutex_unlock(&journal->mutex);
}

void journal_note_listed(struct journal *journal, const char *subject,
                         const struct listed_refs *listed)
{
    struct journal_entry *entry = lock_entry(journal, subject);
    for (size_t i = 0; i < listed->count; i++)
        listed_refs_add(&entry->listed, &listed->items[i]);
    pthread_mutex_unlock(&journal->mutex);
}

void journal_take_listed(struct journal *journal, const char *subject, struct listed_refs *listed)
{
    struct journal_entry *entry = lock_entry(journal, subject);
    *listed = entry->listed;
    entry->listed = (struct listed_refs){0};
    pthread_mutex_unlock(&journal->mutex);
}

const char *journal_unpinned_ref(const struct journal *journal, const struct journal_entry *entry)
{
    for (size_t i = 0; i < entry->listed.count; i++)
        if (!draft_has_ref(&journal->pins, entry->subject, entry->listed.items[i].ref.name))
            return entry->listed.items[i].ref.name;
    return NULL;
}

void journal_pin_file(struct journal *journal, const char *subject,
                      const struct file_record *record)
{
    if (task_is_postponed())
        return;
    struct journal_entry *entry = lock_entry(journal, subject);
    entry->cloned = true;
    entry->ambiguous |= !entry->unpinned && !draft_pin_file(&journal->pins, record->url,
                                                            &record->hash, (uint64_t)record->size);
    pthread_mutex_unlock(&journal->mutex);
}

void journal_pin_answer(struct journal *journal, const char *subject, const struct answer_pin *pin)
{
    if (task_is_postponed())
        return;
    struct journal_entry *entry = lock_entry(journal, subject);
    entry->cloned = true;
    entry->ambiguous |= !entry->unpinned && !draft_pin_answer(&journal->pins, pin);
    pthread_mutex_unlock(&journal->mutex);
}

static bool is_of_entry(void *entry, const char *subject)
{
    return text_equal(((const struct journal_entry *)entry)->subject, subject);
}

void journal_unpin(struct journal *journal, const char *subject)
{
    struct journal_entry *entry = lock_entry(journal, subject);
    if (!entry->unpinned)
        draft_remove(&journal->pins, is_of_entry, entry);
    entry->unpinned = true;
    pthread_mutex_unlock(&journal->mutex);
}

void journal_keep_answer(struct journal *journal, const char *subject, const char *key,
                         const struct file_record *record)
{
    if (task_is_postponed())
        return;
    struct journal_entry *entry = lock_entry(journal, subject);
    bool is_known = false;
    for (size_t i = 0; i < entry->answers.count; i++)
        is_known |= text_equal(entry->answers.items[i].key, key) &&
                    text_equal(entry->answers.items[i].record.variant, record->variant);
    if (!is_known) {
        struct journal_answer answer = {.key = text_copy(key)};
        file_record_copy(&answer.record, record);
        ARRAY_PUSH(&entry->answers, answer);
    }
    pthread_mutex_unlock(&journal->mutex);
}

bool journal_find_answer(struct journal *journal, const char *subject, const char *key,
                         bool (*matches)(const void *context, const struct file_record *record),
                         const void *context, struct file_record *record)
{
    pthread_mutex_lock(&journal->mutex);
    const struct journal_entry *entry = table_get(&journal->entries, subject);
    bool found = false;
    for (size_t i = 0; entry && !entry->unpinned && !found && i < entry->answers.count; i++) {
        const struct journal_answer *answer = &entry->answers.items[i];
        found = text_equal(answer->key, key) && matches(context, &answer->record);
        if (found)
            file_record_copy(record, &answer->record);
    }
    pthread_mutex_unlock(&journal->mutex);
    return found;
}

struct journal_entry *journal_entry_at(const struct journal *journal, size_t index)
{
    return table_get(&journal->entries, journal->subjects.items[index]);
}

struct journal_entry *journal_follow_redirects(const struct journal *journal,
                                               struct journal_entry *entry)
{
    for (int step = 0; step < REDIRECT_CHAIN_LIMIT && entry->redirects_to; step++) {
        struct journal_entry *next = table_get(&journal->entries, entry->redirects_to);
        if (!next)
            break;
        entry = next;
    }
    return entry;
}

const struct error *journal_failure(const struct journal_entry *entry)
{
    /* The latest failure says most: a failed fetch comes after the ref listing that led to it. */
    for (size_t i = entry->attempts.count; i-- > 0;)
        if (entry->attempts.items[i].failure && !entry->attempts.items[i].excuse)
            return entry->attempts.items[i].failure;
    return NULL;
}
