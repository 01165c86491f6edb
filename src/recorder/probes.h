/*
 * Recognises the requests with which package managers find out whether something exists. Most such
 * probes are normal only if the package then came in another form or from another place. For
 * example, a missing "lib-1.0.module" is normal if "lib-1.0.pom" arrived.
 *
 * Call probes_add_arrival() for all that the build got, and then probes_explain().
 */
#pragma once

#include "depmirror/base/table.h"

#include <stdbool.h>

struct probes {
    struct compiled_probe *rules;
    struct table arrived; /* The keys name the packages that the build got. */
};

void probes_init(struct probes *probes);
void probes_free(struct probes *probes);

/* Here an `address` is a URL in lower case, without its scheme. */
void probes_add_arrival(struct probes *probes, const char *address, bool is_repository);
/* Whether it is normal that the file at `address` does not exist. */
bool probes_explain(const struct probes *probes, const char *address, bool is_head);
