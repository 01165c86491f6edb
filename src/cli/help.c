#include "depmirror/cli/help.h"

#include <stdio.h>
#include <string.h>

/* An option that every command accepts. `meaning` replaces its general description. */
struct shared_option {
    const char *name;
    const char *meaning;
};

#define SHARED_LIMIT 8

struct help {
    const char *command;
    const char *usage; /* What follows the command's name. */
    const char *description;
    const char *examples;
    struct shared_option shared[SHARED_LIMIT]; /* Only those that matter to this command. */
};

/* clang-format off */
#define CONFIG {.name = "--data"}, {.name = "--config"}, {.name = "--set"}
#define NETWORK {.name = "--parent-proxy"}, {.name = "--upstream-ca"}
#define OFFLINE {.name = "--offline"}

static const struct help helps[] = {
    {"run", "[OPTION...] -- COMMAND...",
     "Runs a command behind a private proxy, and records what it fetches. The content goes\n"
     "to the mirror, and the exact versions go to depmirror.lock. It needs no server.",
     "depmirror run -- ./build.sh                      # record, from a clean tree\n"
     "depmirror run --frozen --offline -- ./build.sh   # repeat with no network",
     {{"--lock", "use this lock instead of depmirror.lock"},
      {"--frozen", "allow only what the lock lists, and do not change it"},
      OFFLINE, NETWORK, CONFIG}},
    {"adopt", "[OPTION...] PATH...",
     "Fills the mirror from clones, build trees and archives that are already on disk.\n"
     "It does not change them, and it needs no network.",
     "depmirror adopt ~/Paddle third_party.tar.gz\n"
     "depmirror adopt --as https://example.org/zlib-1.3.tar.gz zlib-1.3.tar.gz",
     {{"--lock", "check files against this lock"}, CONFIG}},
    {"export", "[OPTION...] FILE",
     "Writes the lock and all its content to one archive, for a machine with no network.",
     "depmirror export deps.tar\n"
     "depmirror export --shallow deps.tar.zst\n"
     "depmirror export --since deps.tar update.tar",
     {{"--lock", "export this lock instead of depmirror.lock"}, OFFLINE, NETWORK, CONFIG}},
    {"import", "[OPTION...] FILE",
     "Verifies an archive from `depmirror export`, adds its content to the mirror, and\n"
     "writes its lock. It needs no network.",
     "depmirror import deps.tar\n"
     "depmirror run --frozen --offline -- ./build.sh",
     {{"--lock", "write the lock here instead of depmirror.lock"}, CONFIG}},
    {"sbom", "[OPTION...]",
     "Prints the lock as a software bill of materials, in CycloneDX JSON.",
     "depmirror sbom >sbom.json",
     {{"--lock", "read this lock instead of depmirror.lock"}}},
    {"check", "[OPTION...] DIR",
     "Names the missing and broken dependencies in a source tree or a build tree.\n"
     "It needs no network, and changes nothing. It exits with 1 if it finds a problem.",
     "depmirror check .",
     {{"--lock", "compare with this lock instead of depmirror.lock"}}},
    {"repair", "[OPTION...] DIR",
     "Restores the dependencies that `depmirror check` reports, from the mirror or from\n"
     "upstream. It moves what it replaces to DIR/.depmirror-saved/.",
     "depmirror repair --dry-run .\n"
     "depmirror repair .",
     {{"--lock", "use this lock instead of depmirror.lock"},
      {"--frozen", "use only what the lock lists"}, OFFLINE, NETWORK, CONFIG}},
    {"scan", "[OPTION...] DIR",
     "Lists what a source tree will fetch, from its submodules, CMake files and Meson wraps.\n"
     "It needs no network, and runs no code from the tree.",
     "depmirror scan . --platform host -DWITH_GPU=OFF",
     {{0}}},
    {"lock", "[OPTION...] DIR",
     "Scans a source tree, fetches its dependencies into the mirror, and pins them in\n"
     "depmirror.lock. If you can build the tree, `depmirror run` is more exact.",
     "depmirror lock . --platform host -DWITH_GPU=OFF",
     {{"--lock", "write this lock instead of depmirror.lock"}, OFFLINE, NETWORK, CONFIG}},
    {"serve", "[OPTION...]",
     "Runs the server in the foreground. Its status page is http://127.0.0.1:8417/-/.",
     "depmirror serve                                                      # this machine\n"
     "depmirror serve --listen 0.0.0.0:8417 --set serve.allow=10.0.0.0/8   # a team",
     {{"--lock", "serve the versions that this lock pins"}, {.name = "--frozen"},
      OFFLINE, NETWORK, CONFIG}},
    {"env", "[OPTION...]",
     "Prints shell commands that send this shell's fetches through a running server.\n"
     "Give it the same --data or --config as the server, so that it finds the CA.",
     "eval \"$(depmirror env)\"",
     {CONFIG}},
    {"setup", "git [OPTION...]",
     "Adds insteadOf rules to your global git config, so that git fetches through a running\n"
     "server. git then needs no CA. Pushes do not go through the server.",
     "depmirror setup git\n"
     "depmirror setup git --undo",
     {{.name = "--config"}}},
    {"doctor", "[OPTION...]",
     "Checks the server, the clients in this shell and this machine, and prints a fix for\n"
     "each problem. It changes nothing.",
     "depmirror doctor\n"
     "depmirror doctor --proxy http://mirror:8417",
     {{.name = "--parent-proxy"}, CONFIG}},
    {"sync", "[OPTION...] [URL...]",
     "Fetches whole repositories and files into the mirror. Without a URL or a lock, it\n"
     "refreshes everything that is mirrored or listed in the config. It suits cron.",
     "depmirror sync https://github.com/gflags/gflags\n"
     "depmirror sync --lock depmirror.lock",
     {{"--lock", "fetch what this lock pins, and report upstream's changes"},
      {"--frozen", "fetch only the pinned content"},
      {"--offline", "only check that the mirror has everything"}, NETWORK, CONFIG}},
    {"status", "[OPTION...]",
     "Lists each repository and file in the mirror, with its size, age, last use and pins.",
     "depmirror status",
     {CONFIG}},
    {"verify", "[OPTION...]",
     "Checks every repository, file and pin in the mirror for damage. It changes nothing\n"
     "without --repair.",
     "depmirror verify\n"
     "depmirror verify --repair",
     {{"--lock", "also require everything that this lock pins"}, OFFLINE, NETWORK, CONFIG}},
    {"gc", "[OPTION...]",
     "Deletes the least recently used content, until the mirror meets store.quota and\n"
     "store.floor. It never deletes pinned content.",
     "depmirror gc --dry-run --set store.quota=50G\n"
     "depmirror gc --set store.quota=50G",
     {{"--lock", "also keep what this lock pins"}, CONFIG}},
};

