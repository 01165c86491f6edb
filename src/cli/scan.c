/* `depmirror scan`: prints what a source tree will fetch. */
#include "depmirror/cli/output.h"

#include "depmirror/project/scan/scan.h"

#include "depmirror/project/scan/exclusions.h"
#include <stdio.h>

static const char *kind_name(const struct dependency *entry)
{
    return entry->kind == DEPENDENCY_GIT ? "git" : "file";
}

static void print_json(const struct scan *scan, const struct exclusions *exclusions)
{
    json_t *dependencies = json_array();
    json_t *unresolved = json_array();
    for (size_t i = 0; i < scan->dependencies.count; i++) {
        const struct dependency *entry = &scan->dependencies.items[i];
        SCOPED char *url = dependency_display(entry);
        json_array_append_new(dependencies,
                              json_pack("{ss so so* so* so sb ss*}", "kind", kind_name(entry),
                                        "url", json_text(url), "ref",
                                        entry->ref ? json_text(entry->ref) : NULL, "hash",
                                        entry->hash ? json_text(entry->hash) : NULL, "source",
                                        json_text(entry->source), "conditional", entry->conditional,
                                        "unused", entry->unused));
    }
    for (size_t i = 0; i < scan->unresolved.count; i++) {
        const struct unresolved *entry = &scan->unresolved.items[i];
        json_array_append_new(
            unresolved, json_pack("{so so so sb ss*}", "source", json_text(entry->source), "text",
                                  json_text(entry->text), "reason", json_text(entry->reason),
                                  "conditional", entry->conditional, "unused", entry->unused));
    }
    output_json(json_pack(
        "{so so so*}", "dependencies", dependencies, "unresolved", unresolved, "excluded",
        exclusions->patterns->count ? json_integer((json_int_t)exclusions->count) : NULL));
}

static void print_text(const struct scan *scan, const struct exclusions *exclusions)
{
    for (size_t i = 0; i < scan->dependencies.count; i++) {
        const struct dependency *entry = &scan->dependencies.items[i];
        SCOPED char *url = dependency_display(entry);
        printf("%-4s  %s%s%s  (%s%s%s%s)\n", kind_name(entry), url, entry->ref ? " " : "",
               entry->ref ? entry->ref : "", entry->source,
               entry->conditional ? ", conditional" : "", entry->unused ? "; " : "",
               entry->unused ? entry->unused : "");
    }
    bool lacks_value = false;
    for (size_t i = 0; i < scan->unresolved.count; i++) {
        const struct unresolved *entry = &scan->unresolved.items[i];
        printf("unresolved  %s: %s%s%s", entry->source, entry->text, *entry->text ? ": " : "",
               entry->reason);
        if (entry->unused)
            printf(" (%s)", entry->unused);
        printf("\n");
        lacks_value |= !entry->needs_run;
    }
    printf("%s, %zu unresolved",
           text_count(scan->dependencies.count, "dependency", "dependencies").text,
           scan->unresolved.count);
    if (exclusions->count)
        printf(", %zu excluded", exclusions->count);
    printf("%s\n", lacks_value ? "; -DNAME=VALUE gives a variable its value" : "");
}

enum exit_status command_scan(const struct invocation *invocation)
{
    CLEANUP(scan_free) struct scan scan = {0};
    struct error error;
    const char *directory = invocation_operand(invocation, "DIR", &error);
    const struct scan_options options = {&invocation->definitions,
                                         .platforms = &invocation->platforms};
    CLEANUP(exclusions_free) struct exclusions exclusions = {.patterns = &invocation->excludes};
    if (!directory || !scan_tree_with_options(&scan, directory, &options, &error))
        return output_failure(&error);
    exclusions_apply(&exclusions, &scan);
    exclusions_warn_of_unmatched(&exclusions);
    (invocation->json ? print_json : print_text)(&scan, &exclusions);
    return EXIT_OK;
}
