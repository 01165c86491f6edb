#include "depmirror/cli/command.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/url.h"
#include "depmirror/lock/lock.h"
#include "depmirror/server/listener.h"

#include <stdio.h>
#include <string.h>

enum option_type {
    OPTION_KEY, /* stands for a config key */
    OPTION_SET,
    OPTION_FLAG, /* the rest set a member of the invocation */
    OPTION_TEXT,
    OPTION_LIST,
};

struct option {
    const char *name;
    const char *value; /* its argument's name; NULL for a switch */
    unsigned only;     /* the commands that take it; 0 for all */
    const char *help;
    enum option_type type;
    const char *key;
    size_t offset;
};

#define KEY(name) OPTION_KEY, .key = (name)
#define MEMBER(type, member) type, .offset = offsetof(struct invocation, member)

/* clang-format off */
static const struct option options[] = {
    {"--listen", "HOST:PORT", TAKES_LISTEN, "listen on this address (default: 127.0.0.1:8417)",
     KEY("serve.listen")},
    {"--docker", NULL, TAKES_LISTEN, "also serve this machine's Docker and Podman containers",
     KEY("serve.docker")},
    {"--proxy", "URL", TAKES_PROXY, "the server's address (default: from serve.listen)",
     MEMBER(OPTION_TEXT, proxy)},
    {"--undo", NULL, TAKES_UNDO, "remove the rules", MEMBER(OPTION_FLAG, undo)},
    {"--update", NULL, TAKES_UPDATE, "replace the existing pins; use --update=URL for only one dependency",
     MEMBER(OPTION_FLAG, update)},
    {"--link", NULL, TAKES_COMMAND, "with --frozen, make full clones faster by using hard links",
     MEMBER(OPTION_FLAG, link)},
    {"--isolate", NULL, TAKES_COMMAND, "block all network access except through depmirror",
     MEMBER(OPTION_FLAG, isolate)},
    {"--strict", NULL, TAKES_COMMAND, "exit with 1 if a fetch failed, even if the command succeeded", MEMBER(OPTION_FLAG, strict)},
    {"--allow-missing", "PATTERN", TAKES_COMMAND, "do not count matching URLs as failed, such as '*.sig'; repeatable",
     MEMBER(OPTION_LIST, allow_missing)},
    {"-D", "NAME=VALUE", TAKES_DEFINITIONS, "set a CMake variable; repeatable",
     MEMBER(OPTION_LIST, definitions)},
    {"--platform", "NAME", TAKES_DEFINITIONS, "only what this platform needs: host, linux-aarch64 and so on; repeatable",
     MEMBER(OPTION_LIST, platforms)},
    {"--exclude", "PATTERN", TAKES_DEFINITIONS, "skip matching URLs, files or names, such as '*.zip'; repeatable",
     MEMBER(OPTION_LIST, excludes)},
    {"--strict", NULL, TAKES_STRICT_CHECK, "also fail if a dependency cannot be checked, or if none is found",
     MEMBER(OPTION_FLAG, strict)},
    {"--dry-run", NULL, TAKES_DRY_RUN, "show what would be done, and change nothing", MEMBER(OPTION_FLAG, dry_run)},
    {"--private", NULL, TAKES_PRIVATE, "include content that needs credentials", MEMBER(OPTION_FLAG, private)},
    {"--repair", NULL, TAKES_REPAIR, "move damaged files away, and fetch them again", MEMBER(OPTION_FLAG, repair)},
    {"--forget", "FILE", TAKES_FORGET, "stop protecting what this lock pins; repeatable",
     MEMBER(OPTION_LIST, forget)},
    {"--since", "FILE", TAKES_SINCE, "leave out what this earlier export contains", MEMBER(OPTION_TEXT, since)},
    {"--shallow", NULL, TAKES_SINCE, "leave out git history that the build did not fetch",
     MEMBER(OPTION_FLAG, shallow)},
    {"--as", "URL", TAKES_ADOPT, "the URL that the bundle, repository or file came from",
     MEMBER(OPTION_TEXT, as)},
    {"--public", NULL, TAKES_ADOPT, "serve it to all clients, even before upstream confirms it",
     MEMBER(OPTION_FLAG, public)},
    {"--json", NULL, TAKES_JSON, "print JSON", MEMBER(OPTION_FLAG, json)},
    {"--data", "DIR", 0, "the mirror's directory (default: ~/.local/share/depmirror)", KEY("store.data")},
    {"--config", "FILE", 0, "the config file (default: ~/.config/depmirror/depmirror.conf)", MEMBER(OPTION_TEXT, config_file)},
    {"--set", "SECTION.KEY=VALUE", 0, "set a config key; repeatable", .type = OPTION_SET},
    {"--lock", "FILE", 0, "the lock file, which pins commits and file hashes", KEY("lock.file")},
    {"--frozen", NULL, 0, "allow only what the lock lists", KEY("lock.frozen")},
    {"--offline", NULL, 0, "never contact upstream", KEY("upstream.offline")},
    {"--parent-proxy", "URL", 0, "reach the internet through this http or socks5 proxy",
     KEY("upstream.parent_proxy")},
    {"--upstream-ca", "FILE", 0, "also trust this CA for upstream's certificates", KEY("upstream.ca")},
    {"--help", NULL, 0, "show this text", MEMBER(OPTION_FLAG, help)},
};
/* clang-format on */

