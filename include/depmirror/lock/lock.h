/* Parses the lock file, which pins refs to commits, and URLs to hashes, redirects or absences. */
#pragma once

#include "depmirror/base/digest.h"
#include "depmirror/base/oid.h"
#include "depmirror/base/repo_name.h"
#include "depmirror/base/table.h"
#include "depmirror/lock/answer_pin.h"

#define LOCK_SIZE_LIMIT (64 << 20)
#define LOCK_NEWEST_FORMAT 3
#define LOCK_DEFAULT_NAME "depmirror.lock"

struct ref_pin {
    char *name;
    struct oid commit;
    struct oid tag; /* zero unless the ref names an annotated tag */
    unsigned line;
};

/* Returns the object that the ref points at: the annotated tag, or else the commit. */
const struct oid *ref_pin_target(const struct ref_pin *pin);

struct repo_pins {
    struct repo_name repo;
    char *head; /* the ref that HEAD points at, or NULL */
    unsigned head_line;
    ARRAY(struct ref_pin) refs; /* a detached HEAD is the ref "HEAD" */
    struct oids commits;
};

/* Adds all the objects that the pins name. */
void repo_pins_targets(const struct repo_pins *pins, struct oids *targets);
/* Like repo_pins_targets(), and adds the commit of each annotated tag too. */
void repo_pins_ids(const struct repo_pins *pins, struct oids *ids);

/* The size in a pin that a protocol gives as only a hash. A lock file never has it. */
#define FILE_PIN_ANY_SIZE UINT64_MAX

struct file_pin {
    char *url; /* without signature parameters */
    struct sha256 hash;
    uint64_t size;
    unsigned line;
};

bool file_pin_allows_size(const struct file_pin *pin, uint64_t size);

/* A line that says which version of a repository the build used; see lock/used.h. */
#define LOCK_MARK_PREFIX "# used: "

struct used_mark {
    struct repo_name repo;
    char *version; /* HEAD, a full ref name, or a commit's id */
};

/* Returns false if the comment is not a mark. Free the mark even then. */
bool used_mark_parse(struct used_mark *mark, const char *comment);
void used_mark_free(struct used_mark *mark);

/* A line that says that another version of an archive has taken its place; see lock/used.h. */
#define LOCK_REPLACED_PREFIX "# replaced: "

/* Returns the archive's URL, or NULL if the comment is not such a line. */
char *replaced_mark_parse(const char *comment);

/* A zeroed lock is empty. A loaded lock never changes. */
struct lock {
    ARRAY(struct repo_pins *) repos;
    ARRAY(struct file_pin *) files;
    ARRAY(struct answer_pin *) answers;
    ARRAY(struct used_mark) marks;
    struct strings replaced; /* The URLs of the archives that are marked as replaced. */
    struct table repos_by_name;
    struct table files_by_url;
    struct table answers_by_request;
};

/* Free the lock whether or not these succeed. */
bool lock_load(struct lock *lock, const char *path, struct error *error);
bool lock_parse(struct lock *lock, const char *name, const char *data, size_t length,
                struct error *error);
void lock_free(struct lock *lock);

/* These return NULL if the lock has no pin for the repository or URL. */
const struct repo_pins *lock_find_repo(const struct lock *lock, const struct repo_name *repo);
const struct file_pin *lock_find_file(const struct lock *lock, const struct url *url);

/* Returns the answer that is pinned for that method, or NULL. A HEAD may get the answer to GET. */
const struct answer_pin *lock_find_answer(const struct lock *lock, const struct url *url,
                                          bool is_head);
/* Replaces `url` with the end of its chain of pinned redirects, as a GET would follow them. */
void lock_follow_redirects(const struct lock *lock, struct url *url);

/* Whether the file is where a private, signed redirect of a HEAD leads. Only those who may have
 * that redirect may have the file. */
bool lock_is_private_target(const struct lock *lock, const struct file_pin *file);
