/* Records what one build fetched, for `run`: the pins to add to its lock, and the failures. The
 * journal_note functions are thread-safe, and do nothing for a NULL journal. */
#pragma once

#include "depmirror/lock/used.h"
#include "depmirror/recorder/listed_refs.h"
#include "depmirror/store/file_record.h"

#include <pthread.h>

/* Where an entry came from. If its fetches differ, the highest value wins. */
enum provenance {
    FROM_NOWHERE,
    FROM_MIRROR,
    FROM_UPSTREAM,
    PASSED_THROUGH,
};

/* Why a failure does not count; see recorder/excuses.h. */
enum excuse {
    EXCUSE_NONE,
    EXCUSE_PROBE,        /* A package manager asked whether it exists. */
    EXCUSE_OTHER_SOURCE, /* The build then got it from another URL. */
    EXCUSE_ALLOWED,      /* --allow-missing names it. */
};

/* What is known about a failed download, besides its error. */
struct failure_details {
    struct answer_pin *absence; /* The pin that replays upstream's "no such file", or NULL. */
    bool is_locked;             /* The lock has that pin, or is about to get it. */
    bool is_optional;           /* The package protocol expects that the file may be absent. */
    bool is_wrong_content;      /* Upstream sent something other than the pinned content. */
};

struct journal_attempt {
    char *name;
    struct error *failure; /* NULL once it has succeeded */
    struct failure_details details;
    uint64_t failed_at; /* on the journal's clock */
    enum excuse excuse;
};

/* What the build got for one download request. */
struct journal_answer {
    char *key;
    struct file_record record;
};

struct journal_entry {
    char *subject; /* "git URL" or "file URL", as in lock/draft.h */
    enum provenance provenance;
    bool cloned; /* so the build fetched every ref that it needs */
    ARRAY(struct journal_attempt) attempts;
    ARRAY(struct journal_answer) answers;
    struct listed_refs listed;
    uint64_t
        arrived_at;     /* When its content last reached the build, on the journal's clock; or 0. */
    char *redirects_to; /* The subject that the build was last sent to, or NULL. */
    struct answer_pin *dead_end; /* That redirect, if it leads to an error; else NULL. */
    struct strings spares; /* The subjects that a build file lists as other sources of this one. */
    bool ambiguous; /* Different requests for the URL got different answers, and one is pinned. */
    bool unpinned;  /* See journal_unpin(). */
};

/* Read the members only after the server has stopped. */
struct journal {
    int64_t began;
    bool always_revalidate; /* revalidate everything older than `began` */
    pthread_mutex_t mutex;
    uint64_t clock; /* Counts failures and arrivals, to tell their order. */
    struct draft pins;
    struct uses uses; /* Which versions the build seems to use. */
    struct table entries;
    struct strings subjects;
};

void journal_init(struct journal *journal, bool always_revalidate);
void journal_free(struct journal *journal);

/* `attempt` names one request for the subject. Its success, earlier or later, cancels a failure. */
void journal_note(struct journal *journal, const char *subject, const char *attempt,
                  enum provenance provenance);
void journal_note_failure(struct journal *journal, const char *subject, const char *attempt,
                          const struct error *error);
/* Like journal_note_failure(), for a download. Copies the details. */
void journal_note_download_failure(struct journal *journal, const char *subject,
                                   const char *attempt, const struct error *error,
                                   const struct failure_details *details);
/* Cancels the attempt's failure. Unlike a success, this does not cancel later failures. */
void journal_cancel_failure(struct journal *journal, const char *subject, const char *attempt);
/* The build got the subject's content, and not only a redirect or a list of refs. */
void journal_note_arrival(struct journal *journal, const char *subject);
/* `dead_end` is NULL, or the redirect's pin if it may be used only with an absence at `target`. */
void journal_note_redirect(struct journal *journal, const char *subject, const char *target,
                           const struct answer_pin *dead_end);
/* The subject was fetched without us, which cancels all its failures. */
void journal_note_bypass(struct journal *journal, const char *subject);
/* Thread-safe. Sets `failure` to the kind of journal_failure(), or to ERROR_NONE. */
enum provenance journal_look_up(struct journal *journal, const char *subject,
                                enum error_kind *failure);
/* Adds pins. The first pin for each ref or file wins. */
void journal_note_pins(struct journal *journal, const char *subject, const struct draft *pins,
                       bool cloned);

/* See uses_add(). */
void journal_note_use(struct journal *journal, const struct repo_name *repo, enum evidence evidence,
                      const char *name, const struct oid *commit);

void journal_note_listed(struct journal *journal, const char *subject,
                         const struct listed_refs *listed);
/* Moves the subject's listed refs to the caller, who notes again those that it does not pin. */
void journal_take_listed(struct journal *journal, const char *subject, struct listed_refs *listed);
/* Returns the name of a listed ref that never got a pin, or NULL. */
const char *journal_unpinned_ref(const struct journal *journal, const struct journal_entry *entry);

/* Pins a file or an answer. If the journal has a different pin for it, the entry is `ambiguous`. */
void journal_pin_file(struct journal *journal, const char *subject,
                      const struct file_record *record);
void journal_pin_answer(struct journal *journal, const char *subject, const struct answer_pin *pin);
/* Drops the subject's new pins, now and later, because a replay of them would break the build. */
void journal_unpin(struct journal *journal, const char *subject);

/* These two let a build get the same answer each time that it makes a request. `key` names the
 * request. journal_find_answer() copies the first record for which `matches` is true. */
void journal_keep_answer(struct journal *journal, const char *subject, const char *key,
                         const struct file_record *record);
bool journal_find_answer(struct journal *journal, const char *subject, const char *key,
                         bool (*matches)(const void *context, const struct file_record *record),
                         const void *context, struct file_record *record);

/* Returns the entry at `index` in `subjects`. */
struct journal_entry *journal_entry_at(const struct journal *journal, size_t index);
/* Returns the entry at which the entry's redirects end. That may be the entry itself. */
struct journal_entry *journal_follow_redirects(const struct journal *journal,
                                               struct journal_entry *entry);
/* Returns the entry's latest failure that is neither cancelled nor excused, or NULL. */
const struct error *journal_failure(const struct journal_entry *entry);
