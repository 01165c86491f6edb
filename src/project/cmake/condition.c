/* Evaluates the condition of if(), elseif() and while(). The result is a guard. */
#include "interpreter.h"

#include <stdlib.h>
#include <string.h>

#define NESTING_LIMIT 64

struct test {
    struct cmake *cmake;
    struct guards *guards;
    struct strings words;
    struct buffer quoted;
    size_t at;
    unsigned depth;
};

static bool is_number(const char *text, double *number)
{
    char *end;
    *number = strtod(text, &end);
    return *text && strchr("+-.0123456789", *text) && !*end;
}

static bool cmake_is_true(const char *text)
{
    static const char *const names[] = {"ON", "YES", "TRUE", "Y", NULL};
    double number;
    return text_is_one_of(text, names) || (is_number(text, &number) && number != 0);
}

bool cmake_is_false(const char *text)
{
    static const char *const names[] = {"",  "0",      "OFF",      "NO", "FALSE",
                                        "N", "IGNORE", "NOTFOUND", NULL};
    return text_is_one_of(text, names) || text_ends_with(text, "-NOTFOUND");
}

static guard unknown_answer(struct test *test, const char *question, const char *text)
{
    if (strstr(text, PLACEHOLDER_TOO_MANY))
        return guard_new_unknown(test->guards);
    SCOPED char *subject = text_format("%s %s", question, text + (placeholder_find(text) == text));
    return guard_choice(test->guards, subject, "");
}

static guard unknown_truth(struct test *test, const char *text)
{
    static const char *const systems[] = {"WIN32", "APPLE", "ANDROID", "LINUX"};
    for (size_t i = 0; i < COUNT_OF(systems); i++)
        if (placeholder_is_for(text, systems[i]))
            return guard_choice(test->guards, "system", systems[i]);
    if (placeholder_is_for(text, "UNIX"))
        return guard_without(test->guards, ALWAYS, guard_choice(test->guards, "system", "WIN32"));
    guard defined = unknown_answer(test, "DEFINED", text);
    return guard_and(test->guards, defined, unknown_answer(test, "true", text));
}

guard cmake_when_unset(struct cmake *cmake, const char *placeholder)
{
    struct test test = {cmake, .guards = &cmake->guards};
    SCOPED char *shown = placeholder_display(placeholder);
    return guard_without(test.guards, guard_choice(test.guards, shown, ""),
                         unknown_answer(&test, "DEFINED", placeholder));
}

/* Approximates the result so far. Otherwise each candidate's unknown would double its size. */
static guard add_case(struct guards *guards, guard result, guard when, guard is_true)
{
    return guard_or(guards, guard_approximate(guards, result), guard_and(guards, when, is_true));
}

static guard test_variable(struct test *test, const char *name, bool defined_is_enough)
{
    SCOPED_VALUE struct value value = {0};
    cmake_get(test->cmake, name, &value);
    guard result = NEVER;
    for (size_t i = 0; i < value.count; i++) {
        const char *text = value.items[i].text;
        guard is_true = text ? ALWAYS : NEVER;
        if (text && defined_is_enough)
            is_true = placeholder_is_whole(text) ? unknown_answer(test, "DEFINED", text) : ALWAYS;
        else if (text && placeholder_is_whole(text))
            is_true = unknown_truth(test, text);
        else if (text && cmake_is_false(text))
            is_true = !*text && table_get(&test->cmake->cache_defaults, name)
                          ? unknown_answer(test, "set", name)
                          : NEVER;
        result = add_case(test->guards, result, value.items[i].when, is_true);
    }
    return result;
}

static int compare_versions(const char *left, const char *right)
{
    while (*left || *right) {
        char *left_end;
        char *right_end;
        unsigned long a = strtoul(left, &left_end, 10);
        unsigned long b = strtoul(right, &right_end, 10);
        if (a != b)
            return a < b ? -1 : 1;
        left = *left_end == '.' ? left_end + 1 : "";
        right = *right_end == '.' ? right_end + 1 : "";
    }
    return 0;
}

static guard compare_known(struct test *test, const char *left, const char *operation,
                           const char *right)
{
    if (text_equal(operation, "IN_LIST")) {
        SCOPED_STRINGS struct strings members = {0};
        list_split(&members, right, true);
        return strings_contain(&members, left) ? ALWAYS : NEVER;
    }
    if (text_equal(operation, "MATCHES")) {
        struct regex_match match;
        enum regex_result result = regex_search(right, left, left, &match, &test->cmake->work);
        if (result == REGEX_MATCH && strchr(right, '('))
            cmake_set_matches(test->cmake, &match);
        return result == REGEX_GAVE_UP ? guard_new_unknown(test->guards) : result == REGEX_MATCH;
    }
    double a;
    double b;
    int order;
    if (text_after(operation, "STR") || text_after(operation, "PATH_"))
        order = strcmp(left, right);
    else if (text_after(operation, "VERSION_"))
        order = compare_versions(left, right);
    else if (is_number(left, &a) && is_number(right, &b))
        order = (a > b) - (a < b);
    else
        return NEVER;
    return strstr(operation, order < 0 ? "LESS" : order > 0 ? "GREATER" : "EQUAL") ? ALWAYS : NEVER;
}