struct parser {
    struct invocation *invocation;
    const struct cli_command *command;
    char **words; /* the first is the one being read */
};

static bool applies(const struct option *option, const struct cli_command *command)
{
    return !option->only || (option->only & command->takes);
}

static void apply(struct parser *parser, const struct option *option, const char *value)
{
    void *member = (char *)parser->invocation + option->offset;
    switch (option->type) {
    case OPTION_KEY:
        strings_add_owned(&parser->invocation->overrides,
                          text_format("%s=%s", option->key, value ? value : "on"));
        break;
    case OPTION_SET:
        strings_add(&parser->invocation->overrides, value);
        break;
    case OPTION_FLAG:
        *(bool *)member = true;
        break;
    case OPTION_TEXT:
        *(const char **)member = value;
        break;
    case OPTION_LIST:
        strings_add(member, value);
        break;
    }
}

static bool read_option(struct parser *parser, struct error *error)
{
    const char *word = text_equal(*parser->words, "-h") ? "--help" : *parser->words;
    bool is_short = word[1] && word[1] != '-';
    size_t length = is_short ? 2 : strcspn(word, "=");
    const char *value = word[length] ? word + length + !is_short : NULL;
    SCOPED char *name = text_slice(word, length);
    const struct option *option = options;
    while (option < options + COUNT_OF(options) &&
           !(text_equal(option->name, name) && applies(option, parser->command)))
        option++;
    if (option == options + COUNT_OF(options))
        return error_set(error, ERROR_INPUT, "%s has no option %s", parser->command->name, name);

    if (value && option->only == TAKES_UPDATE)
        strings_add(&parser->invocation->update_urls, value);
    else if (value && !option->value)
        return error_set(error, ERROR_INPUT, "%s takes no value", name);
    if (option->value && !value && parser->words[1] && !text_after(parser->words[1], "--"))
        value = *++parser->words;
    if (option->value && (!value || !*value))
        return error_set(error, ERROR_INPUT, "%s needs a value: %s", name, option->value);
    apply(parser, option, value);
    return true;
}

static bool read_words(struct parser *parser, struct error *error)
{
    const struct cli_command *command = parser->command;
    struct invocation *invocation = parser->invocation;
    bool runs = command->takes & TAKES_COMMAND;
    for (bool options_over = false; *parser->words; parser->words++) {
        const char *word = *parser->words;
        bool is_url = invocation->update && (strstr(word, "://") || text_after(word, "git@"));
        if (!options_over && text_equal(word, "--")) {
            options_over = true;
        } else if (!options_over && *word == '-') {
            if (!read_option(parser, error))
                return false;
        } else if (!options_over && is_url) {
            strings_add(&invocation->update_urls, word);
        } else if (runs || (command->takes & TAKES_OPERANDS)) {
            strings_add(runs ? &invocation->command : &invocation->operands, word);
            options_over |= runs;
        } else {
            return error_set(error, ERROR_INPUT, "%s takes no arguments, but was given '%s'",
                             command->name, word);
        }
    }
    return true;
}

