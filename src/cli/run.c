/* `depmirror run`: runs a command behind its own proxy, pins what it fetches, and sums it up. */
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/cli/bypass_helper.h"
#include "depmirror/cli/output.h"
#include "depmirror/cli/remote_helper.h"
#include "depmirror/git/graph/walk.h"
#include "depmirror/git/update/indexing.h"
#include "depmirror/project/scan/scan.h"
#include "depmirror/recorder/recording.h"
#include "depmirror/server/bypass_server.h"
#include "depmirror/server/frontend.h"
#include "depmirror/server/link_server.h"
#include "depmirror/store/lock_record.h"
#include "failures.h"
#include "launch.h"
#include "warm_caches.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define GAP_LINES 20

struct session {
    const struct invocation *invocation;
    struct config config; /* borrows from the invocation's */
    char *lock_path;
    char *ca_certificate; /* These two are set if the mirror cannot provide a CA. */
    char *ca_key;
    struct recording recording;
    struct listener listener;
    struct mirror mirror;
    struct server server;
    struct frontend frontend;
    struct workdir scratch;
    struct warm_caches warm_caches;
    struct link_server link_server; /* closed without --link */
    struct channel_server helpers; /* answers git's remote helpers: to link, or else to bypass us */
};

static void session_free(struct session *session)
{
    warm_caches_free(&session->warm_caches);
    channel_server_close(&session->helpers);
    link_server_close(&session->link_server);
    workdir_remove(&session->scratch);
    server_close(&session->server);
    mirror_close(&session->mirror);
    listener_close(&session->listener);
    recording_free(&session->recording);
    free(session->lock_path);
    free(session->ca_certificate);
    free(session->ca_key);
}

static bool check_usage(const struct session *session, struct error *error)
{
    const struct invocation *invocation = session->invocation;
    SCOPED char *directory = fs_parent(session->lock_path);
    if (!invocation->command.count) {
        error_set(error, ERROR_INPUT, "run needs a command");
        return error_hint(error, "as in: depmirror run -- cmake --build build");
    }
    if (invocation->update && invocation->config.lock.frozen)
        return error_set(error, ERROR_INPUT, "--update changes the lock, which --frozen forbids");
    if (invocation->link && !invocation->config.lock.frozen) {
        error_set(error, ERROR_INPUT, "--link needs --frozen, since it links only what is pinned");
        return error_hint(error, "record the build without --link, then run it with both");
    }
    /* Fail now, and not after hours of building. */
    if (!invocation->config.lock.frozen && access(directory, W_OK) != 0) {
        error_errno(error, "cannot write the lock in %s", directory);
        error->kind = ERROR_INPUT;
        return error_hint(error, "name another with --lock FILE, or add --frozen");
    }
    return true;
}

static bool open_link_server(struct session *session, struct error *error)
{
    unsetenv(REMOTE_HELPER_VARIABLE); /* an outer run has a different lock */
    return !session->invocation->link ||
           (link_server_open(&session->link_server, &session->helpers, &session->mirror,
                             &session->scratch, error) &&
            remote_helper_install(session->scratch.path, error)) ||
           error_what(error, "cannot --link");
}

/* If this fails, SSH and git:// URLs are still served from their HTTPS twins. */
static void open_bypass_server(struct session *session)
{
    const struct config *config = &session->config;
    SCOPED char *directory = workdir_path(&session->scratch, "bypass");
    if (config->lock.frozen || config->upstream.offline || session->invocation->isolate ||
        !bypass_helper_install(directory, IGNORE_ERROR) ||
        !bypass_server_open(&session->helpers, &session->mirror, directory, IGNORE_ERROR))
        unsetenv(BYPASS_HELPER_VARIABLE);
}

/* Returns the number of a signal that ends the run, or 0. */
static int prepare_links(const struct session *session)
{
    sigset_t before;
    launch_hold_signals(&before);
    link_server_prepare(&session->link_server);
    return launch_release_signals(&before);
}

