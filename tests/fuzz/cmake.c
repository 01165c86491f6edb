/* The CMake parser, on any bytes. */
#include "depmirror/project/cmake/syntax.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cmake_script script;
    cmake_parse(&script, (const char *)data, size);
    for (size_t i = 0; i < script.count; i++) {
        const struct cmake_command *command = &script.items[i];
        INVARIANT(*command->name);
        INVARIANT(!command->next || (command->next > i && command->next < script.count));
        INVARIANT(!i || command->line >= script.items[i - 1].line);
    }
    cmake_script_free(&script);
    return 0;
}
