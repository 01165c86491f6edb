/*
 * Tells which user of this machine sent a request. Every user can connect to the loopback port of
 * `depmirror run`, but only its own user may get adopted content.
 */
#pragma once

#include "depmirror/http/exchange.h"

/* Whether the client's socket belongs to our user or to root. False if that cannot be found out. */
bool client_is_own_user(const struct request *request, int own_port);
