/* Our own pages, under /-/. They never block. */
#pragma once

#include "depmirror/server/route.h"

void pages_serve(const struct server *server, struct exchange *exchange, const char *path);
