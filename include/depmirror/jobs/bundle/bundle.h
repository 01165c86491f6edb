/* A bundle is the tar archive that `export` writes and `import` reads. It holds a lock, the pinned
 * content, and a manifest with the hash of each member. docs/internals.md has the format. */
#pragma once

#include "depmirror/jobs/sync/sync.h"
#include "depmirror/packages/lfs/pointers.h"
#include "depmirror/store/workdir.h"

enum bundle_class {
    BUNDLE_PUBLIC,
    BUNDLE_PRIVATE,
    BUNDLE_OMITTED, /* private, and left out */
};

/* The members are files in a scratch directory. A zeroed bundle is closed. */
struct bundle {
    struct workdir scratch;
    struct strings names;
    struct table members;
    struct table depths;  /* "URL ID" to the depth of history that the bundle has */
    struct table classes; /* by URL; public entries are not listed */
    bool has_private;
    struct buffer manifest_lines; /* all lines of the manifest but the members' */
    /* Set by bundle_read(): */
    struct lock lock;
    struct lfs_pointers objects; /* LFS objects that have no pin of their own */
};

#define SCOPED_BUNDLE CLEANUP(bundle_free)

void bundle_free(struct bundle *bundle);

char *bundle_pack_name(const struct repo_pins *pins);
char *bundle_record_name(const struct file_pin *pin);
char *bundle_content_name(const struct bundle *bundle, const struct file_pin *pin);
char *bundle_grants_name(const char *resource);
/* The name under which a private answer is classified. Its URL may be that of a public file too. */
char *bundle_answer_name(const struct answer_pin *pin);

/* `url` is a file pin's, or a repository's display name. Classify a file before naming it. */
void bundle_classify(struct bundle *bundle, const char *url, enum bundle_class class);
enum bundle_class bundle_class_of(const struct bundle *bundle, const char *url);

bool bundle_create(struct bundle *bundle, const struct store *store, struct error *error);
/* The file at `path` must exist until bundle_write(). Does nothing if the name is taken. */
bool bundle_add_file(struct bundle *bundle, const char *name, const char *path,
                     struct error *error);
bool bundle_add_text(struct bundle *bundle, const char *name, const char *text,
                     struct error *error);
void bundle_set_depth(struct bundle *bundle, const struct repo_pins *pins, const struct oid *tip,
                      uint32_t depth);
void bundle_add_lfs_line(struct bundle *bundle, const struct file_pin *object);
/* Replaces `path` atomically. A bundle with private content gets mode 0600. */
bool bundle_write(struct bundle *bundle, const char *path, struct error *error);

/* Checks an archive against its manifest. Without `unpack`, keeps only the lock and manifest. */
bool bundle_read(struct bundle *bundle, const struct store *store, const char *path, bool unpack,
                 struct error *error);
/* Returns the path of an unpacked member, or NULL. `hash` may be NULL. */
const char *bundle_member(const struct bundle *bundle, const char *name, struct sha256 *hash);
/* Returns 0 if the manifest does not list the tip. */
uint32_t bundle_depth(const struct bundle *bundle, const struct repo_pins *pins,
                      const struct oid *tip);

struct export_report {
    struct sync_results fetched; /* of the sync that runs before the export */
    struct strings shallow;      /* repositories where a pin lacks some history */
    struct strings unlimited;    /* with --shallow: repositories that no build has fetched here */
    struct strings omitted;      /* private entries that are left out */
    struct strings gone;         /* LFS objects that upstream no longer gives */
};

struct export_options {
    const char *since; /* an earlier export, whose content is left out; or NULL */
    bool private;      /* include private content, with its grants */
    bool shallow;      /* leave out the history that no build has fetched */
};

/* Writes the mirror's lock and its content to `path`. Free the report even on failure. */
bool export_run(const struct mirror *mirror, const char *path, struct export_options options,
                sync_observer *observe, struct export_report *report, struct error *error);
void export_report_free(struct export_report *report);

/* Verifies all of an unpacked bundle, and only then publishes it to the mirror. Safe to repeat,
 * also after an interruption. Adds the private entries that the bundle omits to `omitted`. */
bool import_run(const struct mirror *mirror, const struct bundle *bundle, struct strings *omitted,
                struct error *error);
