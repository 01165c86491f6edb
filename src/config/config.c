#include "depmirror/config/config.h"

#include "depmirror/base/buffer.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/lines.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FILE_LIMIT (4 << 20)

enum type {
    TYPE_SWITCH,
    TYPE_NUMBER,
    TYPE_DURATION,
    TYPE_SIZE,
    TYPE_CHOICE, /* an enum, whose members are in the order of `choices` */
    TYPE_TEXT,
    TYPE_PATH,
    TYPE_WORDS, /* a list that also splits at commas and spaces */
    TYPE_LINES,
    TYPE_NAMED_PATHS,
};

struct config_key {
    const char *name;
    size_t offset;
    enum type type;
    const char *default_value;
    bool (*check)(const char *value, struct error *error);
    int64_t minimum;
    int64_t maximum; /* 0 for no limit beyond that of the type. */
    const char *choices;
};

#define KEY(member, ...)                                                                           \
    {                                                                                              \
#member, offsetof(struct config, member), __VA_ARGS__                                      \
    }

/* clang-format off */
static const struct config_key keys[] = {
    KEY(store.data,            .type = TYPE_PATH),
    KEY(store.quota,           TYPE_SIZE, .default_value = "0"),
    KEY(store.floor,           TYPE_SIZE, .default_value = "0"),
    KEY(store.reserve,         TYPE_SIZE, .default_value = "auto"),
    KEY(serve.listen,          TYPE_TEXT, "127.0.0.1:8417", .check = config_check_listen),
    KEY(serve.allow,           TYPE_WORDS, .check = config_check_network),
    KEY(serve.docker,          TYPE_SWITCH, .default_value = "off"),
    KEY(serve.loopback,        TYPE_SWITCH, .default_value = "on"),
    KEY(serve.token,           TYPE_LINES, .check = config_check_token),
    KEY(serve.names,           TYPE_WORDS, .check = config_check_host),
    KEY(serve.balancer,        TYPE_WORDS, .check = config_check_network),
    KEY(serve.tunnel,          TYPE_WORDS, .check = config_check_host),
    KEY(serve.tunnel_ports,    TYPE_WORDS, .check = config_check_port),
    KEY(serve.certificate,     .type = TYPE_PATH),
    KEY(serve.key,             .type = TYPE_PATH),
    KEY(serve.threads,         TYPE_NUMBER, "0", .maximum = 256),
    KEY(serve.connections,     TYPE_NUMBER, "4096", .minimum = 1, .maximum = 1000000),
    KEY(serve.timeout,         TYPE_DURATION, "60s", .minimum = 1),
    KEY(serve.drain,           TYPE_DURATION, .default_value = "30s"),
    KEY(serve.replay,          TYPE_SIZE, .default_value = "32M"),
    KEY(ca.certificate,        .type = TYPE_PATH),
    KEY(ca.key,                .type = TYPE_PATH),
    KEY(ca.hosts,              TYPE_WORDS, .check = config_check_host),
    KEY(log.format,            TYPE_CHOICE, "text", .choices = "text json"),
    KEY(refresh.after,         TYPE_DURATION, .default_value = "10s"),
    KEY(refresh.wait,          TYPE_DURATION, .default_value = "3s"),
    KEY(refresh.limit,         TYPE_DURATION, .default_value = "10s"),
    KEY(refresh.crawl,         TYPE_SIZE, .default_value = "200K"),
    KEY(git.backfill,          TYPE_SWITCH, .default_value = "on"),
    KEY(git.cache,             TYPE_SIZE, .default_value = "10G"),
    KEY(git.builds,            TYPE_NUMBER, "0", .maximum = 1024),
    KEY(git.bitmaps,           TYPE_SWITCH, .default_value = "on"),
    KEY(git.public_hosts,      TYPE_WORDS, .check = config_check_host),
    KEY(private.mirror,        TYPE_SWITCH, .default_value = "on"),
    KEY(private.remember,      TYPE_DURATION, .default_value = "5m"),
    KEY(private.relay,         TYPE_SWITCH, .default_value = "off"),
    KEY(lock.file,             .type = TYPE_PATH),
    KEY(lock.frozen,           TYPE_SWITCH, .default_value = "off"),
    KEY(lock.named,            .type = TYPE_NAMED_PATHS),
    KEY(lock.ask_name,         TYPE_SWITCH, .default_value = "on"),
    KEY(upstream.offline,      TYPE_SWITCH, .default_value = "off"),
    KEY(upstream.parent_proxy, TYPE_TEXT, .check = config_check_proxy),
    KEY(upstream.mirror,       TYPE_TEXT, .check = config_check_mirror),
    KEY(upstream.ca,           .type = TYPE_PATH),
    KEY(upstream.allow,        TYPE_WORDS, .check = config_check_host),
    KEY(upstream.only,         TYPE_WORDS, .check = config_check_host),
    KEY(upstream.deny,         TYPE_WORDS, .check = config_check_host),
    KEY(upstream.ignore_headers, TYPE_WORDS, .check = config_check_header),
    KEY(upstream.stall,        TYPE_DURATION, "15s", .minimum = 1),
    KEY(upstream.attempts,     TYPE_NUMBER, "5", .minimum = 1, .maximum = 1000),
    KEY(upstream.backoff,      TYPE_DURATION, .default_value = "250ms"),
    KEY(upstream.transfers,    TYPE_NUMBER, "128", .minimum = 1, .maximum = 100000),
    KEY(upstream.host_transfers, TYPE_NUMBER, "64", .minimum = 1, .maximum = 100000),
    KEY(upstream.connections,  TYPE_NUMBER, "4", .minimum = 1, .maximum = 16),
    KEY(upstream.queue,        TYPE_NUMBER, "0", .maximum = 1000000),
    KEY(fleet.misses,          TYPE_TEXT, .check = config_check_mirror),
    KEY(fleet.secret,          TYPE_TEXT, .check = config_check_token),
    KEY(bucket.url,            TYPE_TEXT, .check = config_check_bucket),
    KEY(bucket.region,         TYPE_TEXT, "us-east-1", .check = config_check_region),
    KEY(bucket.key,            TYPE_TEXT, .check = config_check_word),
    KEY(bucket.secret,         TYPE_TEXT, .check = config_check_word),
    KEY(bucket.proxy,          TYPE_TEXT, .check = config_check_proxy),
    KEY(bucket.save,           TYPE_SWITCH, .default_value = "on"),
    KEY(fallback.source,       TYPE_LINES, .check = config_check_fallback),
    KEY(fallback.crawl,        TYPE_SIZE, .default_value = "20K"),
    KEY(fallback.window,       TYPE_DURATION, "10s", .minimum = 1),
    KEY(sync.git,              TYPE_LINES, .check = config_check_repository),
    KEY(sync.file,             TYPE_LINES, .check = config_check_download),
    KEY(sync.jobs,             TYPE_NUMBER, "4", .minimum = 1, .maximum = 64),
    KEY(sync.lfs,              TYPE_CHOICE, "head", .choices = "off pins head"),
    KEY(sync.prepare,          TYPE_CHOICE, "v2", .choices = "off v2 all"),
    KEY(sync.submodules,       TYPE_CHOICE, "all", .choices = "off head all"),
};
/* clang-format on */

