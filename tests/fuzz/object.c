/* Raw content, read as a tree, a commit and a tag, yields only links that are in it. */
#include "fuzz.h"

#include "depmirror/store/objects.h"

static void check_tree(const struct object *tree)
{
    size_t offset = 0;
    size_t start = 0;
    for (struct tree_entry entry; object_next_entry(tree, &offset, &entry); start = offset) {
        INVARIANT(offset > start && offset <= tree->size && entry.type != OBJECT_TAG);
        const char *id = tree->data + offset - OID_SIZE;
        INVARIANT(entry.name > tree->data + start && entry.name + strlen(entry.name) + 1 == id);
        INVARIANT(memcmp(entry.oid.bytes, id, OID_SIZE) == 0);
    }
    INVARIANT(offset == start);
}

/* The target is on the first line, and no parent comes from the message. */
static void check_links(const struct object *object, const char *word)
{
    struct oid target;
    SCOPED_OIDS struct oids parents = {0};
    if (object->type == OBJECT_COMMIT)
        object_parents(object, &parents);
    if (!object_target(object, &target)) {
        INVARIANT(!parents.count);
        return;
    }
    SCOPED char *first = text_format("%s %s\n", word, oid_text(&target).hex);
    INVARIANT(text_after_nocase(object->data, first));

    const char *message = strstr(object->data, "\n\n");
    for (size_t i = 0; i < parents.count; i++) {
        SCOPED char *line = text_format("\nparent %s\n", oid_text(&parents.items[i]).hex);
        const char *found = strcasestr(object->data, line);
        INVARIANT(found && (!message || found < message));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_BUFFER struct buffer raw = fuzz_buffer(data, size);
    check_tree(&(struct object){.type = OBJECT_TREE, .data = raw.data, .size = size});
    check_links(&(struct object){.type = OBJECT_COMMIT, .data = raw.data, .size = size}, "tree");
    check_links(&(struct object){.type = OBJECT_TAG, .data = raw.data, .size = size}, "object");
    return 0;
}
