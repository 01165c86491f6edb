/* Expands ${VAR}, $ENV{VAR}, $CACHE{VAR}, @VAR@ and escapes in a command's arguments. */
#include "interpreter.h"

#include <ctype.h>
#include <string.h>

/* A packed list is the filter's state, then for each word: WORD_START, 'q' or 'u', and the word. */
#define WORD_START '\37'
#define NESTING_LIMIT 16

static void append(struct cmake *cmake, struct value *value, const struct value *tail)
{
    struct value joined = {0};
    for (size_t i = 0; i < value->count; i++) {
        for (size_t at = 0; at < tail->count; at++) {
            guard when = guard_and(&cmake->guards, value->items[i].when, tail->items[at].when);
            if (when == NEVER)
                continue;
            const char *more = tail->items[at].text;
            SCOPED char *text = text_format("%s%s", value->items[i].text, more ? more : "");
            bool fits = joined.count < CANDIDATE_LIMIT && strlen(text) <= TEXT_LIMIT;
            value_add(&cmake->guards, &joined, when, fits ? text : PLACEHOLDER_TOO_MANY);
            cmake->work += 100 + strlen(text);
        }
    }
    value_free(value);
    *value = joined;
}

static void append_text(struct cmake *cmake, struct value *value, struct buffer *text)
{
    if (text->length)
        append(cmake, value, &(struct value){&(struct candidate){ALWAYS, text->data}, 1, 1});
    buffer_clear(text);
}

static void look_up(struct cmake *cmake, const char *kind, const struct candidate *name,
                    struct value *found)
{
    SCOPED_VALUE struct value value = {0};
    const struct value *source =
        cmake->macro && !*kind ? table_get(&cmake->macro->variables, name->text) : NULL;
    SCOPED char *key = text_format(text_equal(kind, "ENV") ? "ENV{%s}" : "%s", name->text);
    if (!source) {
        cmake_get(cmake, key, &value);
        source = &value;
    }
    for (size_t i = 0; i < source->count; i++) {
        const char *text = source->items[i].text;
        /* An environment variable is an override. So is a variable whose name contains one. */
        bool override = text && *text == PLACEHOLDER_UNKNOWN && placeholder_is_whole(text) &&
                        (text_equal(kind, "ENV") || strchr(key, PLACEHOLDER_OVERRIDE));
        SCOPED char *placeholder = override ? placeholder_new(PLACEHOLDER_OVERRIDE, key) : NULL;
        value_add(&cmake->guards, found,
                  guard_and(&cmake->guards, source->items[i].when, name->when),
                  placeholder ? placeholder : text);
    }
}

static const char *expand(struct cmake *cmake, const char *at, unsigned depth, struct value *value);

/* Expands the reference at `at`, if there is one, and returns what follows it. */
static const char *expand_reference(struct cmake *cmake, const char *at, unsigned depth,
                                    struct value *found)
{
    static const char *const kinds[] = {"", "ENV", "CACHE"};
    SCOPED_VALUE struct value names = {0};
    if (*at == '@' && cmake->file->is_template) {
        const char *end = at + 1;
        while (isalnum((unsigned char)*end) || *end == '_')
            end++;
        if (*end != '@' || end == at + 1)
            return NULL;
        SCOPED char *name = text_slice(at + 1, (size_t)(end - at - 1));
        cmake_get(cmake, name, found);
        return end + 1;
    }
    for (size_t i = 0; *at == '$' && depth < NESTING_LIMIT && i < COUNT_OF(kinds); i++) {
        const char *opening = text_after(at + 1, kinds[i]);
        if (!opening || *opening != '{')
            continue;
        const char *end = expand(cmake, opening + 1, depth + 1, &names);
        for (size_t each = 0; each < names.count; each++)
            look_up(cmake, kinds[i], &names.items[each], found);
        return *end ? end + 1 : end;
    }
    return NULL;
}

/* Returns the end of the text, or the closing brace if it is inside a reference. */
static const char *expand(struct cmake *cmake, const char *at, unsigned depth, struct value *value)
{
    SCOPED_BUFFER struct buffer text = {0};
    value_add(&cmake->guards, value, cmake->condition, "");
    while (*at && !(depth && *at == '}') && !cmake_over_budget(cmake)) {
        SCOPED_VALUE struct value found = {0};
        const char *after = strchr("$@", *at) ? expand_reference(cmake, at, depth, &found) : NULL;
        if (after) {
            append_text(cmake, value, &text);
            append(cmake, value, &found);
            at = after;
        } else if (at[0] == '\\' && at[1] && at[1] != ';') {
            const char *unescaped = at[1] == 'n' ? "\n" : at[1] == 't' ? "\t" : at + 1;
            buffer_add(&text, unescaped, at[1] != '\n' && at[1] != 'r');
            at += 2;
        } else {
            size_t length = 1 + strcspn(at + 1, "$@\\}");
            buffer_add(&text, at, length);
            at += length;
        }
    }
    append_text(cmake, value, &text);
    return at;
}