static const struct config_key *key_find(const char *name, struct error *error)
{
    SCOPED_BUFFER struct buffer siblings = {0};
    SCOPED_BUFFER struct buffer sections = {0};
    size_t section_length = strcspn(name, ".") + 1;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        size_t length = strcspn(keys[i].name, ".");
        if (i == 0 || strncmp(keys[i].name, keys[i - 1].name, length + 1) != 0)
            buffer_format(&sections, "%s%.*s", i ? ", " : "", (int)length, keys[i].name);
        if (strcasecmp(keys[i].name, name) == 0)
            return &keys[i];
        if (strncasecmp(keys[i].name, name, section_length) == 0)
            buffer_format(&siblings, "%s%s", siblings.length ? ", " : "", keys[i].name);
    }
    error_set(error, ERROR_INPUT, "unknown key '%s'", name);
    if (siblings.length)
        error_hint(error, "that section has %s", siblings.data);
    error_hint(error, "the sections are %s", sections.data);
    return NULL;
}

static bool key_is_list(const struct config_key *key)
{
    return key->type >= TYPE_WORDS;
}

static void key_clear(const struct config_key *key, struct config *config)
{
    void *field = (char *)config + key->offset;
    if (key_is_list(key))
        strings_free(field);
    else if (key->type == TYPE_TEXT || key->type == TYPE_PATH)
        text_replace(field, NULL);
}

