/* Uses a repository's adopted copy (store/adopted.h) to shorten a fill. */
#pragma once

#include "depmirror/git/fill/fill.h"

/* fill_need(). If this user has adopted the repository, upstream sends only the difference. */
bool fill_need_using_adopted(struct fill *fill, const struct need *need, struct error *error);
/* If the policy serves the adopted refs, fetches their new tips, as a refresh does for its own. */
bool fill_adopted_tips(struct fill *fill, const struct view *listing, struct error *error);
