/* `depmirror run`: runs a command behind its own proxy, pins what it fetches, and sums it up. */
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/cli/bypass_helper.h"
#include "depmirror/cli/output.h"
#include "depmirror/cli/remote_helper.h"
#include "depmirror/git/update/indexing.h"
#include "depmirror/recorder/excuses.h"
#include "depmirror/recorder/recording.h"
#include "depmirror/server/bypass_server.h"
#include "depmirror/server/frontend.h"
#include "depmirror/server/link_server.h"
#include "depmirror/store/lock_record.h"
#include "launch.h"
#include "run_checkouts.h"
#include "run_summary.h"
#include "run_trees.h"
#include "warm_caches.h"

#include "unconfirmed.h"
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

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
        return error_hint(error, "for example: depmirror run -- cmake --build build");
    }
    if (invocation->update && invocation->config.lock.frozen)
        return error_set(error, ERROR_INPUT,
                         "--update changes the lock, so it cannot be used with --frozen");
    if (invocation->link && !invocation->config.lock.frozen) {
        error_set(error, ERROR_INPUT, "--link needs --frozen, since it links only what is pinned");
        return error_hint(error, "record the build without --link, then run it with both");
    }
    /* Fail now, and not after hours of building. */
    if (!invocation->config.lock.frozen && access(directory, W_OK) != 0) {
        error_errno(error, "cannot write the lock in %s", directory);
        error->kind = ERROR_INPUT;
        return error_hint(error, "choose another path with --lock FILE, or add --frozen");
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
    session->mirror.store.keep_in_use = session->mirror.uses_adopted = true;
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
    session->server.is_isolated = invocation->isolate;
    open_bypass_server(session);
    if (!config->lock.frozen)
        warm_caches_watch(&session->warm_caches, &invocation->command);
    return launch_set_environment(&session->server, session->scratch.path,
                                  invocation->command.items[0], error) &&
           open_link_server(session, error);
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

static bool may_have_repositories(const struct session *session)
{
    const struct strings *subjects = &session->recording.journal.subjects;
    for (size_t i = 0; i < subjects->count; i++)
        if (text_after(subjects->items[i], "git "))
            return true;
    return session->mirror.lock.repos.count || session->invocation->update;
}

/* What a failed build declared or asked for may never have been checked out. */
static void find_uses(struct session *session, const struct run_trees *trees, bool succeeded)
{
    struct journal *journal = &session->recording.journal;
    if (succeeded)
        run_trees_note_uses(trees, journal);
    else
        uses_free(&journal->uses);
    /* A failed build pins a new archive too, and the next build may not download it again. */
    run_trees_note_archives(trees, journal);
    if (may_have_repositories(session))
        run_checkouts_find(&journal->uses, &session->mirror, &session->invocation->command,
                           journal->began, succeeded);
}

static void print_changes(const struct version_changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        SCOPED char *text = version_change_text(&changes->items[i]);
        fprintf(stderr, "depmirror: %s\n", text);
    }
}

static int finish(struct session *session, int status)
{
    const struct invocation *invocation = session->invocation;
    struct journal *journal = &session->recording.journal;
    bool frozen = invocation->config.lock.frozen;
    CLEANUP(run_trees_free) struct run_trees trees = {0};
    if (!frozen || status != 0 || run_summary_count_failures(journal))
        run_trees_scan(&trees, &invocation->command, session->lock_path);
    run_trees_note_spares(&trees, journal);
    excuses_find(journal, &invocation->allow_missing);
    bool passed = status == 0 && !(invocation->strict && run_summary_count_failures(journal));

    struct error error;
    bool changed = false;
    if (!frozen) {
        recording_pin_absences(&session->recording, passed);
        find_uses(session, &trees, status == 0);
    }
    bool saved =
        frozen || recording_save(&session->recording, status == 0, passed, &changed, &error);
    if (!frozen || status != 0)
        run_trees_warn_of_gaps(&trees, &session->mirror, status != 0);
    warm_caches_warn(&session->warm_caches);
    if (invocation->link)
        print_link_summary(&session->link_server);
    run_summary_print(journal, status == 0);
    if (changed && saved) {
        unconfirmed_warn(&session->mirror, session->lock_path);
        print_changes(&session->recording.changes);
        lock_record_save_file(&session->mirror.store, session->lock_path);
        fprintf(stderr, "depmirror: wrote %s\n", session->lock_path);
    }
    if (!saved)
        output_failure(&error);
    return status == 0 && !(saved && passed) ? EXIT_FAILED : status;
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
