/* The text of --help. The manual page and the shell completions are made from it, so keep its
 * layout: a command or an option is indented by two spaces, and an example by four. */
#pragma once

#include "depmirror/cli/command.h"

void help_print_overview(FILE *stream, const struct cli_command *commands, size_t count);
/* Every command needs an entry in help.c. */
void help_print_command(const struct cli_command *command);
