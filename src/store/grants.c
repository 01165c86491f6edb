#include "depmirror/store/grants.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/base/memo.h"
#include "depmirror/http/credentials.h"
#include "depmirror/store/publish.h"
#include "depmirror/store/workdir.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SALT_FILE "grants/salt"
#define ITERATIONS 100000
#define HASH_SIZE 32
/* The most grants for one resource; the oldest are dropped. CI may use a new token for each job. */
#define GRANT_LIMIT 512
/* Each salt costs one slow hash per look-up. Only imports add salts. */
#define SALT_LIMIT 8
#define FILE_LIMIT (1 << 20)
#define HASH_CACHE_LIMIT 4096

/*
 * A revocation mark is an empty directory, "SALT-HASH", in a directory beside the resource's file.
 * Making one needs no read, no lock and no descriptor. The next rewrite applies and removes it.
 */
#define MARKS_SUFFIX ".revoked"

/* The salt of each store, for marks. */
static struct memo known_salts = MEMO_INITIALIZER(16);
/* The revocations that the disk may not have, by revocation_key(). */
static struct memo unrecorded = MEMO_INITIALIZER(65536);

struct grant {
    struct sha256 salt;
    struct sha256 hash;
    int64_t accepted;
};

struct grants {
    ARRAY_MEMBERS(struct grant); /* the latest first */
    struct strings marks;        /* The revocation marks that load() has applied. */
};

static void grants_free(struct grants *grants)
{
    free(grants->items);
    strings_free(&grants->marks);
}

static void join_credentials(struct buffer *secret, const struct strings *credentials)
{
    for (size_t i = 0; i < credentials->count; i++)
        buffer_join(secret, credentials->items[i], "\n", NULL);
}

static struct sha256 hash_with_salt(const struct sha256 *salt, const struct strings *credentials)
{
    static struct memo hashes = MEMO_INITIALIZER(HASH_CACHE_LIMIT);
    SCOPED_BUFFER struct buffer secret = {0};
    join_credentials(&secret, credentials);
    SCOPED char *key = text_format("%s %s", salt->hex, digest_of_text(buffer_text(&secret)).hex);

    struct sha256 hash = {0};
    if (memo_get_value(&hashes, key, &hash, sizeof(hash)))
        return hash;
    unsigned char bytes[HASH_SIZE];
    INVARIANT(PKCS5_PBKDF2_HMAC(buffer_text(&secret), (int)secret.length,
                                (const unsigned char *)salt->hex, (int)strlen(salt->hex),
                                ITERATIONS, EVP_sha256(), sizeof(bytes), bytes));
    hex_encode(hash.hex, bytes, sizeof(bytes));
    memo_set_value(&hashes, key, &hash, sizeof(hash), MEMO_FOREVER);
    return hash;
}

/* Leaves `salt` empty if the file is missing or damaged. */
static bool read_salt(struct sha256 *salt, const struct store *store, struct error *error)
{
    SCOPED char *path = store_path(store, SALT_FILE);
    SCOPED_BUFFER struct buffer text = {0};
    *salt = (struct sha256){0};
    if (!fs_read(path, sizeof(*salt), &text, error))
        return errno == ENOENT || errno == EFBIG;
    if (sha256_parse(salt, buffer_text(&text)))
        memo_set_value(&known_salts, store->root, salt, sizeof(*salt), MEMO_FOREVER);
    else
        *salt = (struct sha256){0};
    return true;
}

static bool load_or_create_salt(struct sha256 *salt, const struct store *store, struct error *error)
{
    SCOPED char *path = store_path(store, SALT_FILE);
    SCOPED_WORKDIR struct workdir workdir = {0};
    if (!read_salt(salt, store, error))
        return false;
    if (!salt->hex[0] && !(workdir_lock(&workdir, store, WORKDIR_PUBLISH, "salt", error) &&
                           read_salt(salt, store, error)))
        return false;
    if (salt->hex[0])
        return true;
    unsigned char bytes[HASH_SIZE];
    INVARIANT(RAND_bytes(bytes, sizeof(bytes)) == 1);
    hex_encode(salt->hex, bytes, sizeof(bytes));
    return publish_text(store, path, salt->hex, error);
}

bool grants_hash_credentials(struct sha256 *hash, const struct store *store,
                             const struct strings *credentials, struct error *error)
{
    struct sha256 salt;
    SCOPED char *salt_path = store_path(store, "grants/salt");
    /* An imported store may have no salt yet. If it is read-only, the hash is never saved. */
    if (store->read_only && !fs_exists(salt_path))
        salt = digest_of_text(store->root);
    else if (!load_or_create_salt(&salt, store, error))
        return false;
    *hash = hash_with_salt(&salt, credentials);
    return true;
}