static bool choose_ca(struct session *session, struct error *error)
{
    struct config *config = &session->config;
    if (!authority_find_substitute(config, &session->mirror.store, session->scratch.path,
                                   &session->ca_certificate, &session->ca_key, error))
        return false;
    if (session->ca_key) {
        config->ca.certificate = session->ca_certificate;
        config->ca.key = session->ca_key;
    }
    return true;
}

static bool open_session(struct session *session, struct error *error)
{
    const struct invocation *invocation = session->invocation;
    struct config *config = &session->config;
    *config = invocation->config;
    config->serve.listen = "127.0.0.1:0";
    config->serve.loopback = true;
    config->serve.docker = false;
    config->serve.balancer = (struct strings){0};
    config->serve.certificate = config->serve.key = NULL;
    config->git.backfill = false; /* we exit before it could finish */
    config->lock.named = (struct strings){0};
    config->lock.file = config->lock.frozen ? session->lock_path : NULL;
    if (!check_usage(session, error) || !listener_open(&session->listener, config, error) ||
        !mirror_open(&session->mirror, config, session->listener.port, error))
        return false;

    lock_free(&session->mirror.lock);
    session->mirror.store.keep_in_use = true;
    if (!config->lock.frozen)
        lock_record_save_file(&session->mirror.store, session->lock_path);
    session->mirror.lock_path = session->lock_path;
    session->mirror.journal = &session->recording.journal;
    if (!recording_open(&session->recording, session->lock_path, invocation->update,
                        &invocation->update_urls, &session->mirror.lock, error) ||
        !workdir_scratch(&session->scratch, &session->mirror.store, error) ||
        !choose_ca(session, error) ||
        !server_open(&session->server, &session->mirror, &session->listener, error))
        return false;
    open_bypass_server(session);
    if (!config->lock.frozen)
        warm_caches_watch(&session->warm_caches, &invocation->command);
    return launch_set_environment(&session->server, session->scratch.path,
                                  invocation->command.items[0], error) &&
           open_link_server(session, error);
}

static void print_warning(const char *url, const char *text)
{
    SCOPED char *shown = url_redact(url);
    SCOPED char *line = text_format("%s %s", shown, text);
    text_sanitize(line);
    fprintf(stderr, "warning: %s\n", line);
}

/* Returns how many fetches never succeeded. */
static size_t print_summary(struct journal *journal)
{
    size_t counts[PASSED_THROUGH + 1] = {0};
    size_t failed = 0;
    SCOPED_FAILURES struct failures failures = {0};
    strings_sort(&journal->subjects);
    for (size_t i = 0; i < journal->subjects.count; i++) {
        const struct journal_entry *entry =
            table_get(&journal->entries, journal->subjects.items[i]);
        const struct error *failure = journal_failure(entry);
        const char *ref = journal_unpinned_ref(journal, entry);
        SCOPED char *unpinned =
            ref ? text_format(
                      "listed refs that were not fetched, such as %s, so a replay will lack them",
                      ref)
                : NULL;
        if (failure)
            failures_add(&failures, failure, NULL);
        else if (entry->unpinned)
            print_warning(strchr(entry->subject, ' ') + 1,
                          "set a cookie that the build then used, so it is not pinned");
        else if (entry->ambiguous)
            print_warning(
                strchr(entry->subject, ' ') + 1,
                "gave different answers to different requests, and only the first is pinned");
        else if (entry->provenance == PASSED_THROUGH)
            print_warning(strchr(entry->subject, ' ') + 1, "passed through, so it is not pinned");
        else if (entry->provenance == FROM_NOWHERE)
            print_warning(strchr(entry->subject, ' ') + 1,
                          "was listed but not fetched, so this run pinned nothing of it");
        else if (unpinned)
            print_warning(strchr(entry->subject, ' ') + 1, unpinned);
        failed += failure != NULL;
        counts[failure ? FROM_NOWHERE : entry->provenance]++;
    }
    failures_print(&failures);
    fprintf(stderr, "depmirror: %zu from the mirror, %zu from upstream, %zu failed\n",
            counts[FROM_MIRROR], counts[FROM_UPSTREAM], failed);
    return failed;
}

