#include "depmirror/jobs/verify/verify.h"

#include "depmirror/base/fs.h"
#include "depmirror/store/pack_cache.h"
#include "depmirror/store/usage.h"

#include "depmirror/mirror/adopted.h"
#include "depmirror/store/adopted.h"
#include <string.h>

void verify_report(struct verification *verification, const struct problem *problem)
{
    struct problem copy = *problem;
    if (!copy.remedy)
        copy.remedy = STORE_REPAIR_HINT;
    verification->problems[copy.state]++;
    verification->observe(verification->context, &copy);
}

/* A 401 or 403 may come from a login page. A 404 or 410 means that the content is gone. */
bool verify_is_final(const struct error *failure)
{
    return failure->kind == ERROR_UPSTREAM &&
           (!failure->upstream_status || failure->upstream_status == 404 ||
            failure->upstream_status == 410);
}

void verify_report_repair(struct verification *verification, struct problem problem,
                          const struct error *failure)
{
    SCOPED char *remedy = NULL;
    problem.state = !failure                   ? PROBLEM_REPAIRED
                    : verify_is_final(failure) ? PROBLEM_LOST
                                               : PROBLEM_OPEN;
    if (problem.state == PROBLEM_LOST)
        remedy = text_format("it cannot be fetched again: %s; `depmirror import` can restore it "
                             "from an export",
                             failure->cause);
    else if (failure && verification->policy.mirror->store.is_adopted)
        remedy = text_copy("it was adopted from the disk; run `depmirror adopt PATH` again");
    else if (failure && failure->kind == ERROR_OFFLINE &&
             verification->policy.mirror->store.is_private)
        remedy = text_copy("it must be fetched again, which needs credentials; fetch it with them, "
                           "or import an export that has it");
    else if (failure && failure->kind == ERROR_OFFLINE)
        remedy = text_copy("it must be fetched again, and --offline is set; " STORE_REPAIR_HINT
                           " where there is a network, or import an export that has it");
    else if (failure)
        remedy = text_format("%s; " STORE_REPAIR_HINT " again after you have fixed that",
                             failure->cause);
    if (remedy)
        problem.remedy = remedy;
    verify_report(verification, &problem);
}

/* A damaged cached pack can be rebuilt, so it is removed and not quarantined. */
static bool verify_cached_pack(void *context, const char *path, const struct stat *status,
                               struct error *error)
{
    struct verification *verification = context;
    verification->cached_packs++;
    if (!pack_cache_is_damaged(path))
        return true;
    struct problem problem = {"answer", path + strlen(verification->policy.mirror->store.root) + 1,
                              .cause = "it does not match its hash"};
    if (verification->repair) {
        problem.remedy = "removed; the next fetch builds it again";
        verify_report_repair(verification, problem, fs_remove(path, error) ? NULL : error);
    } else {
        verify_report(verification, &problem);
    }
    return true;
}

static void verify_index(struct verification *verification)
{
    const struct store *store = &verification->policy.mirror->store;
    SCOPED_USAGE struct usage usage = {0};
    if (usage_load(&usage, store))
        return;
    if (verification->repair)
        usage_reset(store);
    verify_report(
        verification,
        &(struct problem){"index", "index.db", PROBLEM_NOTE, "it is damaged",
                          "it holds only last-use times, and is recreated automatically"});
}

static bool verify_store(struct verification *verification, struct error *error)
{
    SCOPED char *cached_packs = store_path(&verification->policy.mirror->store, "packs");
    verify_index(verification);
    return verify_repositories(verification, error) && verify_files(verification, error) &&
           fs_each_file(cached_packs, verify_cached_pack, verification, error);
}

/*
 * Runs offline. Without credentials, upstream's refusal would look like deleted content. And what
 * comes from upstream does not belong in the adopted store. `inner` is NULL if it did not open.
 */
static bool verify_inner_store(struct verification *verification, const struct mirror *inner,
                               struct error *error)
{
    const struct policy public = verification->policy;
    if (!inner)
        return false;
    verification->policy.mirror = inner;
    verification->policy.offline = true;
    bool ok = verify_store(verification, error);
    verification->policy = public;
    return ok;
}

static bool verify_inner_stores(struct verification *verification, struct error *error)
{
    const struct mirror *mirror = verification->policy.mirror;
    return (!store_has_private(&mirror->store) ||
            verify_inner_store(verification, mirror_private(mirror, false, error), error)) &&
           (!adopted_store_exists(&mirror->store) ||
            verify_inner_store(verification, mirror_adopted(mirror, false, error), error));
}

bool verify_run(struct verification *verification, const struct known_locks *named,
                struct error *error)
{
    verification->progress = progress_new();
    bool ok = verify_store(verification, error) && verify_inner_stores(verification, error) &&
              verify_pins(verification, named, error);
    progress_destroy(&verification->progress);
    return ok ||
           error_what(error, "cannot verify all of %s", verification->policy.mirror->store.root);
}
