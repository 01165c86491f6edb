/* The networks on which Docker and Podman put this machine's containers. */
#pragma once

#include "depmirror/base/address.h"

/* Sees a new network within a second. */
bool bridges_contain(const struct address *client);
/* This machine's IPv4 address on the first of them, if there is one. */
bool bridges_own_address(struct address *address);