static void print_link_summary(const struct link_server *link_server)
{
    if (link_server->copied)
        fprintf(stderr,
                "warning: %s had to be copied, since no hard link could be made to %s\n"
                "  hint: run depmirror from the build's directory, with --data or TMPDIR on the "
                "same file system\n",
                text_count(link_server->copied, "clone", "clones").text,
                link_server->link_packs.directory);
    fprintf(stderr, "depmirror: linked %s\n",
            text_count(link_server->linked, "clone", "clones").text);
}

static bool pins_reach(const struct mirror *mirror, const struct repo_pins *pins,
                       const struct oid *commit)
{
    SCOPED_REPOSITORY struct repository repository = {0};
    SCOPED_OIDS struct oids starts = {0};
    SCOPED_OIDS struct oids target = {0};
    repository_init(&repository, &mirror->store, &pins->repo);
    repo_pins_targets(pins, &starts);
    oids_add(&target, commit);
    SCOPED_OBJECTS struct objects *objects = objects_open(&repository, IGNORE_ERROR);
    return !objects || !reach_find_unreached(objects, &starts, &target, SIZE_MAX);
}

static bool pins_cover(const struct mirror *mirror, const struct repo_pins *pins, const char *ref)
{
    const char *name = ref && text_after(ref, "origin/") ? ref + strlen("origin/") : ref;
    struct oid commit;
    if (name && oid_parse(&commit, name))
        return pins_reach(mirror, pins, &commit);
    bool abbreviated = name && strlen(name) >= 7 && !name[strspn(name, "0123456789abcdefABCDEF")];
    if (!name || text_equal(name, "HEAD") || abbreviated)
        return true;
    for (size_t i = 0; i < pins->refs.count; i++) {
        const char *pinned = pins->refs.items[i].name;
        if (text_equal(pinned, name) || text_equal(text_after(pinned, "refs/heads/"), name) ||
            text_equal(text_after(pinned, "refs/tags/"), name))
            return true;
    }
    return false;
}

static bool is_gap(const struct mirror *mirror, const struct lock *lock,
                   const struct dependency *dependency, bool only_refs)
{
    SCOPED_REPO_NAME struct repo_name repo = {0};
    SCOPED_URL struct url url = {0};
    if (dependency->kind == DEPENDENCY_FILE) {
        if (only_refs || dependency->spare_for || !url_parse(&url, dependency->url, IGNORE_ERROR))
            return false;
        lock_follow_redirects(lock, &url);
        return !lock_find_file(lock, &url);
    }
    if (!repo_name_parse(&repo, dependency->url, IGNORE_ERROR))
        return false;
    const struct repo_pins *pins = lock_find_repo(lock, &repo);
    return pins ? !pins_cover(mirror, pins, dependency->ref) : !only_refs;
}

static void add_if_tree(struct strings *trees, const char *directory)
{
    static const char *const marks[] = {"CMakeLists.txt", ".gitmodules", "meson.build"};
    SCOPED char *real = realpath(directory, NULL);
    for (size_t i = 0; real && i < COUNT_OF(marks); i++) {
        SCOPED char *mark = text_format("%s/%s", real, marks[i]);
        if (fs_exists(mark) && !strings_contain(trees, real))
            strings_add(trees, real);
    }
}

/* Finds source trees and -D definitions in the command, also inside an `sh -c` argument. */
static void read_command(const struct strings *command, struct strings *trees,
                         struct strings *definitions)
{
    SCOPED_STRINGS struct strings words = {0};
    for (size_t i = 1; i < command->count; i++) {
        if (text_after(command->items[i], "-D") || fs_exists(command->items[i]))
            strings_add(&words, command->items[i]);
        else
            strings_split(&words, command->items[i], " \t\n;&");
    }
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        if (text_after(word, "-D") && strchr(word, '='))
            strings_add(definitions, word + 2);
        else
            add_if_tree(trees, text_after(word, "-S") ? word + 2 : word);
    }
}

static void print_gap(const struct dependency *dependency)
{
    const char *ref = dependency->ref;
    SCOPED char *text =
        text_format("%s%sis not in the lock, and %s %s it", ref ? ref : "", ref ? " " : "",
                    dependency->source, dependency->conditional ? "may fetch" : "fetches");
    print_warning(dependency->url, text);
}

