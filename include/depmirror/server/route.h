/* Decides who may ask, which door a request came through, and what answers it. */
#pragma once

#include "depmirror/http/exchange.h"

/* A `struct service` handler, whose context is a `struct server`. */
void route_request(void *context, struct exchange *exchange);