bool invocation_parse(struct invocation *invocation, const struct cli_command *command,
                      char **words, struct error *error)
{
    *invocation = (struct invocation){0};
    struct parser parser = {invocation, command, .words = words};
    bool valid =
        read_words(&parser, error) || error_hint(error, "see `depmirror %s --help`", command->name);
    valid = valid && (invocation->help || config_load(&invocation->config, invocation->config_file,
                                                      &invocation->overrides, error));
    if (!valid)
        error->kind = ERROR_INPUT;
    return valid;
}

void invocation_free(struct invocation *invocation)
{
    config_free(&invocation->config);
    strings_free(&invocation->overrides);
    strings_free(&invocation->operands);
    strings_free(&invocation->command);
    strings_free(&invocation->definitions);
    strings_free(&invocation->platforms);
    strings_free(&invocation->excludes);
    strings_free(&invocation->update_urls);
    strings_free(&invocation->allow_missing);
    strings_free(&invocation->forget);
}

static void print_option(FILE *stream, const struct option *option, const char *meaning)
{
    SCOPED char *form = text_format("%s %s", option->name, option->value ? option->value : "");
    fprintf(stream, "  %-24s %s\n", form, meaning ? meaning : option->help);
}

void invocation_print_own_options(FILE *stream, const struct cli_command *command)
{
    for (const struct option *option = options; option < options + COUNT_OF(options); option++)
        if (option->only & command->takes)
            print_option(stream, option, NULL);
}

void invocation_print_option(FILE *stream, const char *name, const char *meaning)
{
    for (const struct option *option = options; option < options + COUNT_OF(options); option++)
        if (text_equal(option->name, name))
            print_option(stream, option, meaning);
}

static bool read_contact(struct contact *contact, const struct url *url, struct error *error)
{
    const char *name = url->user_info ? url->user_info : "";
    size_t length = strspn(name, CONFIG_TOKEN_CHARACTERS);
    const char *token = name + length + (name[length] == ':');
    if (token[strspn(token, CONFIG_TOKEN_CHARACTERS)] || url->query || !text_equal(url->path, "/"))
        return error_set(error, ERROR_INPUT,
                         "it does not have the form http://[LOCK[:TOKEN]@]HOST:PORT");
    contact->lock = length ? text_slice(name, length) : NULL;
    contact->token = *token && !text_equal(token, "x") ? text_copy(token) : NULL;
    contact->url = text_format(strchr(url->host, ':') ? "%s://[%s]:%d" : "%s://%s:%d",
                               url->tls ? "https" : "http", url->host, url->port);
    return true;
}

bool invocation_contact(const struct invocation *invocation, struct contact *contact,
                        struct error *error)
{
    const struct config *config = &invocation->config;
    SCOPED char *configured = listener_url(config->serve.listen, 0);
    const char *given = invocation->proxy ? invocation->proxy : configured;
    SCOPED char *text = text_format("%s%s", strstr(given, "://") ? "" : "http://", given);
    SCOPED_URL struct url url = {0};
    if (!url_parse(&url, text, error) || !read_contact(contact, &url, error)) {
        error_hint(error, "for example: --proxy http://127.0.0.1:8417");
        return error_what(error, "cannot use that address for depmirror");
    }
    if (!invocation->proxy && !config->serve.loopback && config->serve.token.count)
        contact->token = text_copy(config->serve.token.items[0]);
    return true;
}

char *invocation_lock_path(const struct invocation *invocation)
{
    const char *named = invocation->config.lock.file;
    return fs_absolute(named ? named : LOCK_DEFAULT_NAME, NULL);
}

const char *invocation_operand(const struct invocation *invocation, const char *name,
                               struct error *error)
{
    if (invocation->operands.count == 1)
        return invocation->operands.items[0];
    error_set(error, ERROR_INPUT, "expected one %s, but got %zu", name, invocation->operands.count);
    error_hint(error, "see --help");
    return NULL;
}
