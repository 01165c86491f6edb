/* Gives another depmirror the content that its lock pins, although ours does not. */
#pragma once

#include "depmirror/http/exchange.h"
#include "depmirror/upstream/mirror.h"

/* Answers if the request names a hash, and the URL has had that content here. It blocks. */
bool version_serve(const struct mirror *mirror, struct exchange *exchange, const struct url *url);
