#include "depmirror/store/fetch_depths.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/lines.h"
#include "depmirror/store/checksum.h"
#include "depmirror/store/lock_record.h"

#include <inttypes.h>
#include <string.h>
#include <sys/file.h>

#define RECORD_LIMIT (64 << 20)

static char *path_of(struct fetch_depths_key key)
{
    SCOPED char *lock = lock_record_canonical_path(key.lock_path);
    SCOPED char *name = text_format("%s %s", key.repo->name, lock);
    return store_path(key.store, "records/depths/%s", digest_of_text(name).hex);
}

static void add_tip(struct fetch_depths *depths, const struct oid *tip, uint32_t depth)
{
    struct oid_text id = oid_text(tip);
    view_refs_add(&depths->tips, &(struct view_ref){id.hex, *tip, .held_depth = depth});
}

/* Reads "run TIME", "deepest DEPTH" or "ID DEPTH". */
static bool read_line(void *context, char *line, unsigned number, struct error *error)
{
    struct fetch_depths *depths = context;
    const char *name = strsep(&line, " ");
    struct oid tip;
    uint64_t value;
    bool valid = line && text_to_number(line, &value);
    if (valid && text_equal(name, "run"))
        depths->run = (int64_t)value;
    else if (valid && value <= DEPTH_FULL && text_equal(name, "deepest"))
        depths->deepest = (uint32_t)value;
    else if (valid && value <= DEPTH_FULL && oid_parse(&tip, name))
        add_tip(depths, &tip, (uint32_t)value);
    else
        return error_set(error, ERROR_LOCAL, "the line is malformed");
    return true;
}

void fetch_depths_load(struct fetch_depths *depths, struct fetch_depths_key key)
{
    SCOPED char *path = path_of(key);
    SCOPED_BUFFER struct buffer text = {0};
    if (fs_read(path, RECORD_LIMIT, &text, IGNORE_ERROR) && record_checksum_is_valid(&text) &&
        lines_each(path, text.data, text.length, false, read_line, depths, IGNORE_ERROR))
        view_refs_sort(&depths->tips);
    else
        fetch_depths_free(depths);
}

bool fetch_depths_add(struct fetch_depths_key key, const struct oids *wants, uint32_t depth,
                      int64_t run, bool is_new_pin, struct error *error)
{
    SCOPED char *path = path_of(key);
    SCOPED char *directory = fs_parent(path);
    SCOPED_FD int lock =
        fs_make_directory(directory, error) ? fs_lock_directory(directory, LOCK_EX, error) : -1;
    if (lock < 0)
        return false;
    SCOPED_FETCH_DEPTHS struct fetch_depths depths = {0};
    fetch_depths_load(&depths, key);
    if (is_new_pin && depths.run != run)
        fetch_depths_free(&depths);
    bool is_covered = true;
    for (size_t i = 0; depths.deepest < DEPTH_FULL && i < wants->count; i++)
        is_covered &= view_tip_depth(&depths.tips, &wants->items[i]) >= depth;
    if (is_covered)
        return true;

    for (size_t i = 0; depth < DEPTH_FULL && i < wants->count; i++)
        add_tip(&depths, &wants->items[i], depth);
    view_refs_sort(&depths.tips);
    SCOPED_BUFFER struct buffer text = {0};
    buffer_format(&text, "run %" PRId64 "\ndeepest %" PRIu32 "\n", run, MAX(depths.deepest, depth));
    for (size_t i = 0; depth < DEPTH_FULL && i < depths.tips.count; i++)
        buffer_format(&text, "%s %" PRIu32 "\n", depths.tips.items[i].name,
                      depths.tips.items[i].held_depth);
    return record_checksum_publish(key.store, path, &text, error);
}

void fetch_depths_free(struct fetch_depths *depths)
{
    view_refs_free(&depths->tips);
    *depths = (struct fetch_depths){0};
}
