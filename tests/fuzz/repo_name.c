/* No spelling of a repository leads out of the store, or into another repository. */
#include "fuzz.h"

#include "depmirror/store/repository.h"

#include <limits.h>

static void check_key(const char *key)
{
    INVARIANT(text_after(key, "git/") || text_after(key, "git-http/"));
    INVARIANT(text_ends_with(key, ".git") && !strstr(key, "//") && strlen(key) < PATH_MAX);
    SCOPED_STRINGS struct strings components = {0};
    strings_split(&components, key, "/");
    for (size_t i = 0; i < components.count; i++) {
        const char *component = components.items[i];
        INVARIANT(!text_equal(component, ".") && !text_equal(component, ".."));
        INVARIANT(i + 1 == components.count || !text_ends_with(component, ".git"));
        INVARIANT(strlen(component) <= NAME_MAX);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_BUFFER struct buffer input = fuzz_buffer(data, size);
    input.data[strcspn(input.data, "\n")] = '\0';
    SCOPED_REPO_NAME struct repo_name name = {0};
    struct error error = {0};
    if (!repo_name_parse(&name, input.data, &error)) {
        INVARIANT(error.kind == ERROR_INPUT && !name.name && !name.url);
        return 0;
    }

    const struct store store = {.root = "/store"};
    SCOPED_REPOSITORY struct repository repository = {0};
    repository_init(&repository, &store, &name);
    check_key(repository.key);

    /* Views hold the URL, and must lead back to the same repository. */
    SCOPED_REPO_NAME struct repo_name again = {0};
    INVARIANT(repo_name_parse(&again, name.url, &error));
    INVARIANT(text_equal(again.name, name.name) && again.tls == name.tls);
    return 0;
}
