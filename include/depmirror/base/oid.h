/* Git object ids (SHA-1), lists and sets of them, and the rules for ref names. */
#pragma once

#include "depmirror/base/buffer.h"

#include <stdbool.h>

#define OID_SIZE 20
#define OID_HEX_SIZE 40

struct oid {
    unsigned char bytes[OID_SIZE];
};

struct oid_text {
    char hex[OID_HEX_SIZE + 1];
};

/* Reads 40 digits from the start of `text`. Returns what follows them, or NULL. */
const char *oid_read(struct oid *oid, const char *text);
/* The same, where nothing may follow. */
bool oid_parse(struct oid *oid, const char *text);
struct oid_text oid_text(const struct oid *oid);
bool oid_equal(const struct oid *a, const struct oid *b);
bool oid_is_zero(const struct oid *oid);

/* A set that keeps the order of insertion in `items`. Zero-initialise it. */
struct oids {
    struct oid *items;
    size_t count;
    size_t capacity;
    unsigned *slots; /* open addressing; holds index + 1 */
    size_t slot_count;
};

#define SCOPED_OIDS CLEANUP(oids_free)

/* Returns whether it was new. */
bool oids_add(struct oids *set, const struct oid *oid);
void oids_add_all(struct oids *set, const struct oids *more);
bool oids_contain(const struct oids *set, const struct oid *oid);
/* Adds one id a line. */
void oids_format(const struct oids *set, struct buffer *text);
void oids_free(struct oids *set);

/* Under refs/, and acceptable to `git check-ref-format`. */
bool ref_name_is_valid(const char *name);