static char *path_of(const struct store *store, const char *resource)
{
    struct sha256 name = digest_of_text(resource);
    return store_path(store, "grants/%.2s/%s", name.hex, name.hex);
}

/* A grant with another salt than a mark's may be for the same credentials, so it ends too. */
static bool is_marked(const struct grant *grant, const struct strings *marks)
{
    for (size_t i = 0; i < marks->count; i++)
        if (!text_after(marks->items[i], grant->salt.hex) ||
            text_ends_with(marks->items[i], grant->hash.hex))
            return true;
    return false;
}

/* Malformed lines are skipped. */
static void parse(struct grants *grants, const struct buffer *text)
{
    SCOPED_STRINGS struct strings lines = {0};
    SCOPED_STRINGS struct strings salts = {0};
    strings_split(&lines, buffer_text(text), "\n");
    for (size_t i = 0; i < lines.count && grants->count < GRANT_LIMIT; i++) {
        SCOPED_STRINGS struct strings words = {0};
        struct grant grant;
        uint64_t accepted;
        strings_split(&words, lines.items[i], " ");
        if (words.count != 3 || !sha256_parse(&grant.salt, words.items[0]) ||
            !sha256_parse(&grant.hash, words.items[1]) ||
            !text_to_number(words.items[2], &accepted))
            continue;
        if (!strings_contain(&salts, grant.salt.hex) && salts.count < SALT_LIMIT)
            strings_add(&salts, grant.salt.hex);
        grant.accepted = (int64_t)accepted;
        if (strings_contain(&salts, grant.salt.hex) && !is_marked(&grant, &grants->marks))
            ARRAY_PUSH(grants, grant);
    }
}

static void format(const struct grant *grant, struct buffer *text)
{
    buffer_format(text, "%s %s %" PRId64 "\n", grant->salt.hex, grant->hash.hex, grant->accepted);
}

/* Reads the marks first, because a rewrite removes them last. */
static bool load(struct grants *grants, const char *path, struct error *error)
{
    SCOPED char *marks = text_format("%s" MARKS_SUFFIX, path);
    SCOPED_BUFFER struct buffer text = {0};
    if (!fs_list_checked(marks, &grants->marks, error) ||
        (!fs_read(path, FILE_LIMIT, &text, error) && errno != ENOENT && errno != EFBIG))
        return false;
    parse(grants, &text);
    return true;
}

bool grants_export(const struct store *store, const char *resource, struct buffer *text,
                   struct error *error)
{
    SCOPED char *path = path_of(store, resource);
    CLEANUP(grants_free) struct grants grants = {0};
    if (!load(&grants, path, error))
        return false;
    for (size_t i = 0; i < grants.count; i++)
        format(&grants.items[i], text);
    return true;
}

static bool is_exactly_for(const struct grant *grant, const struct strings *credentials)
{
    return text_equal(grant->hash.hex, hash_with_salt(&grant->salt, credentials).hex);
}

/* If upstream accepted some credentials alone, an unknown header beside them changes nothing. */
static bool is_for(const struct grant *grant, const struct strings *credentials)
{
    SCOPED_STRINGS struct strings named = {0};
    credentials_select_named(&named, credentials);
    return is_exactly_for(grant, credentials) ||
           (named.count && named.count < credentials->count && is_exactly_for(grant, &named));
}

static const struct grant *find(const struct grants *grants, const struct strings *credentials)
{
    for (size_t i = 0; i < grants->count; i++)
        if (is_for(&grants->items[i], credentials))
            return &grants->items[i];
    return NULL;
}

/* Leaves out unknown headers if it can, so that changing one does not get round a revocation. */
static struct sha256 revocation_key(const char *path, const struct strings *credentials)
{
    SCOPED_STRINGS struct strings named = {0};
    SCOPED_BUFFER struct buffer text = {0};
    credentials_select_named(&named, credentials);
    buffer_format(&text, "%s\n", path);
    join_credentials(&text, named.count ? &named : credentials);
    return digest_of(text.data, text.length);
}