static guard compare(struct test *test, const char *left, const char *operation, const char *right)
{
    if (text_equal(operation, "IS_NEWER_THAN") || strstr(left, PLACEHOLDER_TOO_MANY) ||
        strstr(right, PLACEHOLDER_TOO_MANY))
        return guard_new_unknown(test->guards);
    if (!placeholder_find(left) && !placeholder_find(right))
        return compare_known(test, left, operation, right);
    if (text_equal(operation, "MATCHES") && strchr(right, '('))
        cmake_set_matches(test->cmake, NULL);
    if (text_equal(operation, "STREQUAL") && !(placeholder_find(left) && placeholder_find(right))) {
        SCOPED char *subject = placeholder_display(placeholder_find(left) ? left : right);
        const char *uncertain = placeholder_find(left) ? left : right;
        return guard_choice(test->guards, strchr(uncertain, '#') ? uncertain : subject,
                            uncertain == left ? right : left);
    }
    SCOPED char *question = text_format("%s %s %s", left, operation, right);
    return unknown_answer(test, "", question);
}

/* A cache entry's default says nothing about what a user will choose. */
static bool is_cache_default(struct test *test, const char *word, const char *text)
{
    const struct cmake_command *command = test->cmake->command;
    if (word && table_get(&test->cmake->cache_defaults, word))
        return true;
    for (size_t i = 0; !word && i < command->arguments.count; i++) {
        const char *inner = text_after(command->arguments.items[i].text, "${");
        SCOPED char *name = inner ? text_slice(inner, strcspn(inner, "}")) : NULL;
        if (name && text_equal(table_get(&test->cmake->cache_defaults, name), text))
            return true;
    }
    return false;
}

/* An unquoted word is a variable's name if there is such a variable. */
static void evaluate_operand(struct test *test, size_t index, bool is_subject, bool user_chosen,
                             struct value *value)
{
    const char *word = test->words.items[index];
    SCOPED_VALUE struct value found = {0};
    bool named = test->quoted.data[index] == 'u' && !placeholder_find(word);
    bool could_be_name = *word && !strchr("0123456789", *word) && !strpbrk(word, "./ ");
    if (named)
        cmake_get(test->cmake, word, &found);
    if (!named ||
        (found.count == 1 && found.items[0].text && placeholder_is_for(found.items[0].text, word) &&
         !(is_subject && could_be_name))) {
        SCOPED char *placeholder = user_chosen && is_cache_default(test, NULL, word)
                                       ? placeholder_new(PLACEHOLDER_UNKNOWN, word)
                                       : NULL;
        value_add(test->guards, value, ALWAYS, placeholder ? placeholder : word);
        return;
    }
    SCOPED char *placeholder = user_chosen && is_cache_default(test, word, NULL)
                                   ? placeholder_new(PLACEHOLDER_UNKNOWN, word)
                                   : NULL;
    for (size_t i = 0; i < found.count; i++) {
        const char *text = found.items[i].text ? found.items[i].text : word;
        bool is_default =
            placeholder && text_equal(text, table_get(&test->cmake->cache_defaults, word));
        value_add(test->guards, value, found.items[i].when, is_default ? placeholder : text);
    }
}

static guard test_binary(struct test *test)
{
    SCOPED_VALUE struct value left = {0};
    SCOPED_VALUE struct value right = {0};
    const char *operation = test->words.items[test->at + 1];
    const char *other = test->words.items[test->at + 2];
    bool in_list = text_equal(operation, "IN_LIST");
    bool matches = text_equal(operation, "MATCHES");
    /* Compared with a word, a cache default counts as unknown. A version keeps it, for URLs. */
    bool user_chosen = *other && !strchr("0123456789", *other) && !strchr(other, '(');
    evaluate_operand(test, test->at,
                     !in_list && test->quoted.data[test->at] == 'u' &&
                         !strchr(test->cmake->command->arguments.items[0].text, '$'),
                     user_chosen, &left);
    if (matches)
        value_add(test->guards, &right, ALWAYS, other);
    else
        evaluate_operand(test, test->at + 2, in_list, in_list, &right);
    test->at += 3;

    guard condition = test->cmake->condition;
    guard result = NEVER;
    for (size_t i = 0; i < left.count; i++) {
        for (size_t at = 0; at < right.count && !cmake_over_budget(test->cmake); at++) {
            guard when = guard_and(test->guards, left.items[i].when, right.items[at].when);
            test->cmake->condition = when = guard_and(test->guards, when, condition);
            test->cmake->work += 100 + strlen(right.items[at].text);
            if (when == NEVER)
                continue;
            guard is_true = compare(test, left.items[i].text, operation, right.items[at].text);
            result = add_case(test->guards, result, when, is_true);
        }
    }
    test->cmake->condition = condition;
    return result;
}

