/* Finds what git, wget and curl fetch in a command line. */
#include "interpreter.h"

#include "depmirror/base/repo_name.h"

#include <string.h>

/* A word may be a whole script, as after `sh -c`. */
static void split(const char *text, struct strings *tokens)
{
    while (*text) {
        size_t length = strcspn(text, " \t\n;\"'");
        const char *chain = memmem(text, length, "&&", 2);
        if (chain)
            length = chain == text ? 2 : (size_t)(chain - text);
        if (length)
            strings_add_owned(tokens, text_slice(text, length));
        else if (*text == ';' || *text == '\n')
            strings_add(tokens, "&&");
        text += MAX(length, 1);
    }
}

/* Also matches a variable that holds the program's path, such as GIT_EXECUTABLE. */
static bool is_program(const char *word, const char *program)
{
    static const char *const endings[] = {"",     ".exe", "_executable", "_exe",  "_program",
                                          "_cmd", "_bin", "_command",    "_path", NULL};
    const char *slash = strrchr(word, '/');
    SCOPED char *name = placeholder_is_whole(word) ? text_slice(word + 1, strcspn(word + 1, "#\2"))
                                                   : text_copy(slash ? slash + 1 : word);
    const char *ending = text_after_nocase(name, program);
    return ending && text_is_one_of(ending, endings);
}

static bool is_exactly_one_of(const char *word, const char *const *choices)
{
    while (*choices && !text_equal(word, *choices))
        choices++;
    return *choices != NULL;
}

static bool is_remote(const char *word)
{
    SCOPED char *https = repo_name_https_spelling(word);
    return https || strstr(word, "://");
}

static void add(struct dependencies *found, enum dependency_kind kind, const char *url,
                const char *ref)
{
    ARRAY_PUSH(found, (struct dependency){kind, text_copy(url), .ref = text_copy(ref)});
}

/* Patch steps undo their last run with `git checkout FILE`. */
static bool looks_like_file(const char *word)
{
    static const char *const types[] = {".txt", ".cmake", ".h",  ".hpp", ".c", ".cc",
                                        ".cpp", ".cu",    ".in", ".py",  NULL};
    const char *extension = strrchr(word, '.');
    return (extension && text_is_one_of(extension, types)) || text_ends_with(word, "/") ||
           text_after(word, "./");
}

static void read_git(char *const *words, size_t count, struct dependencies *found)
{
    static const char *const with_value[] = {
        "-C",          "-c",          "-b",       "--branch",   "--depth",  "-o",
        "--origin",    "-j",          "--jobs",   "-B",         "--config", "--git-dir",
        "--work-tree", "--reference", "--filter", "--template", "--name",   NULL};
    SCOPED_STRINGS struct strings operands = {0};
    const char *branch = NULL;
    bool paths = false;
    bool recursive = false;
    for (size_t i = 0; i < count && !paths; i++) {
        if (i + 1 < count && (text_equal(words[i], "-b") || text_equal(words[i], "--branch")))
            branch = words[i + 1];
        recursive |= text_after(words[i], "--recurs") != NULL;
        if (text_after(words[i], "--branch="))
            branch = strchr(words[i], '=') + 1;
        paths =
            text_equal(words[i], "--") && operands.count && !text_equal(*operands.items, "clone");
        if (is_exactly_one_of(words[i], with_value))
            i++;
        else if (*words[i] != '-')
            strings_add(&operands, words[i]);
    }
    if (operands.count < 2)
        return;
    const char *verb = operands.items[0];
    size_t at = 1;
    while (at < operands.count && !is_remote(operands.items[at]))
        at++;
    struct dependency *last = found->count ? &found->items[found->count - 1] : NULL;
    bool fetches = text_equal(verb, "fetch") || text_equal(verb, "pull");
    if (text_equal(verb, "clone")) {
        add(found, DEPENDENCY_GIT, operands.items[at < operands.count ? at : 1], branch);
        if (!recursive)
            found->items[found->count - 1].submodules = CLONE_MAYBE_SUBMODULES;
    } else if (at < operands.count &&
               (fetches || text_equal(verb, "remote") || text_equal(verb, "submodule"))) {
        add(found, DEPENDENCY_GIT, operands.items[at], fetches ? operands.items[at + 1] : branch);
    } else if (last && last->kind == DEPENDENCY_GIT && !paths) {
        const char *ref = fetches ? operands.items[2] : operands.items[1];
        if (text_equal(verb, "submodule") && text_equal(operands.items[1], "update") &&
            operands.count == 2)
            last->submodules = recursive ? CLONE_RECURSIVE : CLONE_ONE_LEVEL;
        bool moves = fetches || text_equal(verb, "checkout") || text_equal(verb, "reset");
        if (moves && ref && !text_ends_with(ref, "HEAD") && !text_equal(ref, ".") &&
            !looks_like_file(ref))
            text_replace(&last->ref, ref);
    }
}

static void read_downloader(char *const *words, size_t count, bool is_curl,
                            struct dependencies *found)
{
    static const char *const curl_values[] = {
        "-o",      "--output", "-x", "--proxy",      "-e", "--referer",
        "-H",      "--header", "-u", "--user",       "-A", "-C",
        "--retry", "--cacert", "-m", "--output-dir", NULL};
    static const char *const wget_values[] = {
        "-O",       "--output-document", "-P", "--directory-prefix", "-o", "-e", "-t", "-T", "-U",
        "--header", "--referer",         NULL};
    static const char *const uploads[] = {"-F",   "--form", "-d", "-T", "--upload-file",
                                          "POST", "PUT",    NULL};
    const char *unknown = NULL;
    size_t before = found->count;
    for (size_t i = 0; i < count; i++)
        if (text_after(words[i], "--post") || text_after(words[i], "--data") ||
            (is_curl && is_exactly_one_of(words[i], uploads)))
            return;
    for (size_t i = 0; i < count; i++) {
        const char *word = text_after(words[i], "--url=") ? strchr(words[i], '=') + 1 : words[i];
        bool combined_flags =
            word[0] == '-' && word[1] != '-' && text_ends_with(word, is_curl ? "o" : "O");
        if (combined_flags || *word == '>' ||
            is_exactly_one_of(word, is_curl ? curl_values : wget_values))
            i++;
        else if (*word != '-' && strstr(word, "://"))
            add(found, DEPENDENCY_FILE, word, NULL);
        else if (placeholder_find(word) == word)
            unknown = word;
    }
    if (unknown && found->count == before)
        add(found, DEPENDENCY_FILE, unknown, NULL);
}

void shell_find_fetches(char *const *words, size_t count, struct dependencies *found)
{
    static const char *const separators[] = {"&&", "||", "|", "COMMAND", NULL};
    static const char *const printers[] = {"echo", "printf", "which", NULL};
    SCOPED_STRINGS struct strings tokens = {0};
    for (size_t i = 0; i < count; i++)
        split(words[i], &tokens);
    for (size_t start = 0, end = 0; start < tokens.count; start = ++end) {
        while (end < tokens.count && !is_exactly_one_of(tokens.items[end], separators))
            end++;
        for (size_t at = start; at < end && !is_exactly_one_of(tokens.items[at], printers); at++) {
            const char *word = tokens.items[at];
            if (is_program(word, "git"))
                read_git(tokens.items + at + 1, end - at - 1, found);
            else if (is_program(word, "wget") || is_program(word, "curl"))
                read_downloader(tokens.items + at + 1, end - at - 1, is_program(word, "curl"),
                                found);
            else
                continue;
            break;
        }
    }
}
