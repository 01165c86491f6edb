/* Decides who may ask, which door a request came through, and what answers it. */
#pragma once

#include "depmirror/http/exchange.h"
#include "depmirror/server/authority.h"
#include "depmirror/upstream/mirror.h"

struct server {
    const struct mirror *mirror;
    struct authority *authority;
    const char *url;
};

/* A `struct service` handler, whose context is a `struct server`. */
void route_request(void *context, struct exchange *exchange);