int64_t grant_find(const struct store *store, const char *resource,
                   const struct strings *credentials)
{
    SCOPED char *path = path_of(store, resource);
    SCOPED char *revoked = memo_get(&unrecorded, revocation_key(path, credentials).hex);
    CLEANUP(grants_free) struct grants grants = {0};
    struct error error;
    if (!load(&grants, path, &error))
        log_warning("cannot read the saved access rights, so only upstream can give access: %s",
                    error.cause);
    const struct grant *grant = revoked ? NULL : find(&grants, credentials);
    return grant ? grant->accepted : 0;
}

static void remove_marks(const char *path, const struct strings *names)
{
    SCOPED char *marks = text_format("%s" MARKS_SUFFIX, path);
    /* A mark that stays only makes us ask upstream again. */
    for (size_t i = 0; i < names->count; i++) {
        SCOPED char *mark = text_format("%s/%s", marks, names->items[i]);
        rmdir(mark);
    }
}

/* Writes `first`, then the resource's old grants except those for `dropped`, if given. */
static bool rewrite(const struct store *store, const char *resource, const struct grants *first,
                    const struct strings *dropped, struct error *error)
{
    SCOPED char *path = path_of(store, resource);
    SCOPED_WORKDIR struct workdir workdir = {0};
    CLEANUP(grants_free) struct grants old = {0};
    SCOPED_BUFFER struct buffer text = {0};
    if (!workdir_lock(&workdir, store, WORKDIR_PUBLISH, path, error) || !load(&old, path, error))
        return false;
    for (size_t i = 0; i < first->count; i++)
        format(&first->items[i], &text);
    for (size_t i = 0; i < old.count; i++)
        if (!strstr(buffer_text(&text), old.items[i].hash.hex) &&
            !(dropped && is_for(&old.items[i], dropped)))
            format(&old.items[i], &text);
    if (!publish_content(store, path, &text, 0600, error))
        return false;
    remove_marks(path, &old.marks);
    return true;
}

void grant_save(const struct store *store, const char *resource, const struct strings *credentials)
{
    struct grant grant = {.accepted = clock_wall()};
    if (!load_or_create_salt(&grant.salt, store, IGNORE_ERROR))
        return;
    grant.hash = hash_with_salt(&grant.salt, credentials);
    SCOPED char *path = path_of(store, resource);
    memo_swap_value(&unrecorded, revocation_key(path, credentials).hex, NULL, &(char){0}, 1);
    rewrite(store, resource, &(struct grants){&grant, .count = 1}, NULL, IGNORE_ERROR);
}

static bool add_mark(const struct store *store, const char *path, const struct strings *credentials,
                     struct error *error)
{
    struct sha256 salt;
    if (!memo_get_value(&known_salts, store->root, &salt, sizeof(salt)) &&
        !load_or_create_salt(&salt, store, error))
        return false;
    SCOPED char *marks = text_format("%s" MARKS_SUFFIX, path);
    SCOPED char *mark =
        text_format("%s/%s-%s", marks, salt.hex, hash_with_salt(&salt, credentials).hex);
    SCOPED char *parent = fs_parent(path);
    if (!fs_make_directory(mark, error))
        return false;
    /* The mark holds already. Removing other users' grants would be no more durable. */
    fs_sync(marks, IGNORE_ERROR);
    fs_sync(parent, IGNORE_ERROR);
    return true;
}

void grant_drop(const struct store *store, const char *resource, const struct strings *credentials)
{
    SCOPED char *path = path_of(store, resource);
    CLEANUP(grants_free) struct grants grants = {0};
    struct error error;
    if (load(&grants, path, &error) &&
        (!find(&grants, credentials) ||
         rewrite(store, resource, &(struct grants){0}, credentials, &error)))
        return;
    memo_set(&unrecorded, revocation_key(path, credentials).hex, "", MEMO_FOREVER);
    SCOPED_STRINGS struct strings named = {0};
    credentials_select_named(&named, credentials);
    if (add_mark(store, path, credentials, IGNORE_ERROR) &&
        (!named.count || add_mark(store, path, &named, IGNORE_ERROR)))
        log_warning("marked a grant as revoked: %s", error.cause);
    else if (fs_remove(path, &error))
        log_warning("removed all grants in %s to revoke one: %s", path, error.cause);
    else
        log_warning("a grant is revoked only until this process ends: %s", error.cause);
}

bool grants_import(const struct store *store, const char *resource, const struct buffer *text,
                   struct error *error)
{
    CLEANUP(grants_free) struct grants given = {0};
    parse(&given, text);
    /* Make imported grants very old, so that upstream is asked again at the first chance. */
    for (size_t i = 0; i < given.count; i++)
        given.items[i].accepted = 1;
    return !given.count || rewrite(store, resource, &given, NULL, error);
}
