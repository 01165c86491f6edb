/* Keeps clients and redirects from using us to reach this machine or its link. */
#pragma once

#include "depmirror/base/address.h"
#include "depmirror/upstream/mirror.h"

/* Checks what can be known without a resolver: literal addresses and localhost. */
bool guard_check_name(const struct mirror *mirror, const struct url *url, struct error *error);
/* Checks an address that the URL's host resolved to. */
bool guard_check_address(const struct mirror *mirror, const struct url *url,
                         const struct address *address, struct error *error);
