/* Reads the header of a git bundle as a clone; see gitformat-bundle(5). */
#include "clone.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/paths.h"

#include <stdio.h>
#include <string.h>

#define SIGNATURE_SIZE (sizeof("# v2 git bundle\n") - 1)
#define HEADER_LINE_LIMIT 8192

bool clone_is_bundle(const char *path)
{
    SCOPED_FD int fd = path_open_file(path);
    char start[SIGNATURE_SIZE + 1] = {0};
    return fd >= 0 && fs_read_at(fd, start, SIGNATURE_SIZE, 0) &&
           (text_equal(start, "# v2 git bundle\n") || text_equal(start, "# v3 git bundle\n"));
}

static bool read_line(struct clone *clone, const char *line, struct error *error)
{
    if (text_after(line, "@object-format=") && !text_equal(line, "@object-format=sha1"))
        return error_set(error, ERROR_UNSUPPORTED, "SHA-256 repositories cannot be mirrored");
    clone->has_prerequisites |= *line == '-';
    if (*line == '@' || *line == '-' || *line == '#')
        return true;
    struct view_ref ref = {0};
    const char *rest = oid_read(&ref.oid, line);
    if (!rest || *rest != ' ')
        return error_set(error, ERROR_UPSTREAM, "the bundle's header is damaged");
    ref.name = (char *)rest + 1;
    if (text_equal(ref.name, "HEAD"))
        clone->head = ref.oid;
    else if (ref_name_is_valid(ref.name))
        view_refs_add(&clone->refs, &ref);
    return true;
}

static bool read_header(struct clone *clone, FILE *file, struct error *error)
{
    char line[HEADER_LINE_LIMIT];
    while (fgets(line, sizeof(line), file) && text_ends_with(line, "\n")) {
        line[strlen(line) - 1] = '\0';
        if (!*line) {
            clone->pack_offset = (uint64_t)ftello(file);
            return true;
        }
        if (!read_line(clone, line, error))
            return false;
    }
    return error_set(error, ERROR_UPSTREAM, "the bundle's header is damaged");
}

bool clone_read_bundle(struct clone *clone, const struct place *place, const char *path)
{
    struct error error;
    *clone = (struct clone){.path = text_copy(path)};
    FILE *file = fopen(path, "re");
    bool read = file ? read_header(clone, file, &error) : error_errno(&error, "cannot open it");
    if (file)
        fclose(file);
    if (!read) {
        place_fail(place, path, NULL, &error);
        return false;
    }
    view_refs_sort(&clone->refs);
    /* `git bundle create --all` in a clone: its own branches may have local commits. */
    for (size_t i = 0; i < clone->refs.count && !clone->remotes.count; i++)
        if (text_after(clone->refs.items[i].name, "refs/remotes/origin/"))
            ARRAY_PUSH(&clone->remotes, (struct clone_remote){.name = text_copy("origin")});
    return true;
}
