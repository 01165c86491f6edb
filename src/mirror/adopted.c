#include "depmirror/mirror/adopted.h"

#include "depmirror/store/adopted.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

const struct mirror *mirror_adopted(const struct mirror *mirror, bool create, struct error *error)
{
    if (mirror->adopted)
        return mirror->adopted;
    if (!create && !adopted_store_exists(&mirror->store)) {
        error_set(error, ERROR_LOCAL, "this user has adopted nothing");
        return NULL;
    }
    pthread_mutex_lock(&mutex);
    struct store store = {0};
    if (!mirror->adopted && adopted_store_open(&store, &mirror->store, create, error)) {
        struct mirror *outer = (struct mirror *)mirror;
        struct mirror *adopted = NEW(struct mirror);
        *adopted = mirror_derive(mirror, &mirror->lock, mirror->lock_path);
        adopted->store = store;
        outer->overlay = outer->store;
        outer->overlay.adopted = &adopted->store;
        outer->adopted = adopted;
    } else {
        store_close(&store);
    }
    pthread_mutex_unlock(&mutex);
    return mirror->adopted;
}

const struct store *mirror_overlay(const struct mirror *mirror)
{
    return mirror_adopted(mirror, false, IGNORE_ERROR) ? &mirror->overlay : NULL;
}

/* Another depmirror would store the answer as public. */
bool policy_uses_adopted(const struct policy *policy)
{
    return policy->mirror && policy->mirror->uses_adopted && !policy->from_mirror &&
           !policy->without_adopted;
}

void mirror_explain_unconfirmed(struct error *error)
{
    error->hint[0] = '\0';
    error_hint(error, "the mirror has an adopted copy, which is not shared until upstream confirms "
                      "it; if anyone may have it, run `depmirror adopt --public PATH` there");
}
