/* A repository in the bucket: its packs, and the view that they hold. It is written after them. */
#pragma once

#include "depmirror/bucket/content.h"
#include "depmirror/store/repository.h"

/* Zeroed, it is that of a repository that the bucket lacks. */
struct manifest {
    struct {
        struct content *items; /* the oldest first; none is thin */
        size_t count;
        size_t capacity;
    } packs;
    struct view view;
    struct s3_version version;
};

#define SCOPED_MANIFEST CLEANUP(manifest_free)

void manifest_free(struct manifest *manifest);
void manifest_format(const struct manifest *manifest, const char *key, struct buffer *text);
/* Fails, leaving it empty, unless it is sound and of the repository with that key. */
bool manifest_parse(struct manifest *manifest, const char *key, const struct buffer *text);

/* A damaged one counts as absent. */
enum s3_result manifest_load(struct manifest *manifest, const struct config *config,
                             const struct repository *repository, struct error *error);
/* Replaces the one at `manifest->version`. */
enum s3_result manifest_save(const struct manifest *manifest, const struct config *config,
                             const struct repository *repository, struct error *error);
