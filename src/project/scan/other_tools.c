/* Recognises the manifests of build tools and package managers that a scan cannot follow. */
#include "readers.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/paths.h"

#include <string.h>

#define MANIFEST_LIMIT (1 << 20)

enum role {
    ROLE_BUILDS,   /* it is used in place of CMake or Meson */
    ROLE_SUPPLIES, /* it supplies packages to a CMake or Meson build */
    ROLE_OTHER_LANGUAGE,
};

static const struct manifest {
    const char *name;
    const char *tool;
    enum role role;
    const char *keyword; /* without this word, the file asks for no packages */
} manifests[] = {
    {"MODULE.bazel", "Bazel", ROLE_BUILDS, NULL},
    {"WORKSPACE", "Bazel", ROLE_BUILDS, NULL},
    {"WORKSPACE.bazel", "Bazel", ROLE_BUILDS, NULL},
    {"WORKSPACE.bzlmod", "Bazel", ROLE_BUILDS, NULL},
    {"conanfile.txt", "Conan", ROLE_SUPPLIES, "require"},
    {"conanfile.py", "Conan", ROLE_SUPPLIES, "require"},
    {"vcpkg.json", "vcpkg", ROLE_SUPPLIES, "dependencies"},
    {"vcpkg-configuration.json", "vcpkg", ROLE_SUPPLIES, "registr"},
    {"Cargo.toml", "Cargo", ROLE_OTHER_LANGUAGE, NULL},
    {"go.mod", "Go", ROLE_OTHER_LANGUAGE, NULL},
    {"package.json", "npm", ROLE_OTHER_LANGUAGE, NULL},
    {"pom.xml", "Maven", ROLE_OTHER_LANGUAGE, NULL},
    {"build.gradle", "Gradle", ROLE_OTHER_LANGUAGE, NULL},
    {"build.gradle.kts", "Gradle", ROLE_OTHER_LANGUAGE, NULL},
    {"pyproject.toml", "pip", ROLE_OTHER_LANGUAGE, NULL},
    {"requirements.txt", "pip", ROLE_OTHER_LANGUAGE, NULL},
};

static bool has_readable_build(const struct source_tree *tree)
{
    SCOPED char *cmake = text_format("%s/CMakeLists.txt", tree->root);
    SCOPED char *meson = text_format("%s/meson.build", tree->root);
    return path_is_regular(cmake) || path_is_regular(meson);
}

static bool asks_for_packages(const struct source_tree *tree, const char *path,
                              const struct manifest *manifest)
{
    SCOPED_BUFFER struct buffer text = {0};
    return !source_tree_read(tree, path, MANIFEST_LIMIT, &text) ||
           strstr(buffer_text(&text), manifest->keyword);
}

/*
 * A project that fetches its own dependencies may offer the tool as an alternative, as Arrow does.
 * The build uses the tool if it names it, or if it requires a package that the manifest names.
 */
static bool is_alternative(const struct source_tree *tree, const char *path,
                           const struct manifest *manifest)
{
    SCOPED_BUFFER struct buffer text = {0};
    bool fetches = false;
    for (size_t i = 0; i < tree->scan->dependencies.count; i++)
        fetches |= !tree->scan->dependencies.items[i].unused;
    for (size_t i = 0; i < tree->hooks.count; i++)
        if (strcasestr(tree->hooks.items[i], manifest->tool))
            return false;
    if (!fetches || !source_tree_read(tree, path, MANIFEST_LIMIT, &text))
        return false;
    /* vcpkg writes "-" where CMake's package has "_". */
    for (char *at = text.data; at && (at = strchr(at, '-'));)
        *at = '_';
    for (size_t i = 0; i < tree->required.count; i++)
        if (strcasestr(buffer_text(&text), tree->required.items[i]))
            return false;
    return true;
}

static const struct manifest *find_manifest(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(manifests); i++)
        if (text_equal(name, manifests[i].name))
            return &manifests[i];
    return NULL;
}

bool other_tools_is_manifest(const char *name)
{
    return find_manifest(name) != NULL;
}

void other_tools_scan_file(struct source_tree *tree, const char *path)
{
    const struct manifest *manifest = find_manifest(path_basename(path));
    SCOPED char *directory = fs_parent(path);
    bool at_top = text_equal(directory, tree->root);
    bool readable = has_readable_build(tree);
    const char *unused = NULL;
    if (manifest->role == ROLE_BUILDS && readable && !at_top)
        return;
    if (manifest->role == ROLE_OTHER_LANGUAGE) {
        if (readable || !at_top)
            return;
        unused = "it is for another language";
    } else if (readable && !at_top) {
        unused = "it is not at the top of the tree";
    } else if (readable && manifest->role == ROLE_BUILDS) {
        unused = "the tree can also be built with CMake or Meson";
    } else if (readable && !asks_for_packages(tree, path, manifest)) {
        unused = "it names no packages";
    } else if (readable && is_alternative(tree, path, manifest)) {
        unused = "the build fetches its own dependencies, and is not seen to use that tool";
    }
    SCOPED char *source = source_tree_location(tree, path, 1);
    SCOPED char *reason =
        text_format("a scan cannot see what %s fetches; use `depmirror run`", manifest->tool);
    source_tree_add_unresolved(
        tree, &(struct unresolved){source, "", reason, unused != NULL, unused, .needs_run = true});
}
