/* A tree that was built through the gateway has gateway URLs in its clones and scripts. */
#pragma once

#include "depmirror/config/config.h"

/* Maps such a URL back to upstream. Returns a copy of any other text. */
char *gateway_url_to_upstream(const struct config *config, const char *text);
