#include "generated.h"

#include "depmirror/project/cmake/syntax.h"
#include "depmirror/project/paths.h"

#include <stdlib.h>
#include <string.h>

char *generated_value(const char *text, const char *key)
{
    SCOPED char *start = text_format("\n%s=", key);
    const char *line = text ? strstr(text, start) : NULL;
    const char *value = line ? line + strlen(start) : text ? text_after(text, start + 1) : NULL;
    size_t length = value ? strcspn(value, "\r\n") : 0;
    if (length > 1 && value[0] == '\'' && value[length - 1] == '\'') {
        value++;
        length -= 2;
    }
    return length ? text_slice(value, length) : NULL;
}

void generated_script_read(struct generated_script *script, const char *path)
{
    SCOPED char *text = path_read(path);
    if (!text)
        return;
    struct cmake_script parsed;
    cmake_parse(&parsed, text, strlen(text));
    for (size_t i = 0; i < parsed.count; i++) {
        const struct cmake_command *command = &parsed.items[i];
        struct strings call = {0};
        strings_add(&call, command->name);
        for (size_t at = 0; at < command->arguments.count; at++) {
            const struct cmake_argument *argument = &command->arguments.items[at];
            if (argument->quoting == CMAKE_UNQUOTED)
                strings_split(&call, argument->text, ";");
            else
                strings_add(&call, argument->text);
        }
        ARRAY_PUSH(script, call);
    }
    cmake_script_free(&parsed);
}

void generated_script_free(struct generated_script *script)
{
    for (size_t i = 0; i < script->count; i++)
        strings_free(&script->items[i]);
    free(script->items);
    *script = (struct generated_script){0};
}

char *const *generated_script_find(const struct generated_script *script, const char *command,
                                   const char *word)
{
    for (size_t i = 0; i < script->count; i++) {
        const struct strings *call = &script->items[i];
        for (size_t at = 1; at < call->count && text_equal(call->items[0], command); at++)
            if (text_equal(call->items[at], word))
                return &call->items[at + 1];
    }
    return NULL;
}
