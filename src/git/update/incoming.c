#include "depmirror/git/update/incoming.h"

#include <pthread.h>

/* Guards the list. The refs of an entry do not change while it is listed. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, incoming) refreshes = LIST_HEAD_INITIALIZER(refreshes);

void incoming_announce(struct incoming *incoming, const struct repository *repository,
                       const struct view *view, const struct view *listing)
{
    /* Without a copy to serve, every client waits for the refresh. */
    if (!view_has_content(view))
        return;
    for (size_t i = 0; i < listing->refs.count; i++)
        if (!view_refs_find(&view->refs, listing->refs.items[i].name))
            view_refs_add(&incoming->refs, &listing->refs.items[i]);
    incoming->repository = repository;
    pthread_mutex_lock(&mutex);
    LIST_INSERT_HEAD(&refreshes, incoming, link);
    pthread_mutex_unlock(&mutex);
}

void incoming_withdraw(struct incoming *incoming)
{
    if (!incoming->repository)
        return;
    pthread_mutex_lock(&mutex);
    LIST_REMOVE(incoming, link);
    pthread_mutex_unlock(&mutex);
    view_refs_free(&incoming->refs);
    incoming->repository = NULL;
}

void incoming_add_refs(struct view_refs *refs, const struct repository *repository,
                       const struct strings *named)
{
    pthread_mutex_lock(&mutex);
    for (const struct incoming *each = LIST_FIRST(&refreshes); each; each = LIST_NEXT(each, link)) {
        if (!text_equal(each->repository->bare, repository->bare))
            continue;
        for (size_t i = 0; i < each->refs.count; i++) {
            struct view_ref ref = each->refs.items[i];
            ref.held_depth = 0;
            if (text_after(ref.name, "refs/tags/") || (named && strings_contain(named, ref.name)))
                view_refs_add(refs, &ref);
        }
    }
    pthread_mutex_unlock(&mutex);
    view_refs_sort(refs);
}
