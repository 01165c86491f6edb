/* What the process may use of memory and descriptors, and what it does when they run short. */
#pragma once

#include "depmirror/base/error.h"

/* Makes the libraries allocate as we do. Call it before any of them is used. */
void resources_share_allocator(void);
/* Raises the limit on descriptors, and gives how many clients at once it leaves room for. */
size_t resources_connection_limit(void);
/* Fails while memory is short, and frees what can be done without. */
bool resources_allow_work(struct error *error);
/* To be called often. Now and then it gives freed memory back to the system. */
void resources_tidy(void);
