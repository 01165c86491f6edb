/*
 * The adopted store has what `depmirror adopt` took from the disk, and upstream has not confirmed.
 * It lies in adopted/UID, has the layout of any store, and only that user can read it. Nothing in
 * the public store refers to it, so a server, a peer or an older depmirror cannot serve it.
 *
 * The user's own commands read it through an overlay: a copy of the public or the private store
 * that has `adopted` set. A repository of an overlay has the objects and the refs of both stores.
 * It is only for reading.
 *
 * Content is confirmed when it arrives in the public store in the usual way; for git objects, see
 * git/fill/adopted.c. adopted_remove_confirmed() then removes the adopted copy.
 */
#pragma once

#include "depmirror/store/repository.h"

/* Whether this user has an adopted store. `outer` is the public or the private store. */
bool adopted_store_exists(const struct store *outer);
/* If it does not exist, it is created if `create` is set; otherwise the call fails. */
bool adopted_store_open(struct store *store, const struct store *outer, bool create,
                        struct error *error);

/* Whether the `public` store makes the adopted repository of that key unnecessary. */
bool adopted_repository_is_confirmed(const struct store *adopted, const struct store *public,
                                     const char *key);
/* Removes what the public store has too, unless it is in use. Ignores errors. */
void adopted_remove_confirmed(const struct store *public);
