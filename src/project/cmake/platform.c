/* Sets the variables by which CMake tells a project what it is built for. */
#include "depmirror/project/cmake/platform.h"

#include "interpreter.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

struct platform_system {
    const char *names; /* for --platform */
    const char *cmake_name;
    const char *set;     /* the switches that are on */
    const char *unknown; /* the variables that depend on the toolchain */
    bool native;         /* it is built on a machine with the same system */
};

struct processor {
    const char *names; /* the first is the one on Linux */
    const char *windows;
    const char *apple;
    const char *android_abi;
    const char *pointer_size;
};

#define WINDOWS_VARIABLES                                                                          \
    "MSVC MSVC_IDE MSVC_VERSION MINGW MSYS CYGWIN WINCE WINDOWS_PHONE WINDOWS_STORE CMAKE_CL_64 "  \
    "CMAKE_GENERATOR_PLATFORM CMAKE_VS_PLATFORM_NAME"
#define APPLE_VARIABLES "XCODE CMAKE_OSX_ARCHITECTURES CMAKE_OSX_SYSROOT"
#define ANDROID_VARIABLES                                                                          \
    "ANDROID_ABI CMAKE_ANDROID_ARCH_ABI ANDROID_NDK ANDROID_PLATFORM ANDROID_TOOLCHAIN"
#define SYSTEM_SWITCHES "UNIX LINUX WIN32 APPLE IOS ANDROID BSD EMSCRIPTEN OHOS QNX WASI"

static const struct platform_system systems[] = {
    {"linux", "Linux", "UNIX LINUX", "", true},
    {"windows win", "Windows", "WIN32", WINDOWS_VARIABLES, true},
    {"macos darwin osx mac", "Darwin", "UNIX APPLE", APPLE_VARIABLES, true},
    {"freebsd", "FreeBSD", "UNIX BSD", "", true},
    {"android", "Android", "UNIX ANDROID", ANDROID_VARIABLES, false},
    {"ios", "iOS", "UNIX APPLE IOS", APPLE_VARIABLES, false},
};

static const struct processor processors[] = {
    {"x86_64 amd64 x64", "AMD64", "x86_64", "x86_64", "8"},
    {"aarch64 arm64 arm64-v8a", "ARM64", "arm64", "arm64-v8a", "8"},
    {"i686 i386 x86", "x86", "i386", "x86", "4"},
    {"armv7l arm armv7 armhf armeabi-v7a", "ARM", "armv7", "armeabi-v7a", "4"},
    {"riscv64", .pointer_size = "8"},
    {"loongarch64 loong64", .pointer_size = "8"},
    {"mips64", .pointer_size = "8"},
    {"ppc64le", .pointer_size = "8"},
    {"s390x", .pointer_size = "8"},
    {"sw_64", .pointer_size = "8"},
};

static bool has_word(const char *list, const char *word)
{
    SCOPED_STRINGS struct strings words = {0};
    strings_split(&words, list, " ");
    return strings_contain(&words, word);
}

static const struct processor *find_processor(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(processors); i++)
        if (has_word(processors[i].names, name))
            return &processors[i];
    return NULL;
}

bool platform_parse(struct platform *platform, const char *text, struct error *error)
{
    SCOPED char *copy = text_copy(text);
    text_lower(copy);
    char *rest = text_trim(copy);
    struct utsname host;
    *platform = (struct platform){0};
    if (text_equal(rest, "host") && uname(&host) == 0) {
        platform->system = &systems[0];
        snprintf(platform->processor, sizeof(platform->processor), "%s", host.machine);
        return true;
    }
    const char *name = strsep(&rest, "-/");
    for (size_t i = 0; i < COUNT_OF(systems); i++)
        if (has_word(systems[i].names, name))
            platform->system = &systems[i];
    const struct processor *processor = rest ? find_processor(rest) : NULL;
    if (processor)
        snprintf(platform->processor, sizeof(platform->processor), "%.*s",
                 (int)strcspn(processor->names, " "), processor->names);
    if (platform->system && (processor || !rest))
        return true;
    error_set(error, ERROR_INPUT, "--platform does not know '%s'", text);
    text_sanitize(error->cause);
    return error_hint(error,
                      "use host, all, linux, windows, macos, freebsd, android or ios; a system may "
                      "have a processor after it, as in linux-x86_64 or macos-arm64");
}

/* Uses the cache, so that a -D replaces the value. A NULL `text` says that the variable is unset.
 */
static void define(struct cmake *cmake, const char *name, const char *text)
{
    cmake_assign(cmake, cmake->cache, name, text);
}

static void define_processor(struct cmake *cmake, const struct platform *platform)
{
    const struct platform_system *system = platform->system;
    const struct processor *known = find_processor(platform->processor);
    const char *name = platform->processor;
    if (known && known->windows && has_word(system->set, "WIN32"))
        name = known->windows;
    if (known && known->apple && has_word(system->set, "APPLE"))
        name = known->apple;
    if (has_word(system->set, "BSD") && known == &processors[0])
        name = "amd64";
    if (has_word(system->set, "ANDROID") && known && known->android_abi) {
        define(cmake, "ANDROID_ABI", known->android_abi);
        define(cmake, "CMAKE_ANDROID_ARCH_ABI", known->android_abi);
        name = text_equal(name, "armv7l") ? "armv7-a" : name;
    }
    define(cmake, "CMAKE_SYSTEM_PROCESSOR", name);
    if (system->native)
        define(cmake, "CMAKE_HOST_SYSTEM_PROCESSOR", name);
    if (known)
        define(cmake, "CMAKE_SIZEOF_VOID_P", known->pointer_size);
    if (known && has_word(system->set, "WIN32"))
        define(cmake, "CMAKE_CL_64", text_equal(known->pointer_size, "8") ? "1" : "0");
}

void cmake_set_platform(struct cmake *cmake, const struct platform *platform)
{
    const struct platform_system *system = platform->system;
    SCOPED_STRINGS struct strings names = {0};
    strings_split(&names,
                  SYSTEM_SWITCHES " " WINDOWS_VARIABLES " " APPLE_VARIABLES " " ANDROID_VARIABLES,
                  " ");
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        const char *text = has_word(system->set, name) ? "1" : NULL;
        SCOPED char *of_host = text_format("CMAKE_HOST_%s", name);
        if (!has_word(system->unknown, name))
            define(cmake, name, text);
        if (system->native && has_word(SYSTEM_SWITCHES, name))
            define(cmake, of_host, text);
    }
    define(cmake, "CMAKE_SYSTEM", system->cmake_name);
    define(cmake, "CMAKE_SYSTEM_NAME", system->cmake_name);
    define(cmake, "CMAKE_CROSSCOMPILING", system->native ? "FALSE" : "TRUE");
    if (system->native) {
        define(cmake, "CMAKE_HOST_SYSTEM", system->cmake_name);
        define(cmake, "CMAKE_HOST_SYSTEM_NAME", system->cmake_name);
    }
    if (*platform->processor)
        define_processor(cmake, platform);
}
