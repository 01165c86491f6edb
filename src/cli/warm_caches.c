#include "warm_caches.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/table.h"

#include <dirent.h>
#include <glob.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

/* For each cache. All of a user's programs share one limit of watches, which may be only 8192. */
#define WATCH_LIMIT 600
#define DIRECTORY_LIMIT 3000
#define ANY_DEPTH 16
#define SETTINGS_LIMIT (1 << 20)

/* The directories that match `pattern` in a cache, and those up to `depth` levels below. */
struct part {
    const char *pattern;
    int depth;
};

/* A place is a glob. It starts with $VARIABLE, with an option whose value is a directory, or with
 * "@home" for the home directory in /etc/passwd. */
static const struct client {
    const char *name;
    const char *programs;
    const char *places[8];
    struct part parts[5];
    const char *remedy;
} clients[] = {
    {"cargo",
     "cargo",
     {"$CARGO_HOME", "$HOME/.cargo"},
     {{"registry/index/*", 0}, {"registry/cache/*", 0}, {"git/db/*", 0}},
     "set CARGO_HOME to an empty directory"},
    {"Go",
     "go",
     {"$GOMODCACHE", "$GOPATH/pkg/mod", "$HOME/go/pkg/mod"},
     {{"cache/download", ANY_DEPTH}},
     "set GOMODCACHE to an empty directory"},
    {"Maven",
     "mvn mvnw",
     {"-Dmaven.repo.local=", "<localRepository>", "-Duser.home=/.m2/repository",
      "$HOME/.m2/repository", "@home/.m2/repository"},
     {{"org/apache/maven/plugins", 2}, {"*", ANY_DEPTH}},
     "give mvn -Dmaven.repo.local=DIR, with an empty directory"},
    {"Gradle",
     "gradle gradlew",
     {"--gradle-user-home=", "$GRADLE_USER_HOME", "-Duser.home=/.gradle", "$HOME/.gradle",
      "@home/.gradle"},
     {{"wrapper/dists/*/*/*/lib", 0}, {"caches/modules-2/metadata-*/descriptors", 4}},
     "set GRADLE_USER_HOME to an empty directory"},
    {"Bazel",
     "bazel bazelisk",
     {"--output_user_root=", "--output_base=", "--repository_cache=",
      "$XDG_CACHE_HOME/bazel/_bazel_*", "$HOME/.cache/bazel/_bazel_*", "$CONDA_PREFIX/share/bazel"},
     {{"external", 0},
      {"*/external", 0},
      {"content_addressable", 2},
      {"cache/repos/v1/content_addressable", 2},
      {"cache/repos/v1/contents", 1}},
     "run `bazel clean --expunge`, and give the build --repository_cache= with no value"},
    {"Conan",
     "conan",
     {"$CONAN_HOME", "$HOME/.conan2", "$CONAN_USER_HOME/.conan", "$HOME/.conan"},
     {{"p/*/e", 0}, {"data/*/*/*/*/export", 0}},
     "run `conan remove '*'`, or set CONAN_HOME to a new directory with your profiles"},
    {"Hugging Face",
     "hf huggingface-cli",
     {"$HF_HUB_CACHE", "$HUGGINGFACE_HUB_CACHE", "$HF_HOME/hub", "$XDG_CACHE_HOME/huggingface/hub",
      "$HOME/.cache/huggingface/hub"},
     {{"*/refs", 0}, {"*/blobs", 0}},
     "set HF_HUB_CACHE to an empty directory"},
};

struct warm_cache {
    const struct client *client;
    char *path;
    int inotify; /* -1 until the first watch */
    unsigned watches;
    unsigned directories;
    bool incomplete; /* Some directories are not watched. */
    bool named;      /* The command names the client. */
};

static void add_watch(struct warm_cache *cache, const char *path)
{
    if (cache->inotify < 0)
        cache->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    cache->watches++;
    cache->incomplete |=
        inotify_add_watch(cache->inotify, path, IN_OPEN | IN_CREATE | IN_MOVED_TO) < 0;
}

static bool is_directory(const char *path, const struct dirent *entry)
{
    struct stat status;
    return entry->d_type == DT_DIR ||
           (entry->d_type == DT_UNKNOWN && lstat(path, &status) == 0 && S_ISDIR(status.st_mode));
}

/* Watches the directories that have files. */
static void watch_tree(struct warm_cache *cache, const char *path, int depth)
{
    if (cache->watches >= WATCH_LIMIT || cache->directories++ >= DIRECTORY_LIMIT) {
        cache->incomplete = true;
        return;
    }
    DIR *directory = opendir(path);
    if (!directory)
        return;
    bool has_files = false;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        SCOPED char *child = text_format("%s/%s", path, entry->d_name);
        if (!is_directory(child, entry))
            has_files = true;
        else if (depth > 0 && *entry->d_name != '.')
            watch_tree(cache, child, depth - 1);
    }
    closedir(directory);
    if (has_files)
        add_watch(cache, path);
}