static const struct shared_option all_shared[SHARED_LIMIT] = {
    {.name = "--lock"}, {.name = "--frozen"}, OFFLINE, NETWORK, CONFIG};
/* clang-format on */

static void print_shared(FILE *stream, const struct shared_option shared[SHARED_LIMIT])
{
    for (size_t i = 0; i < SHARED_LIMIT && shared[i].name; i++)
        invocation_print_option(stream, shared[i].name, shared[i].meaning);
    invocation_print_option(stream, "--help", NULL);
}

static void print_examples(FILE *stream, const char *lines)
{
    fprintf(stream, "\n%s:\n", strchr(lines, '\n') ? "Examples" : "Example");
    while (*lines) {
        size_t length = strcspn(lines, "\n");
        fprintf(stream, "    %.*s\n", (int)length, lines);
        lines += length + (lines[length] == '\n');
    }
}

void help_print_overview(FILE *stream, const struct cli_command *commands, size_t count)
{
    fputs("usage: depmirror COMMAND [OPTION...]\n\n"
          "Keeps a copy of what a build fetches, so that it works again with no network.\n",
          stream);
    print_examples(stream, helps[0].examples);
    fputs("\nCommands:\n", stream);
    for (size_t i = 0; i < count; i++)
        fprintf(stream, "  %-8s  %s\n", commands[i].name, commands[i].summary);
    fputs("\nOptions of all commands:\n", stream);
    print_shared(stream, all_shared);
    fputs("\n`depmirror COMMAND --help` shows examples, and the options that matter to that "
          "command.\n",
          stream);
}

void help_print_command(const struct cli_command *command)
{
    const struct help *help = helps;
    while (help < helps + COUNT_OF(helps) && !text_equal(help->command, command->name))
        help++;
    INVARIANT(help < helps + COUNT_OF(helps));
    printf("usage: depmirror %s %s\n\n%s\n", command->name, help->usage, help->description);
    print_examples(stdout, help->examples);
    puts("\nOptions:");
    invocation_print_own_options(stdout, command);
    print_shared(stdout, help->shared);
}
