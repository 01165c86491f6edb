#include "release.h"

#include "depmirror/base/fs.h"
#include "depmirror/files/serve.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#define TEXT_LIMIT (10 << 20) /* apt's own limit for a Release or a signature. */
#define PATH_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-+~@/"

/* From RFC 4880. */
#define SIGNATURE_TAG 2
#define SIGNATURE_VERSION 4
#define TYPE_TEXT 1
#define FIXED_FIELDS 6 /* Version, type, two algorithms, and the hashed fields' length. */

static bool read_text(struct buffer *text, const struct stored_file *file, struct error *error)
{
    if (file->record.size < 0 || file->record.size > TEXT_LIMIT)
        return error_set(error, ERROR_UNSUPPORTED, "it is larger than %s",
                         text_size(TEXT_LIMIT).text);
    size_t size = (size_t)file->record.size;
    SCOPED char *data = memory_alloc(size + 1);
    if (!fs_read_at(file->fd, data, size, 0))
        return error_errno(error, "cannot read the mirror's copy");
    buffer_add(text, data, size);
    return true;
}

static void add_path(struct apt_release *release, struct apt_index *index, char *path)
{
    strings_add_owned(&index->paths, path);
    table_set(&release->by_path, path, index);
}

/* Parses a "HASH SIZE NAME" line. Skips a malformed line, and leaves it to apt to complain. */
static void add_line(struct apt_release *release, const char *algorithm, const char *line)
{
    SCOPED_STRINGS struct strings words = {0};
    uint64_t size;
    strings_split(&words, line, " \t");
    if (words.count != 3 || !text_to_number(words.items[1], &size))
        return;
    const char *hash = words.items[0];
    const char *name = text_after(words.items[2], "./") ? words.items[2] + 2 : words.items[2];
    if (hash[strspn(hash, "0123456789abcdefABCDEF")] || name[strspn(name, PATH_CHARACTERS)] ||
        strstr(name, "..") || strstr(name, "by-hash/"))
        return;
    struct apt_index *index = table_get(&release->by_path, name);
    if (!index) {
        index = NEW(struct apt_index);
        ARRAY_PUSH(&release->indexes, index);
        add_path(release, index, text_copy(name));
    }
    struct sha256 parsed;
    if (text_equal(algorithm, "SHA256") && sha256_parse(&parsed, hash)) {
        index->hash = parsed;
        index->size = size;
    }
    const char *slash = strrchr(name, '/');
    int directory = slash ? (int)(slash + 1 - name) : 0;
    add_path(release, index, text_format("%.*sby-hash/%s/%s", directory, name, algorithm, hash));
}

