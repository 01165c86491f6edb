#include "depmirror/project/cmake/syntax.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct parser {
    struct cmake_script *script;
    const char *at;
    unsigned line;
};

static void advance(struct parser *parser, const char *to)
{
    for (; parser->at < to; parser->at++)
        parser->line += *parser->at == '\n';
}

static void record_error(struct cmake_script *script, unsigned line)
{
    if (!script->bad_line)
        script->bad_line = line;
}

/* Reads [==[...]==] if that is what comes next. */
static char *read_bracket(struct parser *parser)
{
    size_t level = *parser->at == '[' ? strspn(parser->at + 1, "=") : 0;
    if (*parser->at != '[' || parser->at[level + 1] != '[')
        return NULL;
    const char *start = parser->at + level + 2;
    start += *start == '\n';
    const char *end = strchrnul(start, ']');
    while (*end && !(strspn(end + 1, "=") == level && end[level + 1] == ']'))
        end = strchrnul(end + 1, ']');
    if (!*end)
        record_error(parser->script, parser->line);
    advance(parser, *end ? end + level + 2 : end);
    return text_slice(start, (size_t)(end - start));
}

static void skip_blanks(struct parser *parser)
{
    for (;;) {
        advance(parser, parser->at + strspn(parser->at, " \t\n"));
        if (*parser->at != '#')
            return;
        parser->at++;
        SCOPED char *comment = read_bracket(parser);
        if (!comment)
            advance(parser, strchrnul(parser->at, '\n'));
    }
}

static const char *find_unescaped(const char *at, const char *stops)
{
    while (*at && !strchr(stops, *at))
        at += at[0] == '\\' && at[1] ? 2 : 1;
    return at;
}

static struct cmake_argument read_argument(struct parser *parser)
{
    char *bracket = read_bracket(parser);
    if (bracket)
        return (struct cmake_argument){bracket, CMAKE_BRACKET};
    const char *start = parser->at;
    if (*start == '"') {
        const char *end = find_unescaped(start + 1, "\"");
        advance(parser, *end ? end + 1 : end);
        return (struct cmake_argument){text_slice(start + 1, (size_t)(end - start - 1)),
                                       CMAKE_QUOTED};
    }
    const char *end = strchr("()", *start) ? start + 1 : find_unescaped(start, " \t\n()#\"");
    /* The old form -DNAME="a b" is one argument. */
    while (*end == '"' && !strchr("()", *start)) {
        const char *closing = find_unescaped(end + 1, "\"\n");
        if (*closing != '"')
            break;
        end = find_unescaped(closing + 1, " \t\n()#\"");
    }
    advance(parser, end);
    return (struct cmake_argument){text_slice(start, (size_t)(end - start)), CMAKE_UNQUOTED};
}

static void read_command(struct parser *parser)
{
    const char *end = parser->at;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    const char *opening = end + strspn(end, " \t");
    if (end == parser->at || *opening != '(') {
        record_error(parser->script, parser->line);
        advance(parser, strchrnul(parser->at, '\n'));
        return;
    }
    struct cmake_command command = {text_slice(parser->at, (size_t)(end - parser->at)),
                                    .line = parser->line};
    text_lower(command.name);
    advance(parser, opening + 1);
    size_t depth = 1;
    for (skip_blanks(parser); *parser->at; skip_blanks(parser)) {
        depth += *parser->at == '(';
        if (*parser->at == ')' && !--depth)
            break;
        ARRAY_PUSH(&command.arguments, read_argument(parser));
    }
    if (depth)
        record_error(parser->script, command.line);
    else
        parser->at++;
    ARRAY_PUSH(parser->script, command);
}

static void link_blocks(struct cmake_script *script)
{
    static const char *const openers[] = {"if",    "foreach", "while", "function",
                                          "macro", "block",   NULL};
    static const char *const branches[] = {"elseif", "else", NULL};
    SCOPED size_t *open = memory_alloc((script->count + 1) * sizeof(size_t));
    size_t depth = 0;
    for (size_t i = 0; i < script->count; i++) {
        const char *name = script->items[i].name;
        struct cmake_command *top = depth ? &script->items[open[depth - 1]] : NULL;
        const char *kind = !top ? NULL : text_is_one_of(top->name, branches) ? "if" : top->name;
        if (text_is_one_of(name, openers)) {
            open[depth++] = i;
        } else if (top && text_is_one_of(name, branches) && text_equal(kind, "if")) {
            top->next = open[depth - 1] = i;
        } else if (top && text_equal(text_after(name, "end"), kind)) {
            top->next = i;
            depth--;
        }
    }
    if (depth)
        record_error(script, script->items[open[depth - 1]].line);
}

void cmake_parse(struct cmake_script *script, const char *data, size_t length)
{
    /* Control characters are replaced, because the interpreter uses some as delimiters. */
    SCOPED char *text = memory_alloc(length + 1);
    size_t used = 0;
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)data[i] >= ' ' || data[i] == '\n' || data[i] == '\t')
            text[used++] = data[i];
        else if (data[i] != '\r')
            text[used++] = '?';

    const char *after_bom = text_after(text, "\xef\xbb\xbf");
    struct parser parser = {script, after_bom ? after_bom : text, 1};
    *script = (struct cmake_script){0};
    for (skip_blanks(&parser); *parser.at; skip_blanks(&parser))
        read_command(&parser);
    link_blocks(script);
}

void cmake_script_free(struct cmake_script *script)
{
    for (size_t i = 0; i < script->count; i++) {
        struct cmake_command *command = &script->items[i];
        for (size_t at = 0; at < command->arguments.count; at++)
            free(command->arguments.items[at].text);
        free(command->arguments.items);
        free(command->name);
    }
    free(script->items);
    *script = (struct cmake_script){0};
}