static bool set_switch(bool *field, const char *value, struct error *error)
{
    static const char *const yes[] = {"on", "true", "yes", "1", NULL};
    static const char *const no[] = {"off", "false", "no", "0", NULL};
    *field = text_is_one_of(value, yes);
    return *field || text_is_one_of(value, no) ||
           error_set(error, ERROR_INPUT, "'%s' is neither on nor off", value);
}

static bool set_choice(const struct config_key *key, unsigned *field, const char *value,
                       struct error *error)
{
    SCOPED_STRINGS struct strings names = {0};
    SCOPED_BUFFER struct buffer list = {0};
    strings_split(&names, key->choices, " ");
    for (size_t i = names.count; i-- > 0;) {
        if (strcasecmp(names.items[i], value) == 0) {
            *field = (unsigned)i;
            return true;
        }
        buffer_join(&list, names.items[i], i > 1 ? ", " : i ? " or " : "", NULL);
    }
    return error_set(error, ERROR_INPUT, "'%s' is not %s", value, list.data);
}

/* Returns the multiplier for a unit, or 0 if the type has no such unit. */
static double unit_value(enum type type, const char *unit)
{
    static const struct {
        const char *names[4];
        enum type type;
        double value;
    } units[] = {
        {{""}, TYPE_NUMBER, 1},
        {{"ms"}, TYPE_DURATION, 1},
        {{"s", "sec"}, TYPE_DURATION, 1e3},
        {{"m", "min"}, TYPE_DURATION, 60e3},
        {{"h"}, TYPE_DURATION, 3600e3},
        {{"d"}, TYPE_DURATION, 86400e3},
        {{"", "B"}, TYPE_SIZE, 1},
        {{"K", "KB", "KiB"}, TYPE_SIZE, 1 << 10},
        {{"M", "MB", "MiB"}, TYPE_SIZE, 1 << 20},
        {{"G", "GB", "GiB"}, TYPE_SIZE, 1 << 30},
        {{"T", "TB", "TiB"}, TYPE_SIZE, 1LL << 40},
    };
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (units[i].type == type && text_is_one_of(unit, units[i].names))
            return units[i].value;
    return 0;
}

static bool set_quantity(const struct config_key *key, int64_t *field, const char *value,
                         struct error *error)
{
    static const char *const expected[] = {[TYPE_NUMBER] = "a whole number",
                                           [TYPE_DURATION] = "a duration such as 500ms, 10s or 2h",
                                           [TYPE_SIZE] = "a size such as 20K or 1M"};
    if (text_equal(value, "auto") && text_equal(key->default_value, "auto")) {
        *field = CONFIG_AUTO;
        return true;
    }
    size_t digits = strspn(value, key->type == TYPE_NUMBER ? "0123456789" : "0123456789.");
    char *end;
    double number = strtod(value, &end);
    double unit = text_equal(value, "0") ? 1 : unit_value(key->type, end + strspn(end, " "));
    if (!digits || end != value + digits || unit == 0)
        return error_set(error, ERROR_INPUT, "'%s' is not %s", value, expected[key->type]);
    if (number * unit < (double)key->minimum)
        return error_set(error, ERROR_INPUT, "'%s' is too small: it must be above 0", value);
    if (key->maximum && number > (double)key->maximum)
        return error_set(error, ERROR_INPUT, "'%s' is above %d", value, (int)key->maximum);
    if (number * unit > (key->type == TYPE_SIZE ? 1e16 : 1e13))
        return error_set(error, ERROR_INPUT, "'%s' is too large", value);
    *field = (int64_t)(number * unit);
    return true;
}

static bool add_words(const struct config_key *key, struct strings *field, const char *value,
                      struct error *error)
{
    size_t first = field->count;
    strings_split(field, value, ", \t");
    for (size_t i = first; i < field->count; i++) {
        text_lower(field->items[i]);
        if (!key->check(field->items[i], error))
            return false;
    }
    return true;
}