static void parse(struct apt_release *release)
{
    SCOPED char *text = text_copy(buffer_text(&release->text));
    const char *algorithm = NULL;
    char *rest = NULL;
    for (char *line = strtok_r(text, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        if (*line == ' ' || *line == '\t') {
            if (algorithm)
                add_line(release, algorithm, line);
            continue;
        }
        const char *by_hash = text_after_nocase(line, "Acquire-By-Hash:");
        release->by_hash |= by_hash && strcasestr(by_hash, "yes");
        algorithm = text_after_nocase(line, "SHA256:")   ? "SHA256"
                    : text_after_nocase(line, "SHA512:") ? "SHA512"
                                                         : NULL;
    }
}

bool apt_release_read(struct apt_release *release, const struct file_request *request,
                      const struct stored_file *file, struct error *error)
{
    *release = (struct apt_release){.hash = file->record.hash};
    policy_copy(&release->policy, &request->policy);
    url_copy(&release->url, &request->url);
    headers_add_all(&release->headers, &request->headers);
    if (!read_text(&release->text, file, error))
        return false;
    parse(release);
    /* The Release of an empty or very old repository lists no index, but it has a date. */
    const char *text = buffer_text(&release->text);
    return release->indexes.count || text_after(text, "Date:") || strstr(text, "\nDate:") ||
           error_set(error, ERROR_UNSUPPORTED,
                     "upstream sent something that is not a Release file");
}

void apt_release_free(struct apt_release *release)
{
    for (size_t i = 0; i < release->indexes.count; i++) {
        strings_free(&release->indexes.items[i]->paths);
        free(release->indexes.items[i]);
    }
    free(release->indexes.items);
    table_free(&release->by_path, NULL);
    buffer_free(&release->text);
    headers_free(&release->headers);
    url_free(&release->url);
    policy_free(&release->policy);
    *release = (struct apt_release){0};
}

const struct apt_index *apt_release_find(const struct apt_release *release, const char *path)
{
    const struct apt_index *index = table_get(&release->by_path, path);
    return index && index->hash.hex[0] ? index : NULL;
}

void apt_release_request(struct file_request *request, const struct apt_release *release,
                         const char *path)
{
    struct url url = release->url;
    SCOPED char *whole =
        text_format("%.*s/%s", (int)(strrchr(url.path, '/') - url.path), url.path, path);
    url.path = whole;
    file_request_init(request, &release->policy, &url, &release->headers);
    request->rules.optional = true;
    request->rules.per_client = true;
    request->rules.by_host = true;
}

static void remove_armour(struct buffer *signature)
{
    if (!text_after(buffer_text(signature), "-----BEGIN"))
        return;
    SCOPED_STRINGS struct strings lines = {0};
    SCOPED_BUFFER struct buffer digits = {0};
    strings_split(&lines, signature->data, "\r\n");
    for (size_t i = 1; i < lines.count && !strchr("=-", lines.items[i][0]); i++)
        if (!strchr(lines.items[i], ':'))
            buffer_add_text(&digits, text_trim(lines.items[i]));
    SCOPED unsigned char *bytes = memory_alloc(digits.length + 1);
    int length = EVP_DecodeBlock(bytes, (const void *)buffer_text(&digits), (int)digits.length);
    buffer_clear(signature);
    buffer_add(signature, bytes, (size_t)MAX(length, 0));
}

/* The size of the first packet's header, or 0 if the packet is not a signature. */
static size_t header_size(const unsigned char *packet)
{
    if (packet[0] == (0xc0 | SIGNATURE_TAG))
        return packet[1] < 192 ? 2 : packet[1] < 224 ? 3 : 6;
    return packet[0] >> 2 == (0x20 | SIGNATURE_TAG) ? 1 + (1U << (packet[0] & 3U)) % 8 : 0;
}

static const EVP_MD *algorithm_of(unsigned char id)
{
    return id == 8 ? EVP_sha256() : id == 9 ? EVP_sha384() : id == 10 ? EVP_sha512() : NULL;
}

static void add_signed(struct buffer *message, const struct buffer *content, bool as_text)
{
    for (size_t i = 0; i < content->length; i++) {
        if (as_text && content->data[i] == '\n' && (i == 0 || content->data[i - 1] != '\r'))
            buffer_add(message, "\r", 1);
        buffer_add(message, &content->data[i], 1);
    }
}

/*
 * A signature holds the first two bytes of the hash that it signs. So no key is needed to see that
 * it signs other content. Returns false for a signature that we cannot parse.
 */
static bool signs_other_content(const struct buffer *signature, const struct buffer *content)
{
    const unsigned char *packet = (const void *)signature->data;
    size_t header = signature->length >= 2 ? header_size(packet) : 0;
    if (!header || signature->length < header + FIXED_FIELDS)
        return false;
    const unsigned char *body = packet + header;
    size_t size = signature->length - header;
    size_t hashed = FIXED_FIELDS + (size_t)(body[4] << 8 | body[5]);
    const EVP_MD *algorithm = algorithm_of(body[3]);
    if (body[0] != SIGNATURE_VERSION || !algorithm || size < hashed + 2)
        return false;
    size_t prefix = hashed + 2 + (size_t)(body[hashed] << 8 | body[hashed + 1]);
    if (size < prefix + 2)
        return false;

    SCOPED_BUFFER struct buffer message = {0};
    const unsigned char trailer[] = {
        SIGNATURE_VERSION,    0xff, 0, (unsigned char)(hashed >> 16), (unsigned char)(hashed >> 8),
        (unsigned char)hashed};
    unsigned char hash[EVP_MAX_MD_SIZE];
    add_signed(&message, content, body[1] == TYPE_TEXT);
    buffer_add(&message, body, hashed);
    buffer_add(&message, trailer, sizeof(trailer));
    return EVP_Digest(message.data, message.length, hash, NULL, algorithm, NULL) &&
           memcmp(hash, body + prefix, 2) != 0;
}

bool apt_release_check_signature(const struct apt_release *release, const struct stored_file *file,
                                 struct error *error)
{
    SCOPED_BUFFER struct buffer signature = {0};
    if (!read_text(&signature, file, error))
        return false;
    remove_armour(&signature);
    if (!signs_other_content(&signature, &release->text))
        return true;
    error_set(error, ERROR_TRANSIENT, "Release.gpg is the signature of another Release");
    return error_hint(error, "upstream may be updating its files; try again later");
}
