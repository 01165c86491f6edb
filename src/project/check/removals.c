#include "removals.h"

#include "depmirror/base/buffer.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

/* How many variables may stand between a command and the path. */
#define VARIABLE_DEPTH 3
/* Bounds the work for one build file. */
#define WORK_LIMIT 5000000

struct reader {
    struct strings words; /* also "(", ")", and "" for an empty text; ";" ends a shell command */
    struct strings *patterns;
    size_t work;
};

/* Make's $(NAME) stays inside its word. */
static size_t word_length(const char *text)
{
    const char *at = text;
    while (*at && !strchr(" \t\r\n();\"'\\", *at)) {
        size_t name = text_after(at, "$(") ? strcspn(at, ")\n") : 0;
        at += at[name] == ')' ? name + 1 : 1;
    }
    return (size_t)(at - text);
}

/* A line ends a shell command, but not the arguments of a CMake command. */
static void split(struct strings *words, const char *text)
{
    bool in_arguments = false;
    for (size_t length; *text; text += MAX(length, 1)) {
        length = word_length(text);
        if (length || *text == '(' || *text == ')')
            strings_add_owned(words, text_slice(text, MAX(length, 1)));
        else if (text_after(text, "\"\""))
            strings_add(words, "");
        else if (text_after(text, "\\\n"))
            length = 2;
        else if (*text == ';' || (*text == '\n' && !in_arguments))
            strings_add(words, ";");
        in_arguments = *text == '(' || (in_arguments && *text != ')');
    }
}

/* Where the operands that start at `at` end. A word such as INSTALL_COMMAND starts other ones. */
static size_t operands_end(const struct strings *words, size_t at)
{
    static const char *const ends[] = {")", "(", ";", "&&", "||", "|", NULL};
    while (at < words->count && !text_is_one_of(words->items[at], ends) &&
           !text_ends_with(words->items[at], "COMMAND") &&
           !text_equal(words->items[at], "WORKING_DIRECTORY"))
        at++;
    return at;
}

/* Keeps what follows the last directory that is not known. A variable in the name becomes "*". */
static void add_pattern(struct strings *patterns, const char *operand)
{
    SCOPED_STRINGS struct strings parts = {0};
    SCOPED_BUFFER struct buffer pattern = {0};
    strings_split(&parts, operand, "/");
    for (size_t i = 0; i < parts.count; i++) {
        const char *part = parts.items[i];
        if (i + 1 < parts.count && (strpbrk(part, "$<@") || !part[strspn(part, ".")])) {
            buffer_clear(&pattern);
            continue;
        }
        buffer_add(&pattern, "/", 1);
        for (const char *at = part; *at; at++) {
            buffer_add(&pattern, strchr("$<", *at) ? "*" : at, 1);
            if (strchr("$<", *at))
                at += strcspn(at + 1, "})>") + (strpbrk(at, "})>") != NULL);
        }
    }
    const char *text = buffer_text(&pattern);
    /* Without a letter or a digit, it would match nearly everything. */
    for (const char *at = text; *at; at++) {
        if (isalnum((unsigned char)*at)) {
            strings_add_owned(patterns, text_format("*%s", text));
            return;
        }
    }
}

static void add_operand(struct reader *reader, const char *operand, unsigned depth)
{
    static const char *const setters[] = {"set", "foreach", NULL};
    static const char *const modes[] = {"GLOB", "GLOB_RECURSE", "APPEND", NULL};
    const struct strings *words = &reader->words;
    if (*operand == '-' || reader->work++ > WORK_LIMIT)
        return;
    if (!text_after(operand, "${") || strcspn(operand, "}") + 1 != strlen(operand)) {
        add_pattern(reader->patterns, operand);
        return;
    }
    SCOPED char *name = text_slice(operand + 2, strlen(operand) - 3);
    reader->work += words->count;
    for (size_t i = 2; depth < VARIABLE_DEPTH && i < words->count; i++) {
        if (!text_equal(words->items[i], name) || !(text_is_one_of(words->items[i - 2], setters) ||
                                                    text_is_one_of(words->items[i - 1], modes)))
            continue;
        for (size_t at = i + 1, end = operands_end(words, at); at < end; at++)
            add_operand(reader, words->items[at], depth + 1);
    }
}

void removals_read_build_file(struct strings *patterns, const char *text)
{
    static const char *const deleters[] = {"rm",
                                           "@rm",
                                           "-rm",
                                           "/bin/rm",
                                           "$(RM)",
                                           "unlink",
                                           "remove",
                                           "remove_recurse",
                                           "remove_directory",
                                           "truncate",
                                           NULL};
    static const char *const movers[] = {"mv", "@mv", "rename", NULL};
    struct reader reader = {.patterns = patterns};
    struct strings *words = &reader.words;
    split(words, text);
    for (size_t i = 0; i < words->count; i++) {
        const char *verb = words->items[i];
        bool moves = text_is_one_of(verb, movers);
        if (text_equal(verb, "WRITE") && i + 3 < words->count && !*words->items[i + 2] &&
            text_equal(words->items[i + 3], ")"))
            add_operand(&reader, words->items[i + 1], 0);
        if (!moves && !text_is_one_of(verb, deleters))
            continue;
        /* The last operand of a move is its target. */
        size_t end = operands_end(words, i + 1);
        for (; i + 1 + moves < end; i++)
            add_operand(&reader, words->items[i + 1], 0);
    }
    strings_free(words);
}

void removals_read_patch(struct strings *patterns, const char *text)
{
    SCOPED_STRINGS struct strings lines = {0};
    strings_split(&lines, text, "\r\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *next = i + 1 < lines.count ? lines.items[i + 1] : "";
        const char *old = text_after(lines.items[i], "rename from ");
        if (text_after(next, "+++ /dev/null") && text_after(lines.items[i], "--- "))
            old = lines.items[i] + strlen("--- ");
        if (text_after(next, "deleted file mode"))
            old = strstr(lines.items[i], " b/") ? strstr(lines.items[i], " b/") + 1 : NULL;
        if (!old)
            continue;
        SCOPED char *path = text_slice(old, strcspn(old, "\t"));
        add_pattern(patterns, path + (text_after(path, "a/") || text_after(path, "b/") ? 2 : 0));
    }
}

enum removal removals_match(const struct strings *patterns, const char *path)
{
    enum removal best = REMOVAL_NONE;
    for (size_t i = 0; i < patterns->count && best != REMOVAL_NAMED; i++) {
        const char *pattern = patterns->items[i];
        if (!strpbrk(pattern + 1, "*?[")) {
            best = text_ends_with(path, pattern + 1) ? REMOVAL_NAMED : best;
            continue;
        }
        for (const char *at = path; at; at = strchr(at + 1, '/'))
            if (fnmatch(pattern + 1, at, FNM_PATHNAME) == 0)
                best = REMOVAL_MAYBE;
    }
    return best;
}
