/* The mirror's directory. docs/store.md has its layout. Everything under store/ may block. */
#pragma once

#include "depmirror/base/error.h"

struct store {
    char *root; /* absolute */
};

/* Creates the store if need be, refuses a newer format untouched, and sweeps abandoned work. */
bool store_open(struct store *store, const char *root, struct error *error);
/* The same, but writes nothing: a store that is not there reads as empty. */
bool store_open_to_read(struct store *store, const char *root, struct error *error);
void store_close(struct store *store);

PRINTF_LIKE(2) char *store_path(const struct store *store, const char *format, ...);
