/* Explains a fill that failed because the link breaks before one object has arrived. */
#pragma once

#include "depmirror/git/fill/fill.h"
#include "plan.h"

/* Names the object by its path, if that is known, and says what would avoid it. Returns false. */
bool too_large_explain(const struct fill *fill, const struct need *need, const struct plan *plan,
                       struct error *error);