static bool add_named_path(struct strings *field, const char *value, const char *directory,
                           struct error *error)
{
    SCOPED char *name = text_slice(value, strcspn(value, " \t="));
    const char *path = value + strlen(name);
    path += strspn(path, " \t=");
    text_lower(name);
    SCOPED char *start = text_format("%s ", name);
    if (!*name || !*path || name[strspn(name, CONFIG_LOCK_NAME_CHARACTERS)] || name[0] == '.' ||
        text_equal(name, CONFIG_DEFAULT_LOCK)) {
        error_set(error, ERROR_INPUT, "expected NAME FILE, with a name of letters, digits and ._-");
        return error_hint(error, "the name '" CONFIG_DEFAULT_LOCK "' is reserved for lock.file");
    }
    for (size_t i = 0; i < field->count; i++)
        if (text_after(field->items[i], start))
            return error_set(error, ERROR_INPUT, "there is a lock named '%s' already", name);
    SCOPED char *absolute = fs_absolute(path, directory);
    strings_add_owned(field, text_format("%s%s", start, absolute));
    return true;
}

static bool set_value(const struct config_key *key, struct config *config, const char *value,
                      const char *directory, struct error *error)
{
    void *field = (char *)config + key->offset;
    if (!*value && !key->default_value) {
        key_clear(key, config);
        return true;
    }
    switch (key->type) {
    case TYPE_SWITCH:
        return set_switch(field, value, error);
    case TYPE_CHOICE:
        return set_choice(key, field, value, error);
    case TYPE_TEXT:
        text_replace(field, value);
        return key->check(value, error);
    case TYPE_PATH:
        key_clear(key, config);
        *(char **)field = fs_absolute(value, directory);
        return true;
    case TYPE_WORDS:
        return add_words(key, field, value, error);
    case TYPE_NAMED_PATHS:
        return add_named_path(field, value, directory, error);
    case TYPE_LINES:
        strings_add(field, value);
        return key->check(value, error);
    default:
        return set_quantity(key, field, value, error);
    }
}

/* Adds to a list, and replaces any other value. Relative paths start at `directory`, if given. */
static bool key_set(const struct config_key *key, struct config *config, const char *value,
                    const char *directory, struct error *error)
{
    config->upstream.stall_is_set |= key->offset == offsetof(struct config, upstream.stall);
    return set_value(key, config, value, directory, error) || error_prefix(error, "%s", key->name);
}

static void set_defaults(struct config *config)
{
    struct error error;
    *config = (struct config){0};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        INVARIANT(!keys[i].default_value ||
                  set_value(&keys[i], config, keys[i].default_value, NULL, &error));
}

void config_copy(struct config *copy, const struct config *config)
{
    *copy = *config;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        void *field = (char *)copy + keys[i].offset;
        if (keys[i].type == TYPE_TEXT || keys[i].type == TYPE_PATH)
            *(char **)field = text_copy(*(char **)field);
        if (!key_is_list(&keys[i]))
            continue;
        struct strings shared = *(struct strings *)field;
        *(struct strings *)field = (struct strings){0};
        strings_add_all(field, &shared);
    }
}

void config_free(struct config *config)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        key_clear(&keys[i], config);
}

struct reader {
    struct config *config;
    const char *directory;
    char *section;
    unsigned set_on_line[COUNT_OF(keys)];
};

/* A comment starts only after whitespace, so that a URL may contain # or ;. */
static char *without_comment(char *line)
{
    bool quoted = false;
    for (char *at = line; *at; at++) {
        quoted ^= *at == '"';
        if (!quoted && strchr("#;", *at) && (at == line || isspace((unsigned char)at[-1]))) {
            *at = '\0';
            break;
        }
    }
    return text_trim(line);
}

static char *strip_delimiters(char *text)
{
    text[strlen(text) - 1] = '\0';
    return text + 1;
}

static bool read_setting(struct reader *reader, char *line, unsigned number, struct error *error)
{
    char *equals = strchr(line, '=');
    if (!equals)
        return error_set(error, ERROR_INPUT, "expected [section] or key = value");
    *equals = '\0';
    if (!reader->section) {
        error_set(error, ERROR_INPUT, "'%s' comes before any [section]", text_trim(line));
        return error_hint(error, "put its section above it, such as [serve]");
    }
    SCOPED char *name = text_format("%s.%s", reader->section, text_trim(line));
    const struct config_key *key = key_find(name, error);
    if (!key)
        return false;

    unsigned *earlier = &reader->set_on_line[key - keys];
    if (*earlier && !key_is_list(key)) {
        error_set(error, ERROR_INPUT, "%s was already set on line %u", name, *earlier);
        return error_hint(error, "remove one of the two");
    }
    *earlier = number;

    char *value = text_trim(equals + 1);
    if (value[0] == '"' && text_ends_with(value + 1, "\""))
        value = strip_delimiters(value);
    return key_set(key, reader->config, value, reader->directory, error);
}

