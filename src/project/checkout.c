#include "depmirror/project/checkout.h"

#include "depmirror/base/child.h"
#include "depmirror/base/digest.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/oid.h"
#include "depmirror/project/paths.h"

#include "depmirror/base/table.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

#define STALE_LOCK_SECONDS 60
#define BLOCK_SIZE 65536

bool diagnose(struct diagnosis *diagnosis, enum fault fault, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(diagnosis->detail, sizeof(diagnosis->detail), format, arguments);
    va_end(arguments);
    text_sanitize(diagnosis->detail);
    diagnosis->fault = fault;
    return false;
}

void checkout_free(struct checkout *checkout)
{
    free(checkout->path);
    free(checkout->git_directory);
    free(checkout->head);
    free(checkout->alternate);
    *checkout = (struct checkout){0};
}

/* With GIT_DIR set, git neither searches for a repository nor checks who owns it. */
static void fill_environment(struct strings *environment, const struct checkout *checkout,
                             const char *command)
{
    child_git_environment(environment, checkout->git_directory);
    strings_add_owned(environment, text_format("GIT_WORK_TREE=%s", checkout->path));
    strings_add(environment, "GIT_OPTIONAL_LOCKS=0");
    /* A partial clone would fetch missing objects, with any command that its config names. */
    strings_add(environment, "GIT_NO_LAZY_FETCH=1");
    strings_add(environment, text_equal(command, "fetch") ? "GIT_ALLOW_PROTOCOL=file"
                                                          : "GIT_ALLOW_PROTOCOL=none");
    if (checkout->alternate)
        strings_add_owned(environment,
                          text_format("GIT_ALTERNATE_OBJECT_DIRECTORIES=%s", checkout->alternate));
}

bool checkout_git(const struct checkout *checkout, const char *const *words,
                  const struct buffer *input, struct buffer *output, struct error *error)
{
    SCOPED_STRINGS struct strings environment = {0};
    SCOPED_STRINGS struct strings arguments = {0};
    fill_environment(&environment, checkout, words[0]);
    strings_split(&arguments, "git -c core.fsmonitor= -c core.hooksPath=/dev/null -C", " ");
    strings_add(&arguments, checkout->path);
    for (const char *const *word = words; *word; word++)
        strings_add(&arguments, *word);

    struct error failure;
    struct command command = {(const char *const *)arguments.items, environment.items,
                              .input = input};
    if (child_run(&command, output, NULL, &failure) == 0)
        return true;
    if (!error)
        return false;
    const char *message = text_after(failure.cause, "git -c failed: ");
    *error = failure;
    return message ? error_set(error, failure.kind, "git %s failed: %s", words[0], message) : false;
}

bool checkout_git_records(const struct checkout *checkout, const char *const *words,
                          struct strings *records, struct error *error)
{
    SCOPED_BUFFER struct buffer output = {0};
    if (!checkout_git(checkout, words, NULL, &output, error))
        return false;
    for (size_t at = 0; at < output.length; at += strlen(output.data + at) + 1)
        strings_add(records, output.data + at);
    return true;
}

char *checkout_git_line(const struct checkout *checkout, const char *const *words)
{
    SCOPED_BUFFER struct buffer output = {0};
    if (!checkout_git(checkout, words, NULL, &output, NULL) || !output.length)
        return NULL;
    return text_slice(output.data, strcspn(output.data, "\n"));
}

char *checkout_commit(const struct checkout *checkout, const char *name)
{
    SCOPED char *peeled = text_format("%s^{commit}", name);
    return *name == '-'
               ? NULL
               : checkout_git_line(checkout, GIT_ARGS("rev-parse", "-q", "--verify", peeled));
}

