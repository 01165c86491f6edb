#include "depmirror/project/paths.h"

#include "depmirror/base/digest.h"
#include "depmirror/base/fs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEXT_LIMIT (256 << 20)

const char *path_within(const char *path, const char *directory)
{
    const char *rest = text_after(path, text_equal(directory, "/") ? "" : directory);
    if (!rest || (*rest && *rest != '/'))
        return NULL;
    return *rest ? rest + 1 : rest;
}

const char *path_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_is_safe_relative(const char *path)
{
    static const char *const forbidden[] = {".", "..", ".git", NULL};
    SCOPED_STRINGS struct strings names = {0};
    strings_split(&names, path, "/");
    for (size_t i = 0; i < names.count; i++)
        if (text_is_one_of(names.items[i], forbidden))
            return false;
    return names.count && *path != '/';
}

char *path_resolve(const char *path)
{
    char *real = realpath(path, NULL);
    if (real || !strchr(path, '/'))
        return real ? real : text_copy(path);
    SCOPED char *parent = fs_parent(path);
    SCOPED char *start = path_resolve(parent);
    const char *name = path_basename(path);
    if (text_equal(name, ".."))
        return fs_parent(start);
    if (!*name || text_equal(name, "."))
        return text_copy(start);
    return text_format("%s/%s", text_equal(start, "/") ? "" : start, name);
}

char *path_relative(const char *path, const char *directory)
{
    const char *rest = path_within(path, directory);
    if (rest)
        return text_copy(*rest ? rest : ".");
    SCOPED char *parent = fs_parent(directory);
    SCOPED char *onward = path_relative(path, parent);
    return text_equal(onward, ".") ? text_copy("..") : text_format("../%s", onward);
}

bool path_has_entry(const char *directory, const char *name)
{
    SCOPED char *path = text_format("%s/%s", directory, name);
    return path_entry_exists(path);
}

bool path_entry_exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

bool path_is_directory(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_is_empty(const char *path)
{
    SCOPED_STRINGS struct strings names = {0};
    fs_list(path, &names);
    return !names.count;
}

bool path_is_regular(const char *path)
{
    struct stat status;
    return path && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool path_is_empty_file(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISREG(status.st_mode) && !status.st_size;
}

bool path_is_forbidden(const char *path)
{
    return access(path, R_OK) != 0 && errno == EACCES;
}

int path_open_file(const char *path)
{
    return path_is_regular(path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
}

char *path_read(const char *path)
{
    SCOPED_FD int fd = path_open_file(path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_size > TEXT_LIMIT)
        return NULL;
    char *text = memory_alloc((size_t)status.st_size + 1);
    if (fs_read_at(fd, text, (size_t)status.st_size, 0))
        return text;
    free(text);
    return NULL;
}

bool path_hash(int fd, uint64_t length, const EVP_MD *algorithm, char *hex)
{
    unsigned char block[65536];
    unsigned size = 0;
    uint64_t at = 0;
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    INVARIANT(hash);
    if (EVP_DigestInit_ex(hash, algorithm, NULL)) {
        for (ssize_t got; (got = pread(fd, block, MIN(sizeof(block), length - at), (off_t)at)) > 0;
             at += (uint64_t)got)
            EVP_DigestUpdate(hash, block, (size_t)got);
        EVP_DigestFinal_ex(hash, block, &size);
    }
    EVP_MD_CTX_free(hash);
    hex_encode(hex, block, size);
    return size && at == length;
}

void path_walk(const char *directory, path_visitor *visit, void *context)
{
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        SCOPED struct dirent *entry = entries[i];
        const char *name = entry->d_name;
        if (text_equal(name, ".") || text_equal(name, "..") || text_equal(name, BACKUP_DIRECTORY))
            continue;
        SCOPED char *path = text_format("%s/%s", directory, name);
        bool is_directory =
            entry->d_type == DT_DIR || (entry->d_type == DT_UNKNOWN && path_is_directory(path));
        if (visit(context, path, is_directory) && is_directory)
            path_walk(path, visit, context);
    }
    free(entries);
}