static bool read_line(void *context, char *line, unsigned number, struct error *error)
{
    struct reader *reader = context;
    line = without_comment(line);
    if (!*line)
        return true;
    if (line[0] != '[')
        return read_setting(reader, line, number, error);
    if (!text_ends_with(line, "]"))
        return error_set(error, ERROR_INPUT, "the section's name does not end with ]");
    text_replace(&reader->section, text_trim(strip_delimiters(line)));
    return true;
}

bool config_parse(struct config *config, const char *name, const char *data, size_t length,
                  struct error *error)
{
    set_defaults(config);
    SCOPED char *directory = fs_parent(name);
    struct reader reader = {.config = config, .directory = directory};
    bool valid = lines_each(name, data, length, false, read_line, &reader, error);
    free(reader.section);
    return valid;
}

static char *xdg_path(const char *variable, const char *under_home, const char *name)
{
    const char *base = getenv(variable);
    const char *home = getenv("HOME");
    if (base && base[0] == '/')
        return text_format("%s/%s", base, name);
    return home && *home ? text_format("%s/%s/%s", home, under_home, name) : NULL;
}

char *config_cache_directory(void)
{
    return xdg_path("XDG_CACHE_HOME", ".cache", "depmirror");
}

static char *default_file(void)
{
    static const char system_file[] = "/etc/depmirror/depmirror.conf";
    const char *named = getenv("DEPMIRROR_CONFIG");
    if (named && *named)
        return fs_absolute(named, NULL);
    SCOPED char *user_file = xdg_path("XDG_CONFIG_HOME", ".config", "depmirror/depmirror.conf");
    if (user_file && fs_exists(user_file))
        return text_copy(user_file);
    /* If we cannot read the system file, it has the service's secrets and is not meant for us. */
    return access(system_file, R_OK) == 0 ? text_copy(system_file) : NULL;
}

static bool apply_overrides(struct config *config, const struct strings *overrides,
                            struct error *error)
{
    bool replaced[COUNT_OF(keys)] = {0};
    for (size_t i = 0; i < overrides->count; i++) {
        SCOPED char *name = text_copy(overrides->items[i]);
        char *equals = strchr(name, '=');
        if (!equals)
            return error_set(error, ERROR_INPUT, "--set %s: expected SECTION.KEY=VALUE", name);
        *equals = '\0';
        const struct config_key *key = key_find(text_trim(name), error);
        if (!key)
            return false;
        if (!replaced[key - keys])
            key_clear(key, config);
        replaced[key - keys] = true;
        if (!key_set(key, config, text_trim(equals + 1), NULL, error))
            return false;
    }
    return true;
}

static bool check_related_keys(const struct config *config, struct error *error)
{
    if (config->fleet.misses && !config->fleet.secret) {
        error_set(error, ERROR_INPUT, "fleet.misses is set, and fleet.secret is not");
        return error_hint(error,
                          "make a secret with `openssl rand -hex 16`, and give it to all nodes");
    }
    if (!config->bucket.key == !config->bucket.secret)
        return true;
    error_set(error, ERROR_INPUT, "only one of bucket.key and bucket.secret is set");
    return error_hint(
        error, "set both, or set neither to use AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
}

bool config_load(struct config *config, const char *file, const struct strings *overrides,
                 struct error *error)
{
    *config = (struct config){0};
    SCOPED char *path = file ? fs_absolute(file, NULL) : default_file();
    SCOPED_BUFFER struct buffer content = {0};
    if ((path && !fs_read(path, FILE_LIMIT, &content, error)) ||
        !config_parse(config, path ? path : "/", buffer_text(&content), content.length, error))
        return error_what(error, "cannot read the config");
    if (!apply_overrides(config, overrides, error))
        return error_what(error, "bad option");
    if (!check_related_keys(config, error))
        return error_what(error, "bad config");

    if (!config->store.data)
        config->store.data = xdg_path("XDG_DATA_HOME", ".local/share", "depmirror");
    if (!config->store.data) {
        error_set(error, ERROR_INPUT, "neither HOME nor XDG_DATA_HOME is set");
        error_hint(error, "name the mirror's directory with --data DIR");
        return error_what(error, "cannot find the mirror");
    }
    return true;
}

int64_t config_short_stall(const struct config *config, int64_t stall)
{
    return MIN(stall, MAX(config->refresh.wait, 1000));
}
