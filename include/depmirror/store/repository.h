/*
 * The paths of one git repository in the store, and the loading and publishing of its view.
 *
 * A repository's objects are in two places. The bare repository has only complete objects:
 * everything reachable from them is there too. All other fetched objects wait in the staging
 * directory.
 */
#pragma once

#include "depmirror/base/cache_deps.h"
#include "depmirror/base/repo_name.h"
#include "depmirror/store/in_use.h"
#include "depmirror/store/view.h"
#include "depmirror/store/workdir.h"

/* Our own refs in the bare repository, which no client is shown. */
#define REPOSITORY_HIDDEN_REFS "refs/depmirror/"

#define REPOSITORY_VIEW_LIMIT (512 << 20)

struct repository {
    const struct store *store;
    struct repo_name name;
    char *display; /* its URL, for messages */
    char *key;     /* its path in the store, such as git/github.com/madler/zlib.git */
    char *bare;    /* may not exist yet */
    char *objects; /* in the bare repository */
    char *staging; /* an object directory too */
    struct in_use in_use;
    struct repository *adopted; /* In an overlay: its part in the adopted store. Else NULL. */
    /* Borrowed, or NULL. Its objects, and those of its own alternate, can be read here too. */
    const struct repository *alternate;
};

#define SCOPED_REPOSITORY CLEANUP(repository_free)

/* Computes the paths. It does not touch the disk. */
void repository_init(struct repository *repository, const struct store *store,
                     const struct repo_name *name);
/* Like repository_init(), for the https:// spelling of an http:// name. */
void repository_init_https(struct repository *repository, const struct store *store,
                           const struct repo_name *name);
/* Returns false if the key is not valid. `name.url` is set to the display URL. */
bool repository_init_from_key(struct repository *repository, const struct store *store,
                              const char *key);
/* Protects the repository from gc until repository_free(), for both http:// and https://. */
void repository_mark_in_use(struct repository *repository);
void repository_free(struct repository *repository);

char *repository_view_path(const struct repository *repository);
/* Returns when the repository's first objects were stored, by clock_wall(). */
int64_t repository_created_at(const struct repository *repository);
/* Returns when its view last changed, by clock_wall(). */
int64_t repository_modified_at(const struct repository *repository);
bool repository_exists(const struct repository *repository);
/* Whether it is of an overlay, and the adopted store has it; see adopted.h. */
bool repository_is_adopted(const struct repository *repository);
/* The store for files that are made from its objects. For an overlay, that is the adopted one. */
const struct store *repository_scratch_store(const struct repository *repository);
/* Adds the view's file to `deps`. Call it before loading the view. */
void repository_add_view_dep(const struct repository *repository, struct cache_deps *deps);
/* If the repository does not exist, succeeds with a zeroed view. */
bool repository_load_view(const struct repository *repository, struct view *view,
                          struct error *error);
/* Writes the bare repository's refs, then the view. The caller must have WORKDIR_PUBLISH locked. */
bool repository_publish(const struct repository *repository, const struct view *view,
                        struct error *error);
/* These check and rewrite the bare repository's config file and fixed directories. */
bool repository_check_template_files(const struct repository *repository, struct error *error);
bool repository_reinit(const struct repository *repository, struct error *error);
/* Appends the text of the bare repository's packed-refs for `view`. */
void repository_format_refs(const struct view *view, struct buffer *packed);
/* Turns `directory`, which may already have packs in objects/pack/, into the bare repository. */
bool repository_create(const struct repository *repository, const char *directory,
                       struct error *error);

/*
 * Makes a temporary GIT_DIR that sees both complete and staged objects. If `view` is not NULL, it
 * also has the view's refs that can be served. Fills `environment` for a git child that uses it.
 */
bool repository_workspace(const struct repository *repository, const struct view *view,
                          struct workdir *workspace, struct strings *environment,
                          struct error *error);

/* Adds the URL of every view that parses. Fails if one cannot be read, but adds the others. */
bool repository_list(const struct store *store, struct strings *urls, struct error *error);
/* Adds the sorted keys of all repositories that have a view or objects. */
bool repository_list_keys(const struct store *store, struct strings *keys, struct error *error);