static bool find_git_directory(struct checkout *checkout, struct diagnosis *diagnosis)
{
    SCOPED char *entry = text_format("%s/.git", checkout->path);
    if (path_is_forbidden(checkout->path) || path_is_forbidden(entry))
        return diagnose(diagnosis, FAULT_UNREADABLE, "this user may not read it");
    if (!fs_exists(checkout->path))
        return diagnose(diagnosis, FAULT_MISSING, "the directory does not exist");
    if (path_is_empty(checkout->path))
        return diagnose(diagnosis, FAULT_EMPTY, "the directory is empty");
    if (!path_entry_exists(entry))
        return diagnose(diagnosis, FAULT_HALF_CLONED, "it has files, but no .git");

    SCOPED char *text = path_read(entry);
    const char *pointer = text ? text_after(text_trim(text), "gitdir: ") : ".git";
    if (!pointer)
        return diagnose(diagnosis, FAULT_DANGLING, "its .git file names no repository");
    SCOPED char *target = fs_absolute(pointer, checkout->path);
    SCOPED char *head = text_format("%s/HEAD", target);
    if (path_is_forbidden(head))
        return diagnose(diagnosis, FAULT_UNREADABLE, "this user may not read its repository");
    if (!fs_exists(target))
        return diagnose(diagnosis, FAULT_DANGLING, "its .git file points to %s, which is not there",
                        pointer);
    checkout->git_directory = path_resolve(target);
    return true;
}

bool checkout_open(struct checkout *checkout, const char *path, struct diagnosis *diagnosis)
{
    *checkout = (struct checkout){.path = text_copy(path)};
    if (!find_git_directory(checkout, diagnosis))
        return false;
    checkout->head = checkout_git_line(checkout, GIT_ARGS("rev-parse", "-q", "--verify", "HEAD"));
    if (checkout->head)
        return true;
    if (!checkout_git(checkout, GIT_ARGS("rev-parse", "--git-dir"), NULL, NULL, NULL))
        return diagnose(diagnosis, FAULT_CORRUPT,
                        "git does not recognise its .git as a repository");
    return diagnose(diagnosis, FAULT_HALF_CLONED, "HEAD has no commit: the clone never finished");
}

struct verifier {
    const char *objects;
    const EVP_MD *algorithm;
    EVP_MD_CTX *hash;
    struct diagnosis *diagnosis;
    bool intact;
};

/* A pack or a pack index ends with the hash of the rest. store/checksum.h knows only SHA-1. */
static bool trailer_matches(const struct verifier *verifier, int fd)
{
    unsigned char trailer[EVP_MAX_MD_SIZE];
    char expected[PATH_HASH_SIZE];
    char actual[PATH_HASH_SIZE];
    size_t size = (size_t)EVP_MD_size(verifier->algorithm);
    off_t end = lseek(fd, -(off_t)size, SEEK_END);
    if (end < 0 || !fs_read_at(fd, trailer, size, (uint64_t)end))
        return false;
    hex_encode(expected, trailer, size);
    return path_hash(fd, (uint64_t)end, verifier->algorithm, actual) &&
           text_equal(actual, expected);
}

static bool inflates_to(const struct verifier *verifier, int fd, const unsigned char *id)
{
    unsigned char input[BLOCK_SIZE];
    unsigned char output[BLOCK_SIZE];
    z_stream stream = {0};
    int state = inflateInit(&stream);
    while (state == Z_OK) {
        if (!stream.avail_in) {
            ssize_t length = read(fd, input, sizeof(input));
            stream.next_in = input;
            stream.avail_in = (unsigned)MAX(length, 0);
        }
        stream.next_out = output;
        stream.avail_out = sizeof(output);
        state = inflate(&stream, Z_NO_FLUSH);
        EVP_DigestUpdate(verifier->hash, output, sizeof(output) - stream.avail_out);
    }
    inflateEnd(&stream);
    unsigned size = 0;
    return state == Z_STREAM_END && EVP_DigestFinal_ex(verifier->hash, output, &size) &&
           memcmp(output, id, size) == 0;
}

