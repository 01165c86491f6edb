#include "depmirror/cli/output.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum exit_status output_failure(const struct error *error)
{
    SCOPED char *block = error_block(error);
    fputs(block, stderr);
    return error->kind == ERROR_INPUT ? EXIT_USAGE : EXIT_FAILED;
}

json_t *output_json_text(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    SCOPED char *plain = text_copy(text);
    for (char *at = plain; *at; at++)
        if ((unsigned char)*at > '~')
            *at = '?';
    return json_string(plain);
}

void output_json(json_t *document)
{
    json_dumpf(document, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(document);
}

bool output_is_interactive(void)
{
    return isatty(STDERR_FILENO);
}

/* Spaces, not escape codes, wipe the old line, so that it works on any terminal. */
void output_status_line(const char *text)
{
    static int shown;
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    int width = (size.ws_col > 1 ? size.ws_col : 80) - 1;
    int length = text ? (int)strnlen(text, (size_t)width) : 0;
    if (length || shown)
        fprintf(stderr, "\r%-*.*s\r", shown, length, text ? text : "");
    shown = length;
}
