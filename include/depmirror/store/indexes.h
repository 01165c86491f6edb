/*
 * A bare repository's reachability bitmap and commit graph, which spare git most of its walking.
 * They are only ever a help: what they do not cover, git finds the slow way.
 */
#pragma once

#include "depmirror/store/repository.h"

/* Whether the repository is large enough to gain from them, and they leave out much of it. */
bool indexes_are_due(const struct repository *repository);
/* Builds them at a low priority. It holds up a fill only to put them in place. */
bool indexes_update(const struct repository *repository, struct error *error);
/* Removes the bitmap, which must go before any pack that it covers. */
bool indexes_drop_bitmap(const struct repository *repository, struct error *error);

/* Fails, saying why, if one is damaged or covers a pack that is gone. */
bool indexes_check(const struct repository *repository, struct error *error);
/* Removes them all. */
bool indexes_drop(const struct repository *repository, struct error *error);
