/* The one way that anything enters the store: written aside, synced, then renamed into place. */
#pragma once

#include "depmirror/base/buffer.h"
#include "depmirror/store/store.h"

#include <sys/types.h>

/* Moves a file, or a directory whose files are synced, making its parents as needed. */
bool publish_move(const char *from, const char *to, struct error *error);
/* Gives a file that is in the store a second name. */
bool publish_link(const char *from, const char *to, struct error *error);
/* Does nothing if the file already has that content. */
bool publish_content(const struct store *store, const char *path, const struct buffer *content,
                     mode_t mode, struct error *error);
bool publish_text(const struct store *store, const char *path, const char *text,
                  struct error *error);

/* Roughly how many bytes this process has put into the store so far. */
uint64_t publish_total(void);