/*
 * Scans the source trees that the command seems to build, and warns of what the lock lacks. With
 * `only_refs`, warns only of missing refs of pinned repositories, which may explain a failed build.
 */
static void warn_of_gaps(const struct mirror *mirror, const struct strings *command, bool only_refs)
{
    const char *lock_path = mirror->lock_path;
    SCOPED_STRINGS struct strings trees = {0};
    SCOPED_STRINGS struct strings definitions = {0};
    SCOPED char *beside_lock = fs_parent(lock_path);
    add_if_tree(&trees, ".");
    add_if_tree(&trees, beside_lock);
    read_command(command, &trees, &definitions);
    CLEANUP(lock_free) struct lock lock = {0};
    if (!trees.count || !lock_load(&lock, lock_path, IGNORE_ERROR))
        return;

    size_t gaps = 0;
    for (size_t i = 0; i < trees.count; i++) {
        CLEANUP(scan_free) struct scan scan = {0};
        struct error error;
        if (!scan_tree(&scan, trees.items[i], &definitions, &error))
            fprintf(stderr, "warning: cannot check the lock against a source tree: %s\n",
                    error.cause);
        /* Unconditional dependencies come first. */
        for (int conditional = 0; conditional <= 1; conditional++) {
            for (size_t j = 0; j < scan.dependencies.count; j++) {
                const struct dependency *each = &scan.dependencies.items[j];
                if (each->conditional == conditional && !each->unused &&
                    is_gap(mirror, &lock, each, only_refs) && gaps++ < GAP_LINES)
                    print_gap(each);
            }
        }
    }
    if (gaps > GAP_LINES)
        fprintf(stderr, "warning: and %zu more\n", gaps - GAP_LINES);
    if (gaps)
        fprintf(stderr, "  hint: %s, or run `depmirror lock DIR`\n",
                only_refs ? "record it again with --update=URL"
                          : "record a build from a clean tree");
}

static int finish(struct session *session, int status)
{
    const struct invocation *invocation = session->invocation;
    struct error error;
    bool changed = false;
    bool saved = invocation->config.lock.frozen ||
                 recording_save(&session->recording, status == 0, &changed, &error);
    if (!invocation->config.lock.frozen || status != 0)
        warn_of_gaps(&session->mirror, &invocation->command, status != 0);
    warm_caches_warn(&session->warm_caches);
    if (invocation->link)
        print_link_summary(&session->link_server);
    size_t failed = print_summary(&session->recording.journal);
    if (changed && saved) {
        lock_record_save_file(&session->mirror.store, session->lock_path);
        fprintf(stderr, "depmirror: wrote %s\n", session->lock_path);
    }
    if (!saved)
        output_failure(&error);
    return status == 0 && (!saved || (failed && invocation->strict)) ? EXIT_FAILED : status;
}

enum exit_status command_run(const struct invocation *invocation)
{
    CLEANUP(session_free)
    struct session session = {invocation, .lock_path = invocation_lock_path(invocation)};
    struct error error;
    if (!open_session(&session, &error))
        return output_failure(&error);
    int interruption = invocation->link ? prepare_links(&session) : 0;
    if (interruption)
        return (enum exit_status)(128 + interruption);
    int status;
    pid_t child =
        launch_start(&invocation->command, &session.listener, invocation->isolate, &status, &error);
    if (child < 0) {
        output_failure(&error);
        return (enum exit_status)status;
    }
    log_enable(LOG_WARNINGS);
    if (!frontend_start(&session.frontend, &session.server, &error) ||
        !channel_server_start(&session.helpers, &error)) {
        kill(child, SIGKILL);
        frontend_stop(&session.frontend);
        return output_failure(&error);
    }

    status = launch_wait(child);
    channel_server_stop(&session.helpers);
    indexing_finish_all();
    bool stopped = frontend_stop(&session.frontend);
    if (!stopped) /* stop leftover tasks from changing the journal */
        pthread_mutex_lock(&session.recording.journal.mutex);
    status = finish(&session, status);
    if (!stopped) {
        workdir_remove(&session.scratch);
        _exit(status);
    }
    return (enum exit_status)status;
}
