/* Our own pages, under /-/. They never block. */
#pragma once

#include "depmirror/server/door.h"
#include "depmirror/server/server.h"

void pages_serve(const struct server *server, struct exchange *exchange,
                 const struct destination *destination);
