/* The list of commands, and the parser of their options. */
#pragma once

#include "depmirror/config/config.h"
#include "depmirror/server/client_setup.h"

#include <stdio.h>

enum exit_status {
    EXIT_OK,
    EXIT_FAILED,
    EXIT_USAGE,
};

/* Options that only some commands take. Every command takes the other options. */
enum {
    TAKES_LISTEN = 1 << 0,
    TAKES_JSON = 1 << 1,
    TAKES_PROXY = 1 << 2,
    TAKES_UNDO = 1 << 3,
    TAKES_OPERANDS = 1 << 4,
    TAKES_DEFINITIONS = 1 << 5,
    TAKES_DRY_RUN = 1 << 6,
    TAKES_UPDATE = 1 << 7,
    TAKES_SINCE = 1 << 8,
    TAKES_COMMAND = 1 << 9,
    TAKES_REPAIR = 1 << 10,
    TAKES_FORGET = 1 << 11,
    TAKES_PRIVATE = 1 << 12,
    TAKES_ADOPT = 1 << 20,
    TAKES_STRICT_CHECK = 1 << 13,
};

/* Beside those options: the command needs every fetch so far to be indexed; see catch_up.h. */
#define READS_MIRROR (1U << 31)

struct invocation {
    struct config config;
    struct strings overrides; /* "SECTION.KEY=VALUE", for config_load() */
    struct strings operands;
    struct strings command;     /* the words after "--", for a command that runs one */
    struct strings definitions; /* "NAME=VALUE", from -D */
    struct strings platforms;
    struct strings excludes;
    struct strings update_urls;
    struct strings allow_missing;
    struct strings forget;
    const char *config_file;
    const char *proxy;
    const char *since;
    const char *as;
    bool update;
    bool link;
    bool isolate;
    bool strict;
    bool dry_run;
    bool repair;
    bool private;
    bool shallow;
    bool public;
    bool json;
    bool undo;
    bool help;
};

struct cli_command {
    const char *name;
    const char *summary;
    unsigned takes;
    enum exit_status (*run)(const struct invocation *invocation);
};

/* Each is in its own file. main.c has the table of their names and options, and help.c their help.
 */
enum exit_status command_serve(const struct invocation *invocation);
enum exit_status command_run(const struct invocation *invocation);
enum exit_status command_env(const struct invocation *invocation);
enum exit_status command_setup(const struct invocation *invocation);
enum exit_status command_sync(const struct invocation *invocation);
enum exit_status command_scan(const struct invocation *invocation);
enum exit_status command_lock(const struct invocation *invocation);
enum exit_status command_check(const struct invocation *invocation);
enum exit_status command_repair(const struct invocation *invocation);
enum exit_status command_adopt(const struct invocation *invocation);
enum exit_status command_export(const struct invocation *invocation);
enum exit_status command_import(const struct invocation *invocation);
enum exit_status command_sbom(const struct invocation *invocation);
enum exit_status command_status(const struct invocation *invocation);
enum exit_status command_verify(const struct invocation *invocation);
enum exit_status command_gc(const struct invocation *invocation);
enum exit_status command_doctor(const struct invocation *invocation);

/* Parses the words after the command's name. Loads the config, unless --help is given. */
bool invocation_parse(struct invocation *invocation, const struct cli_command *command,
                      char **words, struct error *error);
void invocation_free(struct invocation *invocation);
/* Prints a line of help for each option that is special to this command. */
void invocation_print_own_options(FILE *stream, const struct cli_command *command);
/* Prints the line of help for an option. If `meaning` is NULL, it has the usual description. */
void invocation_print_option(FILE *stream, const char *name, const char *meaning);

/* Finds the address for clients: --proxy, or else the configured listener. */
bool invocation_contact(const struct invocation *invocation, struct contact *contact,
                        struct error *error);
/* The lock's path: --lock, or else depmirror.lock in the working directory. */
char *invocation_lock_path(const struct invocation *invocation);
/* Returns the only operand. Otherwise returns NULL, with an error that calls it `name`. */
const char *invocation_operand(const struct invocation *invocation, const char *name,
                               struct error *error);