static bool accept_word(struct test *test, const char *keyword)
{
    bool found = test->at < test->words.count && test->quoted.data[test->at] == 'u' &&
                 text_equal(test->words.items[test->at], keyword);
    test->at += found;
    return found;
}

static bool is_comparison(const char *word)
{
    static const char *const others[] = {"MATCHES", "IN_LIST", "IS_NEWER_THAN", NULL};
    return text_is_one_of(word, others) || text_ends_with(word, "EQUAL") ||
           text_ends_with(word, "LESS") || text_ends_with(word, "GREATER");
}

static guard test_expression(struct test *test);

static void note_existence(struct test *test, const char *path, guard exists)
{
    guard *known = table_get(&test->cmake->exists, path);
    if (!known)
        table_set(&test->cmake->exists, path, known = NEW(guard));
    *known = exists;
}

static guard test_term(struct test *test)
{
    static const char *const probes[] = {
        "EXISTS",     "COMMAND",     "TARGET",      "POLICY",      "TEST",          "IS_DIRECTORY",
        "IS_SYMLINK", "IS_ABSOLUTE", "IS_READABLE", "IS_WRITABLE", "IS_EXECUTABLE", NULL};
    bool negated = false;
    while (accept_word(test, "NOT"))
        negated = !negated;
    size_t left = test->words.count - test->at;
    const char *word = left ? test->words.items[test->at] : "";
    guard result;
    if (!left) {
        result = NEVER;
    } else if (test->depth < NESTING_LIMIT && accept_word(test, "(")) {
        test->depth++;
        result = test_expression(test);
        test->depth--;
        accept_word(test, ")");
    } else if (left > 2 && is_comparison(test->words.items[test->at + 1])) {
        result = test_binary(test);
    } else if (left > 1 && accept_word(test, "DEFINED")) {
        result = test_variable(test, test->words.items[test->at++], true);
    } else if (left > 1 && text_is_one_of(word, probes) && accept_word(test, word) &&
               strchr("ECTPI", *word)) {
        /* The answer may change during the build, so each test gets a new unknown. */
        result = text_equal(word, "POLICY") ? ALWAYS : guard_new_unknown(test->guards);
        if (text_equal(word, "EXISTS"))
            note_existence(test, test->words.items[test->at], result);
        test->at++;
    } else {
        bool constant = cmake_is_true(word) || cmake_is_false(word);
        result = placeholder_find(word) ? unknown_truth(test, word)
                 : constant || test->quoted.data[test->at] == 'q'
                     ? cmake_is_true(word)
                     : test_variable(test, word, false);
        test->at++;
    }
    return negated ? guard_without(test->guards, ALWAYS, result) : result;
}

/* CMake gives AND and OR the same precedence. */
static guard test_expression(struct test *test)
{
    guard result = test_term(test);
    while (!cmake_over_budget(test->cmake)) {
        if (accept_word(test, "AND"))
            result = guard_and(test->guards, result, test_term(test));
        else if (accept_word(test, "OR"))
            result = guard_or(test->guards, result, test_term(test));
        else
            break;
    }
    return result;
}

guard cmake_evaluate_condition(struct cmake *cmake)
{
    SCOPED_VALUE struct value packed = {0};
    struct guards *guards = &cmake->guards;
    guard condition = cmake->condition;
    guard result = NEVER;
    cmake->in_condition = true;
    cmake_expand(cmake, NULL, &packed);
    for (size_t i = 0; i < packed.count; i++) {
        struct test test = {cmake, .guards = guards};
        cmake_unpack(packed.items[i].text, &test.words, &test.quoted);
        cmake->condition = packed.items[i].when;
        guard is_true = test_expression(&test);
        if (test.at < test.words.count)
            is_true = guard_new_unknown(guards);
        result = add_case(guards, result, cmake->condition, is_true);
        strings_free(&test.words);
        buffer_free(&test.quoted);
    }
    cmake->in_condition = false;
    cmake->condition = condition;
    return result == condition ? condition
                               : guard_and(guards, condition, guard_approximate(guards, result));
}
