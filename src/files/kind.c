#include "depmirror/files/kind.h"

#include <ctype.h>
#include <string.h>

bool kind_is_archive(const struct url *url)
{
    static const char *const extensions[] = {
        ".7z",   ".aar",     ".apk",         ".appimage", ".bin", ".br",   ".bz2",  ".cab",
        ".ckpt", ".conda",   ".crate",       ".ddeb",     ".deb", ".dll",  ".dmg",  ".dylib",
        ".egg",  ".exe",     ".gem",         ".gguf",     ".gz",  ".h5",   ".img",  ".iso",
        ".jar",  ".lz",      ".lz4",         ".lzma",     ".msi", ".npy",  ".npz",  ".nupkg",
        ".onnx", ".parquet", ".pdiparams",   ".pdparams", ".pkg", ".pt",   ".pth",  ".rar",
        ".rpm",  ".run",     ".safetensors", ".so",       ".tar", ".tbz",  ".tbz2", ".tgz",
        ".txz",  ".tzst",    ".udeb",        ".vsix",     ".war", ".wasm", ".whl",  ".xz",
        ".z",    ".zip",     ".zst",         NULL};
    SCOPED char *path = text_copy(url->path);
    /* SourceForge puts this after the name. */
    if (text_ends_with(path, "/download"))
        *strrchr(path, '/') = '\0';
    const char *extension = strrchr(path, '.');
    return extension && text_is_one_of(extension, extensions);
}

bool kind_is_html(const struct headers *headers)
{
    return headers_have_type(headers, "text/html") ||
           headers_have_type(headers, "application/xhtml+xml");
}

bool kind_is_static_file(const struct url *url, const struct headers *headers)
{
    return !url->query && strchr(strrchr(url->path, '/'), '.') && !kind_is_html(headers) &&
           !headers_get(headers, "Location") &&
           (headers_get(headers, "ETag") || headers_get(headers, "Last-Modified"));
}

bool kind_is_document(const struct headers *headers)
{
    const char *field = headers_get(headers, "Content-Type");
    const char *disposition = headers_get(headers, "Content-Disposition");
    if (!field || (disposition && text_after_nocase(disposition, "attachment")))
        return false;
    SCOPED char *type = text_slice(field, strcspn(field, "; "));
    text_lower(type);
    return text_after(type, "text/") || text_ends_with(type, "json") ||
           text_ends_with(type, "xml") || text_ends_with(type, "yaml") ||
           text_ends_with(type, "+html") || text_ends_with(type, "/javascript");
}

bool kind_may_be_page(const char *start, size_t length)
{
    for (size_t i = 0; i < MIN(length, KIND_SAMPLE_BYTES); i++)
        if (iscntrl((unsigned char)start[i]) && !isspace((unsigned char)start[i]))
            return false;
    return true;
}

bool kind_is_page(const struct headers *headers, const char *start, size_t length)
{
    if (!kind_may_be_page(start, length))
        return false;
    SCOPED char *sample = text_slice(start, MIN(length, KIND_SAMPLE_BYTES));
    const char *text = sample + strspn(sample, "\xef\xbb\xbf \t\r\n");
    static const char *const openings[] = {"<!doctype", "<!--",  "<?xml",  "<html",  "<head",
                                           "<body",     "<meta", "<title", "<script"};
    for (size_t i = 0; i < COUNT_OF(openings); i++)
        if (text_after_nocase(text, openings[i]))
            return true;
    bool starts_with_tag = text[0] == '<' && isalpha((unsigned char)text[1]);
    return kind_is_html(headers) &&
           (starts_with_tag || strcasestr(text, "<html") || strcasestr(text, "<body"));
}

bool kind_page_error(struct error *error)
{
    return error_set(error, ERROR_UPSTREAM,
                     "upstream sent a web page in its place, perhaps a login page");
}