static bool verify_object_file(void *context, const char *path, bool is_directory)
{
    struct verifier *verifier = context;
    if (is_directory || !verifier->intact)
        return verifier->intact;
    const char *name = path_within(path, verifier->objects);
    size_t size = (size_t)EVP_MD_size(verifier->algorithm);
    unsigned char id[EVP_MAX_MD_SIZE];
    bool loose = strlen(name) == 2 * size + 1 && hex_decode(id, name, 1) &&
                 hex_decode(id + 1, name + 3, size - 1);
    bool packed = text_after(name, "pack/pack-") &&
                  (text_ends_with(name, ".pack") || text_ends_with(name, ".idx"));
    if (!loose && !packed)
        return false;

    errno = 0;
    SCOPED_FD int fd = path_open_file(path);
    if (fd < 0 && errno == EACCES)
        verifier->intact =
            diagnose(verifier->diagnosis, FAULT_UNREADABLE, "this user may not read its objects");
    else if (fd < 0 || !EVP_DigestInit_ex(verifier->hash, verifier->algorithm, NULL) ||
             !(loose ? inflates_to(verifier, fd, id) : trailer_matches(verifier, fd)))
        verifier->intact = diagnose(verifier->diagnosis, FAULT_CORRUPT,
                                    "objects/%s is cut short or damaged", name);
    return false;
}

/* Hashing a pack runs at the speed of the disk. `git fsck` would inflate all of history. */
static bool object_hashes_match(const struct checkout *checkout, struct diagnosis *diagnosis)
{
    SCOPED char *objects = text_format("%s/objects", checkout->git_directory);
    struct verifier verifier = {objects,
                                strlen(checkout->head) == OID_HEX_SIZE ? EVP_sha1() : EVP_sha256(),
                                EVP_MD_CTX_new(), diagnosis, true};
    INVARIANT(verifier.hash);
    path_walk(objects, verify_object_file, &verifier);
    EVP_MD_CTX_free(verifier.hash);
    return verifier.intact;
}

bool checkout_is_partial(const struct checkout *checkout)
{
    SCOPED char *packs = text_format("%s/objects/pack", checkout->git_directory);
    SCOPED_STRINGS struct strings names = {0};
    fs_list(packs, &names);
    for (size_t i = 0; i < names.count; i++)
        if (text_ends_with(names.items[i], ".promisor"))
            return true;
    return false;
}

/* Skips the files of older commits. No build needs them, and checking them takes minutes. */
static bool has_objects(const struct checkout *checkout, struct diagnosis *diagnosis)
{
    const char *head = checkout->head;
    if (!checkout_git(checkout, GIT_ARGS("rev-list", "--quiet", head, "--"), NULL, NULL, NULL))
        return diagnose(diagnosis, FAULT_CORRUPT, "commit %.12s or its history is missing", head);
    SCOPED_BUFFER struct buffer missing = {0};
    if (checkout_is_partial(checkout) ||
        (checkout_git(checkout,
                      GIT_ARGS("rev-list", "--quiet", "--objects", "--no-walk", "--missing=print",
                               head, "--"),
                      NULL, &missing, NULL) &&
         !missing.length))
        return true;
    return diagnose(diagnosis, FAULT_CORRUPT, "objects of commit %.12s are missing", head);
}

bool checkout_lost_files(const struct checkout *checkout, struct strings *lost)
{
    SCOPED_STRINGS struct strings entries = {0};
    if (!checkout_git_records(checkout, GIT_ARGS("ls-files", "-z", "--deleted"), &entries, NULL))
        return false;
    SCOPED_STRINGS struct strings staged = {0};
    struct table submodules = {0};
    if (entries.count)
        checkout_git_records(checkout, GIT_ARGS("ls-files", "-z", "--stage"), &staged, NULL);
    for (size_t i = 0; i < staged.count; i++)
        if (text_after(staged.items[i], "160000 ") && strchr(staged.items[i], '\t'))
            table_set(&submodules, strchr(staged.items[i], '\t') + 1, lost);
    for (size_t i = 0; i < entries.count; i++)
        if (!table_get(&submodules, entries.items[i]))
            strings_add(lost, entries.items[i]);
    table_free(&submodules, NULL);
    return true;
}

