/* Reads a bare repository's own files back, which serving never does. */
#pragma once

#include "depmirror/store/repository.h"

/* Fills an empty view with its refs and HEAD. Fails if packed-refs is missing or malformed. */
bool bare_read(const struct repository *repository, struct view *view, struct error *error);
/* Fails, saying why, if stock git would not find there what the view holds in full. */
bool bare_check(const struct repository *repository, const struct view *view, struct error *error);
