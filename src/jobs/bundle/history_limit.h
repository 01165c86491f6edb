/* Works out which part of a repository's history `export --shallow` keeps. */
#pragma once

#include "depmirror/git/graph/walk.h"
#include "depmirror/mirror/mirror.h"
#include "depmirror/store/fetch_depths.h"

/* A zeroed limit keeps everything. */
struct history_limit {
    struct fetch_depths fetched;
    struct view_refs tips; /* the depth to keep of each pin, as view_list_tips() gives it */
    struct oids boundary;  /* kept commits that have a parent that is not kept */
};

#define SCOPED_HISTORY_LIMIT CLEANUP(history_limit_free)

/* Reads what the builds of the mirror's lock have fetched. Returns false if nothing is recorded. */
bool history_limit_load(struct history_limit *limit, const struct mirror *mirror,
                        const struct repo_pins *pins);
/* Fills `tips` and `boundary`. */
void history_limit_apply(struct history_limit *limit, struct walk *walk,
                         const struct repo_pins *pins);
uint32_t history_limit_depth(const struct history_limit *limit, const struct oid *tip);
/* The depth to ask upstream for, or 0 for the whole history. */
uint32_t history_limit_depth_to_fetch(const struct mirror *mirror, const struct repo_pins *pins);
void history_limit_free(struct history_limit *limit);
