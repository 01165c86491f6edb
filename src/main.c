/* Picks the command from the arguments, or acts as a git remote helper. */
#include "depmirror/base/bundled_tools.h"
#include "depmirror/base/version.h"
#include "depmirror/cli/bypass_helper.h"
#include "depmirror/cli/help.h"
#include "depmirror/cli/output.h"
#include "depmirror/cli/remote_helper.h"

#include "depmirror/cli/catch_up.h"
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct cli_command commands[] = {
    {"run", "run a command, and record what it fetches", TAKES_COMMAND | TAKES_UPDATE, command_run},
    {"export", "write a lock and its content to one archive",
     TAKES_OPERANDS | TAKES_SINCE | TAKES_PRIVATE | READS_MIRROR, command_export},
    {"import", "add an exported archive to the mirror", TAKES_OPERANDS | READS_MIRROR,
     command_import},
    {"sbom", "print the lock as a bill of materials", TAKES_JSON | READS_MIRROR, command_sbom},
    {"check", "find the missing and broken dependencies in a tree",
     TAKES_JSON | TAKES_OPERANDS | TAKES_STRICT_CHECK, command_check},
    {"repair", "restore those dependencies",
     TAKES_JSON | TAKES_OPERANDS | TAKES_DRY_RUN | READS_MIRROR, command_repair},
    {"scan", "list what a source tree will fetch", TAKES_JSON | TAKES_OPERANDS | TAKES_DEFINITIONS,
     command_scan},
    {"lock", "mirror and pin what a source tree will fetch, without building it",
     TAKES_JSON | TAKES_OPERANDS | TAKES_DEFINITIONS | TAKES_UPDATE | READS_MIRROR, command_lock},
    {"adopt", "fill the mirror from clones and archives on the disk",
     TAKES_JSON | TAKES_OPERANDS | TAKES_DRY_RUN | TAKES_ADOPT, command_adopt},
    {"serve", "run the server", TAKES_LISTEN, command_serve},
    {"env", "print the settings that make a shell use the server", TAKES_PROXY, command_env},
    {"setup", "make git use the server", TAKES_PROXY | TAKES_UNDO | TAKES_OPERANDS, command_setup},
    {"doctor", "find out why a client does not work", TAKES_PROXY | TAKES_JSON, command_doctor},
    {"sync", "fill and refresh the mirror", TAKES_JSON | TAKES_OPERANDS | READS_MIRROR,
     command_sync},
    {"status", "list what is in the mirror", TAKES_JSON | TAKES_PRIVATE | READS_MIRROR,
     command_status},
    {"verify", "check the mirror for damage", TAKES_JSON | TAKES_REPAIR | READS_MIRROR,
     command_verify},
    {"gc", "delete old content to limit the mirror's size",
     TAKES_JSON | TAKES_DRY_RUN | TAKES_FORGET | READS_MIRROR, command_gc},
};

static enum exit_status run_command(const struct cli_command *command, char **words)
{
    CLEANUP(invocation_free) struct invocation invocation = {0};
    struct error error;
    if (!invocation_parse(&invocation, command, words, &error))
        return output_failure(&error);
    if (!invocation.help && command->takes & READS_MIRROR)
        catch_up(&invocation.config);
    if (!invocation.help)
        return command->run(&invocation);
    help_print_command(command);
    return EXIT_OK;
}

static enum exit_status dispatch(char **words)
{
    const char *name = words[0];
    if (!name) {
        help_print_overview(stderr, commands, COUNT_OF(commands));
        return EXIT_USAGE;
    }
    if (text_equal(name, "help") && words[1] && *words[1] != '-' && !text_equal(words[1], "help"))
        return dispatch((char *[]){words[1], "--help", NULL});
    if (text_equal(name, "--help") || text_equal(name, "-h") || text_equal(name, "help")) {
        help_print_overview(stdout, commands, COUNT_OF(commands));
        return EXIT_OK;
    }
    if (text_equal(name, "--version")) {
        puts("depmirror " DEPMIRROR_VERSION);
        return EXIT_OK;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (text_equal(commands[i].name, name))
            return run_command(&commands[i], words + 1);

    struct error error;
    error_set(&error, ERROR_INPUT, "there is no command '%s'", name);
    error_hint(&error, "%s`depmirror --help` lists the commands",
               *name == '-' ? "the command comes first; " : "");
    return output_failure(&error);
}

/* Otherwise a file of the store could get descriptor 1 or 2, and receive the log. */
static void fill_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close(fd);
}

int main(int count, char **words)
{
    fill_standard_descriptors();
    bundled_tools_init();
    /* Both are handled as errors of the write that causes them. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* if inherited as ignored, children's exit statuses would be lost */

    if (count > 0 && remote_helper_is_named(words[0]))
        return remote_helper_main(words);
    if (count > 0 && text_equal(basename(words[0]), BYPASS_HELPER_NAME))
        return bypass_helper_main(words);
    enum exit_status status = dispatch(words + (count > 0));
    if (status == EXIT_OK && fflush(stdout) != 0) {
        struct error error;
        error_errno(&error, "cannot write the output");
        status = output_failure(&error);
    }
    return (int)status;
}
