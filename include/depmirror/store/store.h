/* The mirror's directory. docs/store.md has its layout. Everything under store/ may block. */
#pragma once

#include "depmirror/base/error.h"

#define STORE_REPAIR_HINT "run `depmirror verify --repair`"

struct store {
    char *root; /* absolute */
    int holds;  /* see hold.h; not open unless positive */
    /* Set it to hold all that is used until the store is closed, for a lock that is yet to be. */
    bool keeps_holds;
};

/* Creates the store if need be, refuses a newer format untouched, and sweeps abandoned work. */
bool store_open(struct store *store, const char *root, struct error *error);
/* The same, but writes nothing: a store that is not there reads as empty. */
bool store_open_to_read(struct store *store, const char *root, struct error *error);
/* One or the other, for upkeep, where a store that is not there is the user's mistake. */
bool store_open_existing(struct store *store, const char *root, bool to_write, struct error *error);
void store_close(struct store *store);

PRINTF_LIKE(2) char *store_path(const struct store *store, const char *format, ...);