/* A patch may delete a few files, but not most of them, and not CMakeLists.txt. */
static bool has_files(const struct checkout *checkout, struct diagnosis *diagnosis)
{
    SCOPED_STRINGS struct strings files = {0};
    SCOPED_STRINGS struct strings deleted = {0};
    if (!checkout_git_records(checkout, GIT_ARGS("ls-files", "-z"), &files, NULL) ||
        !checkout_git_records(checkout, GIT_ARGS("ls-files", "-z", "--deleted"), &deleted, NULL))
        return diagnose(diagnosis, FAULT_CORRUPT, "git cannot read its index");
    if (!files.count) {
        SCOPED char *first = checkout_git_line(checkout, GIT_ARGS("ls-tree", checkout->head));
        return !first || diagnose(diagnosis, FAULT_HALF_CLONED,
                                  "its index is empty: the checkout never finished");
    }
    if (!deleted.count)
        return true;
    if (deleted.count == files.count)
        return diagnose(diagnosis, FAULT_EMPTY, "all of its files are gone");
    SCOPED char *lock = text_format("%s/index.lock", checkout->git_directory);
    if (deleted.count * 2 > files.count || strings_contain(&deleted, "CMakeLists.txt") ||
        fs_exists(lock))
        return diagnose(diagnosis, FAULT_HALF_CLONED, "it lacks %zu of its %zu files, such as %s",
                        deleted.count, files.count, deleted.items[0]);
    return true;
}

/* `entry` is "MODE ID STAGE\tPATH". Returns PATH for a regular file that is not empty. */
static const char *path_with_content(const char *entry)
{
    /* The empty blob, under SHA-1 and under SHA-256. */
    static const char *const empty[] = {"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
                                        "473a0f4c3be8a93681a267e3b1e9a7dcda118543"};
    const char *id = strchr(entry, ' ');
    const char *tab = strchr(entry, '\t');
    if (!text_after(entry, "100") || !id || !tab || text_after(id + 1, empty[0]) ||
        text_after(id + 1, empty[1]))
        return NULL;
    return tab + 1;
}

size_t checkout_emptied_files(const struct checkout *checkout, struct strings *emptied)
{
    SCOPED_STRINGS struct strings entries = {0};
    checkout_git_records(checkout, GIT_ARGS("ls-files", "-z", "--stage"), &entries, NULL);
    size_t present = 0;
    for (size_t i = 0; i < entries.count; i++) {
        const char *name = path_with_content(entries.items[i]);
        SCOPED char *path = name ? text_format("%s/%s", checkout->path, name) : NULL;
        struct stat status;
        if (!path || lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
            continue;
        present++;
        if (!status.st_size)
            strings_add(emptied, name);
    }
    return present;
}

/* A power cut or a full disk can leave many files empty. A patch empties only a few. */
static bool has_content(const struct checkout *checkout, struct diagnosis *diagnosis)
{
    SCOPED_STRINGS struct strings emptied = {0};
    size_t present = checkout_emptied_files(checkout, &emptied);
    return emptied.count * 2 <= present ||
           diagnose(diagnosis, FAULT_HALF_CLONED,
                    "%zu of its %zu files are cut to zero bytes, such as %s", emptied.count,
                    present, emptied.items[0]);
}

char *checkout_stale_lock(const struct checkout *checkout)
{
    if (!checkout->git_directory)
        return NULL;
    SCOPED char *lock = text_format("%s/index.lock", checkout->git_directory);
    struct stat status;
    bool stale = lstat(lock, &status) == 0 && status.st_mtime <= time(NULL) - STALE_LOCK_SECONDS;
    return stale ? text_copy(lock) : NULL;
}

bool checkout_objects_are_intact(const struct checkout *checkout, struct diagnosis *diagnosis)
{
    return object_hashes_match(checkout, diagnosis) && has_objects(checkout, diagnosis);
}

bool checkout_is_intact(const struct checkout *checkout, struct diagnosis *diagnosis)
{
    return checkout_objects_are_intact(checkout, diagnosis) && has_files(checkout, diagnosis) &&
           has_content(checkout, diagnosis);
}
