#include "contents.h"

#include <stdlib.h>
#include <string.h>

static char *key_within(const struct placement *project, const char *name)
{
    return text_format("%s\n%s", project->run, name);
}

static char *position_within(const struct placement *project, unsigned event)
{
    return text_format("%s.%010u", project->populated, event);
}

struct placement placement_at_top(const char *run, const char *needed_if)
{
    return (struct placement){text_copy(run), .populated = text_copy(""), true,
                              text_copy(needed_if)};
}

struct placement placement_within(const struct placement *project, const struct scan *scan,
                                  const char *content, const char *unused)
{
    for (size_t i = 0; content && i < scan->contents.count; i++) {
        const struct content *each = &scan->contents.items[i];
        if (text_equal(each->name, content))
            return (struct placement){text_copy(project->run),
                                      key_within(project, content),
                                      position_within(project, each->first_declared_at),
                                      position_within(project, each->populated_at),
                                      project->certain && each->always_added,
                                      unused == NOT_POPULATED ? key_within(project, content)
                                                              : text_copy(project->needed_if)};
    }
    return (struct placement){.needed_if = text_copy(project->needed_if)};
}

struct placement placement_of_subdirectory(const struct placement *project, unsigned event)
{
    return (struct placement){text_copy(project->run), .populated = position_within(project, event),
                              .needed_if = text_copy(project->needed_if)};
}

struct placement placement_copy(const struct placement *placement)
{
    return (struct placement){text_copy(placement->run),
                              text_copy(placement->key),
                              text_copy(placement->declared),
                              text_copy(placement->populated),
                              placement->certain,
                              text_copy(placement->needed_if)};
}

void placement_free(struct placement *placement)
{
    free(placement->run);
    free(placement->key);
    free(placement->declared);
    free(placement->populated);
    free(placement->needed_if);
}

void contents_add_scan(struct contents *contents, const struct placement *project,
                       const struct scan *scan, bool required)
{
    for (size_t i = 0; i < scan->contents.count; i++) {
        const struct content *each = &scan->contents.items[i];
        SCOPED char *key = key_within(project, each->name);
        SCOPED char *position = position_within(project, each->declared_at);
        char *first = table_get(&contents->declared, key);
        if (project->certain && each->declared_at && (!first || strcmp(position, first) < 0)) {
            table_set(&contents->declared, key, text_copy(position));
            free(first);
        }
        if (required && each->always_populated && contents_is_populated(contents, project))
            table_set(&contents->populated, key, contents);
    }
}

bool contents_is_overridden(const struct contents *contents, const struct placement *placement)
{
    const char *first = placement->key ? table_get(&contents->declared, placement->key) : NULL;
    return first && strcmp(first, placement->declared) < 0;
}

bool contents_is_populated(const struct contents *contents, const struct placement *placement)
{
    return !placement->needed_if || table_get(&contents->populated, placement->needed_if);
}

void contents_free(struct contents *contents)
{
    table_free(&contents->declared, free);
    table_free(&contents->populated, NULL);
}
