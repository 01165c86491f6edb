/* Answers a GET or HEAD for a download. Blocks, so it runs as a task. */
#pragma once

#include "depmirror/http/exchange.h"
#include "depmirror/upstream/mirror.h"

void file_serve(const struct mirror *mirror, struct exchange *exchange, const struct url *url);
/* Answers from the store, if that holds an anonymous 200, without asking upstream. */
bool file_serve_stored(const struct mirror *mirror, struct exchange *exchange,
                       const struct url *url, enum outcome outcome);