/* `rest` is a glob, and `directory` is taken as it is. */
static void find_paths(const char *directory, const char *rest, struct strings *paths)
{
    SCOPED_BUFFER struct buffer pattern = {0};
    for (const char *at = directory; *at; at++)
        buffer_format(&pattern, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    buffer_add_text(&pattern, rest);
    glob_t found = {0};
    glob(pattern.data, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        SCOPED char *real = realpath(found.gl_pathv[i], NULL);
        if (real && !strings_contain(paths, real))
            strings_add(paths, real);
    }
    globfree(&found);
}

static void find_places(const char *place, const char *settings, struct strings *paths)
{
    const char *rest = place + strcspn(place, "/");
    SCOPED char *name = text_slice(place, (size_t)(rest - place));
    if (text_equal(name, "@home")) {
        const struct passwd *user = getpwuid(getuid()); /* A JVM ignores $HOME. */
        if (user && *user->pw_dir)
            find_paths(user->pw_dir, rest, paths);
        return;
    }
    const char *value = *name == '$' ? getenv(name + 1) : NULL;
    SCOPED char *first = value ? text_slice(value, strcspn(value, ":")) : NULL;
    if (first && *first)
        find_paths(first, rest, paths);
    for (const char *at = settings; *name != '$' && (at = strstr(at, name));) {
        at += strlen(name);
        at += strspn(at, "\"'");
        SCOPED char *given = text_slice(at, strcspn(at, " \t\r\n\"';&<"));
        const char *in_home = text_after(given, "$HOME/");
        SCOPED char *plain = in_home ? text_format("~/%s", in_home) : text_copy(given);
        SCOPED char *directory = *plain ? fs_absolute(plain, NULL) : NULL;
        if (directory)
            find_paths(directory, rest, paths);
    }
}

/* Adds the texts in which an option may move a cache. */
static void read_settings(struct buffer *settings)
{
    static const char *const variables[] = {"MAVEN_OPTS", "MAVEN_ARGS", "GRADLE_OPTS",
                                            "JAVA_TOOL_OPTIONS"};
    static const char *const files[] = {"~/.m2/settings.xml", ".mvn/maven.config", "~/.bazelrc",
                                        ".bazelrc"};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        buffer_join(settings, " ", getenv(variables[i]), NULL);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        SCOPED char *path = fs_absolute(files[i], NULL);
        SCOPED_BUFFER struct buffer text = {0};
        if (fs_read(path, SETTINGS_LIMIT, &text, IGNORE_ERROR))
            buffer_join(settings, " ", buffer_text(&text), NULL);
    }
}

static bool names_client(const struct strings *command, const struct client *client)
{
    SCOPED_STRINGS struct strings programs = {0};
    SCOPED_STRINGS struct strings words = {0};
    strings_split(&programs, client->programs, " ");
    for (size_t i = 0; i < command->count; i++)
        strings_split(&words, command->items[i], " \t\n;&|(");
    for (size_t i = 0; i < words.count; i++)
        if (strings_contain(&programs, basename(words.items[i])))
            return true;
    return false;
}

static void watch_cache(struct warm_cache *cache)
{
    const struct client *client = cache->client;
    for (size_t i = 0; i < COUNT_OF(client->parts) && client->parts[i].pattern; i++) {
        SCOPED_STRINGS struct strings paths = {0};
        SCOPED char *pattern = text_format("/%s", client->parts[i].pattern);
        find_paths(cache->path, pattern, &paths);
        for (size_t j = 0; j < paths.count; j++)
            watch_tree(cache, paths.items[j], client->parts[i].depth);
    }
}

void warm_caches_watch(struct warm_caches *caches, const struct strings *command)
{
    SCOPED_BUFFER struct buffer settings = {0};
    for (size_t i = 0; i < command->count; i++)
        buffer_join(&settings, " ", command->items[i], NULL);
    read_settings(&settings);
    for (const struct client *client = clients; client < clients + COUNT_OF(clients); client++) {
        SCOPED_STRINGS struct strings paths = {0};
        for (size_t i = 0; i < COUNT_OF(client->places) && client->places[i]; i++)
            find_places(client->places[i], settings.data, &paths);
        for (size_t i = 0; i < paths.count; i++) {
            struct warm_cache cache = {client, text_copy(paths.items[i]), .inotify = -1,
                                       .named = names_client(command, client)};
            watch_cache(&cache);
            ARRAY_PUSH(caches, cache);
        }
    }
}

static bool was_old_file_opened(const struct warm_cache *cache)
{
    _Alignas(struct inotify_event) char events[16384];
    struct table created = {0};
    bool opened = false;
    for (ssize_t length; !opened && cache->inotify >= 0 &&
                         (length = read(cache->inotify, events, sizeof(events))) > 0;) {
        for (const char *at = events; at < events + length;) {
            const struct inotify_event *event = (const void *)at;
            at += sizeof(*event) + event->len;
            if (!event->len || (event->mask & IN_ISDIR))
                continue;
            SCOPED char *file = text_format("%d %s", event->wd, event->name);
            if (event->mask & IN_OPEN)
                opened |= !table_get(&created, file);
            else
                table_set(&created, file, &created);
        }
    }
    table_free(&created, NULL);
    return opened;
}

void warm_caches_warn(const struct warm_caches *caches)
{
    for (size_t i = 0; i < caches->count; i++) {
        const struct warm_cache *cache = &caches->items[i];
        bool used = was_old_file_opened(cache);
        if (!used && !(cache->incomplete && cache->named))
            continue;
        SCOPED char *path = text_copy(cache->path);
        text_sanitize(path);
        fprintf(stderr,
                "warning: the build %s files from the %s cache in %s, so the lock may lack them\n"
                "  hint: to record them, %s\n",
                used ? "took" : "may have taken", cache->client->name, path, cache->client->remedy);
    }
}

void warm_caches_free(struct warm_caches *caches)
{
    for (size_t i = 0; i < caches->count; i++) {
        fs_close(&caches->items[i].inotify);
        free(caches->items[i].path);
    }
    free(caches->items);
    *caches = (struct warm_caches){0};
}
