#include "depmirror/cli/output.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/cli/launch.h"
#include "depmirror/cli/summary.h"
#include "depmirror/jobs/recording.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct session {
    const struct invocation *invocation;
    struct config config; /* borrows from the invocation's */
    char *lock_path;
    struct recording recording;
    struct listener listener;
    struct mirror mirror;
    struct server server;
    struct claim scratch;
};

static void session_free(struct session *session)
{
    claim_release(&session->scratch);
    server_close(&session->server);
    mirror_close(&session->mirror);
    listener_close(&session->listener);
    recording_free(&session->recording);
    free(session->lock_path);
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
    /* Better now than after a build of hours. */
    if (!invocation->config.lock.frozen && access(directory, W_OK) != 0) {
        error_errno(error, "cannot write the lock in %s", directory);
        error->kind = ERROR_INPUT;
        return error_hint(error, "name another with --lock FILE, or add --frozen");
    }
    return true;
}

static bool open_session(struct session *session, struct error *error)
{
    const struct invocation *invocation = session->invocation;
    struct config *config = &session->config;
    *config = invocation->config;
    config->serve.listen = "127.0.0.1:0";
    config->git.backfill = false; /* nobody would be left to finish it */
    config->lock.named = (struct strings){0};
    config->lock.file = config->lock.frozen ? session->lock_path : NULL;
    if (!check_usage(session, error) || !listener_open(&session->listener, config, error) ||
        !mirror_open(&session->mirror, config, session->listener.port, error))
        return false;

    lock_free(&session->mirror.lock);
    session->mirror.lock_path = session->lock_path;
    session->mirror.journal = &session->recording.journal;
    return recording_open(&session->recording, session->lock_path, invocation->update,
                          &invocation->update_urls, &session->mirror.lock, error) &&
           server_open(&session->server, &session->mirror, &session->listener, error) &&
           claim_scratch(&session->scratch, &session->mirror.store, error) &&
           launch_set_environment(&session->server, session->scratch.path, error);
}

static int conclude(struct session *session, int status)
{
    const struct invocation *invocation = session->invocation;
    struct error error;
    bool changed = false;
    bool saved = invocation->config.lock.frozen ||
                 recording_save(&session->recording, status == 0, &changed, &error);
    if (!invocation->config.lock.frozen || status != 0)
        summary_warn_of_gaps(&session->mirror, &invocation->command, status != 0);
    size_t failed = summary_print(&session->recording.journal);
    if (changed && saved)
        fprintf(stderr, "depmirror: wrote %s\n", session->lock_path);
    if (!saved)
        output_failure(&error);
    return status == 0 && (!saved || (failed && invocation->strict)) ? EXIT_FAILED : status;
}

static enum exit_status run(const struct invocation *invocation)
{
    CLEANUP(session_free)
    struct session session = {invocation, .lock_path = invocation_lock_path(invocation)};
    struct error error;
    if (!open_session(&session, &error))
        return output_failure(&error);
    int status;
    pid_t child =
        launch_start(&invocation->command, &session.listener, invocation->isolate, &status, &error);
    if (child < 0) {
        output_failure(&error);
        return (enum exit_status)status;
    }
    log_enable(LOG_WARNINGS);
    if (!server_start(&session.server, &error)) {
        kill(child, SIGKILL);
        return output_failure(&error);
    }

    status = launch_wait(child);
    bool stopped = server_stop(&session.server);
    if (!stopped) /* keep what is still running out of the journal */
        pthread_mutex_lock(&session.recording.journal.mutex);
    status = conclude(&session, status);
    if (!stopped)
        _exit(status);
    return (enum exit_status)status;
}

const struct cli_command command_run = {
    "run",
    "run -- COMMAND...",
    "run a command behind a private proxy, and pin what it fetches",
    TAKES_COMMAND | TAKES_UPDATE,
    run,
};