static char *pack(const char *before, const char *text, bool quoted, cmake_filter *filter)
{
    SCOPED_STRINGS struct strings words = {0};
    struct buffer packed = {0};
    buffer_add_text(&packed, before);
    if (quoted)
        strings_add(&words, text);
    else
        list_split(&words, text, false);
    char state = (char)(before[0] - '0');
    for (size_t i = 0; i < words.count; i++) {
        if (filter && !filter(words.items[i], &state))
            continue;
        buffer_add(&packed, (char[]){WORD_START, quoted ? 'q' : 'u'}, 2);
        buffer_add_text(&packed, words.items[i]);
    }
    packed.data[0] = (char)(state + '0');
    return buffer_take(&packed);
}

/* Returns false if the argument would make too many combinations. */
static bool add_argument(struct cmake *cmake, struct value *packed, const struct value *argument,
                         bool quoted, cmake_filter *filter)
{
    /* These commands are written in CMake, so they split a quoted list too. They do see a "". */
    bool resplit = filter && cmake_declares_dependency(cmake->command->name);
    SCOPED_VALUE struct value longer = {0};
    for (size_t i = 0; i < packed->count; i++) {
        for (size_t at = 0; at < argument->count; at++) {
            guard when = guard_and(&cmake->guards, packed->items[i].when, argument->items[at].when);
            if (when == NEVER)
                continue;
            const char *more = argument->items[at].text;
            SCOPED char *text =
                pack(packed->items[i].text, more, quoted && (!resplit || !*more), filter);
            cmake->work += 100 + strlen(text);
            value_add(&cmake->guards, &longer, when, text);
            if (strlen(text) > 4 * TEXT_LIMIT ||
                (longer.count > CANDIDATE_LIMIT && argument->count > 1))
                return false;
        }
    }
    value_free(packed);
    *packed = longer;
    longer = (struct value){0};
    return true;
}

void cmake_expand(struct cmake *cmake, cmake_filter *filter, struct value *packed)
{
    const struct cmake_command *command = cmake->command;

    value_add(&cmake->guards, packed, cmake->condition, "0");
    for (size_t i = 0; i < command->arguments.count && !cmake_over_budget(cmake); i++) {
        const struct cmake_argument *argument = &command->arguments.items[i];
        SCOPED_VALUE struct value value = {0};
        if (argument->quoting == CMAKE_BRACKET || !strpbrk(argument->text, "$@\\"))
            value_add(&cmake->guards, &value, ALWAYS, argument->text);
        else
            expand(cmake, argument->text, 0, &value);
        if (add_argument(cmake, packed, &value, argument->quoting != CMAKE_UNQUOTED, filter))
            continue;
        value_free(&value);
        value_add(&cmake->guards, &value, ALWAYS, PLACEHOLDER_TOO_MANY);
        add_argument(cmake, packed, &value, true, filter);
    }
    if (cmake_over_budget(cmake))
        value_free(packed);
}

void cmake_unpack(const char *packed, struct strings *words, struct buffer *quoted)
{
    for (const char *at = strchrnul(packed, WORD_START); at[0] && at[1];) {
        const char *end = strchrnul(at + 2, WORD_START);
        if (quoted)
            buffer_add(quoted, at + 1, 1);
        strings_add_owned(words, text_slice(at + 2, (size_t)(end - at - 2)));
        at = end;
    }
}

void cmake_apply(struct cmake *cmake, cmake_filter *filter, cmake_handler *handler)
{
    SCOPED_VALUE struct value packed = {0};
    const struct cmake_command *command = cmake->command;
    guard condition = cmake->condition;
    cmake_expand(cmake, filter, &packed);
    for (size_t i = 0; i < packed.count && !cmake_over_budget(cmake); i++) {
        SCOPED_STRINGS struct strings words = {0};
        cmake_unpack(packed.items[i].text, &words, NULL);
        cmake->condition = packed.items[i].when;
        cmake->work += 50 * words.count;
        if (words.count)
            handler(cmake, words.items, words.count);
        cmake->command = command; /* a foreach() handler runs other commands */
    }
    cmake->condition = condition;
}
