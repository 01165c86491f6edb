/* For commands that read the mirror: indexes the packs that a server has fetched but not indexed.
 */
#pragma once

#include "depmirror/config/config.h"

/* Errors are left to the command, which opens the same mirror. */
void catch_up(const struct config *config);
