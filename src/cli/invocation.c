#include "depmirror/cli/command.h"

#include "depmirror/base/url.h"
#include "depmirror/server/listener.h"

#include <stdio.h>
#include <string.h>

struct option {
    const char *name;
    const char *value; /* what it takes; NULL for a switch */
    const char *key;   /* the config key that it stands for, if any */
    unsigned only;     /* the commands that take it; 0 for all */
    const char *help;
};

/* clang-format off */
static const struct option options[] = {
    {"--listen", "HOST:PORT", "serve.listen", TAKES_LISTEN, "where to listen; 127.0.0.1:8417 by default"},
    {"--proxy", "URL", NULL, TAKES_PROXY, "where clients reach depmirror; from serve.listen by default"},
    {"--undo", NULL, NULL, TAKES_UNDO, "remove the rules again"},
    {"--json", NULL, NULL, TAKES_JSON, "machine-readable output"},
    {"--data", "DIR", "store.data", 0, "the mirror's directory"},
    {"--config", "FILE", NULL, 0, "the config file"},
    {"--set", "SECTION.KEY=VALUE", NULL, 0, "override one config key; repeatable"},
    {"--lock", "FILE", "lock.file", 0, "pin refs and files to this lock"},
    {"--frozen", NULL, "lock.frozen", 0, "serve what the lock lists, and refuse the rest"},
    {"--offline", NULL, "upstream.offline", 0, "never contact upstream"},
    {"--parent-proxy", "URL", "upstream.parent_proxy", 0, "reach upstream through an http or socks5 proxy"},
    {"--upstream-ca", "FILE", "upstream.ca", 0, "also trust this CA upstream"},
    {"--help", NULL, NULL, 0, "show this text"},
};
/* clang-format on */

struct parser {
    struct invocation *invocation;
    struct strings overrides;
    const char *config_file;
};

static bool applies(const struct option *option, const struct cli_command *command)
{
    return !option->only || (option->only & command->takes);
}

static void apply(struct parser *parser, const struct option *option, const char *value)
{
    struct invocation *invocation = parser->invocation;
    if (option->key)
        strings_add_owned(&parser->overrides, text_format("%s=%s", option->key, value));
    else if (text_equal(option->name, "--set"))
        strings_add(&parser->overrides, value);
    else if (text_equal(option->name, "--config"))
        parser->config_file = value;
    else if (text_equal(option->name, "--proxy"))
        invocation->proxy = value;
    invocation->json |= text_equal(option->name, "--json");
    invocation->undo |= text_equal(option->name, "--undo");
    invocation->help |= text_equal(option->name, "--help");
}

/* Moves `*words` past the option's value, if that is a word of its own. */
static bool read_option(struct parser *parser, const struct cli_command *command, char ***words,
                        struct error *error)
{
    const char *word = text_equal(**words, "-h") ? "--help" : **words;
    const char *equals = strchr(word, '=');
    SCOPED char *name = text_slice(word, strcspn(word, "="));
    const struct option *option = options;
    while (option < options + COUNT_OF(options) && !text_equal(option->name, name))
        option++;
    if (option == options + COUNT_OF(options) || !applies(option, command))
        return error_set(error, ERROR_INPUT, "%s has no option %s", command->name, name);
    if (!option->value && equals)
        return error_set(error, ERROR_INPUT, "%s takes no value", name);

    const char *value = !option->value ? "on" : equals ? equals + 1 : *++*words;
    if (!value || !*value || (!equals && text_after(value, "--")))
        return error_set(error, ERROR_INPUT, "%s needs its %s", name, option->value);
    apply(parser, option, value);
    return true;
}

static bool read_words(struct parser *parser, const struct cli_command *command, char **words,
                       struct error *error)
{
    for (bool options_over = false; *words; words++) {
        if (!options_over && text_equal(*words, "--")) {
            options_over = true;
        } else if (!options_over && **words == '-') {
            if (!read_option(parser, command, &words, error))
                return false;
        } else if (command->takes & TAKES_OPERANDS) {
            strings_add(&parser->invocation->operands, *words);
        } else {
            return error_set(error, ERROR_INPUT, "%s takes no arguments, but was given '%s'",
                             command->name, *words);
        }
    }
    return true;
}

bool invocation_parse(struct invocation *invocation, const struct cli_command *command,
                      char **words, struct error *error)
{
    *invocation = (struct invocation){0};
    struct parser parser = {.invocation = invocation};
    bool valid = read_words(&parser, command, words, error) ||
                 error_hint(error, "see `depmirror %s --help`", command->name);
    valid = valid && (invocation->help || config_load(&invocation->config, parser.config_file,
                                                      &parser.overrides, error));
    strings_free(&parser.overrides);
    if (!valid)
        error->kind = ERROR_INPUT;
    return valid;
}

void invocation_free(struct invocation *invocation)
{
    config_free(&invocation->config);
    strings_free(&invocation->operands);
}

void invocation_print_options(const struct cli_command *command)
{
    for (const struct option *option = options; option < options + COUNT_OF(options); option++) {
        SCOPED char *form = text_format("%s %s", option->name, option->value ? option->value : "");
        if (applies(option, command))
            printf("  %-24s %s\n", form, option->help);
    }
}

char *invocation_proxy_url(const struct invocation *invocation, struct error *error)
{
    SCOPED char *configured = listener_url(invocation->config.serve.listen, 0);
    const char *given = invocation->proxy ? invocation->proxy : configured;
    SCOPED char *text = text_format("%s%s", strstr(given, "://") ? "" : "http://", given);
    SCOPED_URL struct url url = {0};
    if (url_parse(&url, text, error)) {
        if (!url.tls && !url.user_info && !url.query && text_equal(url.path, "/"))
            return text_format(strchr(url.host, ':') ? "http://[%s]:%d" : "http://%s:%d", url.host,
                               url.port);
        error_set(error, ERROR_INPUT, "it is more than http://HOST:PORT");
    }
    error_hint(error, "name it as in --proxy http://127.0.0.1:8417");
    error_what(error, "cannot use that address for depmirror");
    return NULL;
}
