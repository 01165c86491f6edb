/*
 * Reads the files that CMake generates: scripts, and records of KEY=VALUE lines. Callers rely on
 * the commands that a script runs, because the wording of its messages changes between versions.
 */
#pragma once

#include "depmirror/base/text.h"

/* The value on the line "`key`=VALUE", without quotes. NULL if it is empty, or if `text` is NULL.
 */
char *generated_value(const char *text, const char *key);

/* Each call is a command's name in lower case, and then its arguments. */
struct generated_script {
    ARRAY_MEMBERS(struct strings);
};

#define SCOPED_SCRIPT CLEANUP(generated_script_free)

/* A file that cannot be read has no calls. */
void generated_script_read(struct generated_script *script, const char *path);
void generated_script_free(struct generated_script *script);

/*
 * Finds the first call of `command` that has the argument `word`. Returns the arguments after that
 * word, which end with NULL. Returns NULL if there is no such call.
 */
char *const *generated_script_find(const struct generated_script *script, const char *command,
                                   const char *word);
