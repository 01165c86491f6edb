#include "moves.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/paths.h"
#include "generated.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct move {
    char *cache_directory; /* the build whose CMakeCache.txt revealed the move */
    char *from;
    char *to;
};

static void moves_add(struct moves *moves, const char *directory, const char *from, const char *to)
{
    ARRAY_PUSH(moves, (struct move){text_copy(directory), text_copy(from), text_copy(to)});
}

static bool has_cmake_lists(const char *directory)
{
    SCOPED char *lists = text_format("%s/CMakeLists.txt", directory);
    return fs_exists(lists);
}

/* Looks for the source at its old path relative to the build, and then at the top of the tree. */
static void detect_source_move(struct moves *moves, const char *directory, const char *old_build,
                               const char *old_source, const char *top)
{
    SCOPED char *relative = path_relative(old_source, old_build);
    SCOPED char *joined = text_format("%s/%s", directory, relative);
    SCOPED char *source = path_resolve(joined);
    if (has_cmake_lists(source))
        moves_add(moves, directory, old_source, source);
    else if (has_cmake_lists(top) && !text_equal(top, directory))
        moves_add(moves, directory, old_source, top);
}

void moves_detect(struct moves *moves, const char *directory, const char *top)
{
    SCOPED char *path = text_format("%s/CMakeCache.txt", directory);
    SCOPED char *cache = path_read(path);
    SCOPED char *build = generated_value(cache, "CMAKE_CACHEFILE_DIR:INTERNAL");
    SCOPED char *source = generated_value(cache, "CMAKE_HOME_DIRECTORY:INTERNAL");
    if (!build || *build != '/' || strlen(build) > PATH_MAX)
        return;
    SCOPED char *real = path_resolve(build);
    if (text_equal(real, directory))
        return;
    moves_add(moves, directory, build, directory);
    if (source && *source == '/')
        detect_source_move(moves, directory, build, source, top);

    /* If a directory kept its name, assume that its parent moved. */
    SCOPED char *from = text_copy(build);
    SCOPED char *to = text_copy(directory);
    while (text_equal(path_basename(from), path_basename(to)) && strrchr(from, '/') != from &&
           strrchr(to, '/') != to) {
        *strrchr(from, '/') = '\0';
        *strrchr(to, '/') = '\0';
        moves_add(moves, directory, from, to);
    }
}

char *moves_apply(const struct moves *moves, const char *path, const char *origin)
{
    if (!path || *path != '/' || strlen(path) > PATH_MAX)
        return NULL;
    const struct move *best = NULL;
    size_t best_score = 0;
    bool moved = false;
    for (size_t i = 0; i < moves->count; i++) {
        const struct move *move = &moves->items[i];
        /* Two builds may record the same old path, so prefer a move from `origin`'s own build. */
        bool own = path_within(origin, move->cache_directory);
        size_t score = strlen(move->from) + (own ? PATH_MAX : 0);
        moved |= own;
        if ((own || path_within(origin, move->to)) && path_within(path, move->from) &&
            score > best_score) {
            best = move;
            best_score = score;
        }
    }
    if (!best)
        return moved && !fs_exists(path) ? NULL : path_resolve(path);
    SCOPED char *mapped = text_format("%s/%s", best->to, path_within(path, best->from));
    return path_resolve(mapped);
}

void moves_free(struct moves *moves)
{
    for (size_t i = 0; i < moves->count; i++) {
        free(moves->items[i].cache_directory);
        free(moves->items[i].from);
        free(moves->items[i].to);
    }
    free(moves->items);
    *moves = (struct moves){0};
}
