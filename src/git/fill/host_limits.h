/*
 * Remembers which resume requests a host refuses, so that later fills start with what worked. It is
 * a small file under staging/hosts/, which is safe to delete, and is ignored after a day.
 *
 * The file is only a hint. A plan tries every method again before it gives up.
 */
#pragma once

#include "plan.h"

/* Zero-initialise it. */
struct host_limits {
    char *path;    /* NULL until it is loaded. */
    char *text;    /* What the file says. */
    int64_t until; /* When that expires, by clock_wall(). */
};

/* Applies the file for the host of `url` to `plan`. */
void host_limits_load(struct host_limits *limits, const struct store *store, const struct url *url,
                      struct plan *plan);
/* Call it after a request has worked. It does nothing unless the plan has learned something. */
void host_limits_save(struct host_limits *limits, const struct store *store,
                      const struct plan *plan);
void host_limits_free(struct host_limits *limits);
