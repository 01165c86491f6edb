#include "depmirror/project/scan/exclusions.h"

#include "depmirror/base/repo_name.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* Removes what two spellings of one URL or path may differ in. */
static char *normalise(const char *text)
{
    SCOPED char *https = repo_name_https_spelling(text);
    SCOPED char *copy = text_copy(https ? https : text);
    char *start = text_trim(copy);
    char *scheme_end = strstr(start, "://");
    start = scheme_end ? scheme_end + strlen("://") : start + (text_after(start, "./") ? 2 : 0);
    if (text_ends_with(start, "/"))
        start[strlen(start) - 1] = '\0';
    return text_slice(start, strlen(start) - (text_ends_with(start, ".git") ? strlen(".git") : 0));
}

static bool matches_components(const char *pattern, const char *text)
{
    for (const char *at = text; at; at = strchr(at, '/') ? strchr(at, '/') + 1 : NULL)
        if (fnmatch(pattern, at, FNM_LEADING_DIR | FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool match_any(struct exclusions *exclusions, const char *url, const char *source,
                      const char *name)
{
    SCOPED_STRINGS struct strings texts = {0};
    SCOPED char *without_query = text_slice(url, strcspn(url, "? "));
    const char *line = strrchr(source, ':');
    strings_add_owned(&texts, normalise(url));
    strings_add_owned(&texts, normalise(without_query));
    strings_add(&texts, source);
    strings_add_owned(&texts, text_slice(source, line ? (size_t)(line - source) : strlen(source)));
    strings_add(&texts, name ? name : "");

    bool found = false;
    for (size_t i = 0; i < exclusions->patterns->count; i++) {
        SCOPED char *pattern = normalise(exclusions->patterns->items[i]);
        for (size_t at = 0; *pattern && at < texts.count; at++) {
            if (matches_components(pattern, texts.items[at])) {
                table_set(&exclusions->matched, exclusions->patterns->items[i], exclusions);
                found = true;
            }
        }
    }
    exclusions->count += found;
    return found;
}

bool exclusions_match(struct exclusions *exclusions, const struct dependency *dependency)
{
    return match_any(exclusions, dependency->url, dependency->source,
                     dependency->path ? dependency->path : dependency->content);
}

void exclusions_apply(struct exclusions *exclusions, struct scan *scan)
{
    size_t kept = 0;
    for (size_t i = 0; i < scan->dependencies.count; i++) {
        struct dependency *entry = &scan->dependencies.items[i];
        if (exclusions_match(exclusions, entry))
            dependency_free(entry);
        else
            scan->dependencies.items[kept++] = *entry;
    }
    scan->dependencies.count = kept;

    kept = 0;
    for (size_t i = 0; i < scan->unresolved.count; i++) {
        struct unresolved *entry = &scan->unresolved.items[i];
        if (match_any(exclusions, entry->text, entry->source, entry->content))
            unresolved_free(entry);
        else
            scan->unresolved.items[kept++] = *entry;
    }
    scan->unresolved.count = kept;
}

void exclusions_warn_of_unmatched(const struct exclusions *exclusions)
{
    for (size_t i = 0; i < exclusions->patterns->count; i++) {
        const char *pattern = exclusions->patterns->items[i];
        SCOPED char *shown = url_redact(pattern);
        text_sanitize(shown);
        if (!table_get(&exclusions->matched, pattern))
            fprintf(stderr,
                    "warning: --exclude '%s' matches nothing\n"
                    "  hint: to match part of a name, put * before and after it\n",
                    shown);
    }
}

void exclusions_free(struct exclusions *exclusions)
{
    table_free(&exclusions->matched, NULL);
}
