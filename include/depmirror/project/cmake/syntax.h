/* Parses a CMake file into its commands. Nothing is expanded yet. */
#pragma once

#include "depmirror/base/text.h"

enum cmake_quoting {
    CMAKE_UNQUOTED,
    CMAKE_QUOTED,
    CMAKE_BRACKET,
};

struct cmake_argument {
    char *text; /* with its escapes and references; an inner parenthesis is an argument too */
    enum cmake_quoting quoting;
};

struct cmake_command {
    char *name; /* lower case */
    unsigned line;
    size_t next; /* the block's next elseif, else or end command; 0 if it has none */
    ARRAY(struct cmake_argument) arguments;
};

struct cmake_script {
    ARRAY_MEMBERS(struct cmake_command);
    unsigned bad_line; /* the line of the first syntax error, or 0; parsing continues after it */
};

void cmake_parse(struct cmake_script *script, const char *data, size_t length);
void cmake_script_free(struct cmake_script *script);
