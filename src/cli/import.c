/* `depmirror import`: adds a bundle to the mirror, and writes out its lock. */
#include "depmirror/cli/output.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/jobs/bundle/bundle.h"
#include "depmirror/lock/draft.h"
#include "depmirror/store/lock_record.h"

#include <stdio.h>

static bool holds_same_lock(const char *path, const struct buffer *text)
{
    SCOPED_DRAFT struct draft draft = {0};
    SCOPED_BUFFER struct buffer present = {0};
    if (!draft_load(&draft, path, IGNORE_ERROR))
        return false;
    draft_format(&draft, &present);
    return text_equal(present.data, buffer_text(text));
}

/* Never overwrites a different lock. Writes PATH.imported in that case. */
static bool place_lock(const struct store *store, const struct bundle *bundle, const char *path,
                       struct error *error)
{
    SCOPED_BUFFER struct buffer text = {0};
    if (!fs_read(bundle_member(bundle, LOCK_DEFAULT_NAME, NULL), LOCK_SIZE_LIMIT, &text, error))
        return false;
    bool taken = fs_exists(path);
    SCOPED char *beside = text_format("%s.imported", path);
    bool same = taken && holds_same_lock(path, &text);
    lock_record_save(store, taken && !same ? beside : path, &bundle->lock);
    if (same)
        return true;
    if (!fs_replace(taken ? beside : path, &text, error)) {
        error_hint(error,
                   "the content is imported; use --lock FILE to write the lock somewhere else");
        return error_what(error, "cannot write the archive's lock");
    }
    if (taken)
        fprintf(stderr, "warning: %s differs from the archive's lock, and is left as it is\n",
                path);
    printf("wrote its lock to %s\n", taken ? beside : path);
    return true;
}

enum exit_status command_import(const struct invocation *invocation)
{
    SCOPED char *lock_path = invocation_lock_path(invocation);
    struct config config = invocation->config;
    config.lock.file = NULL;
    config.lock.frozen = false;
    config.upstream.offline = true;
    CLEANUP(mirror_close) struct mirror mirror = {0};
    SCOPED_BUNDLE struct bundle bundle = {0};
    SCOPED_STRINGS struct strings omitted = {0};
    struct error error;
    const char *path = invocation_operand(invocation, "FILE", &error);
    if (!path || !mirror_open(&mirror, &config, 0, &error))
        return output_failure(&error);
    log_enable(LOG_WARNINGS);
    mirror.store.keep_in_use = true;
    if (!bundle_read(&bundle, &mirror.store, path, true, &error) ||
        !import_run(&mirror, &bundle, &omitted, &error)) {
        error_what(&error, "cannot import %s", path);
        return output_failure(&error);
    }
    for (size_t i = 0; i < omitted.count; i++)
        log_warning("the archive lacks %s, which is private; `export --private` includes it",
                    omitted.items[i]);
    printf("imported %s and %s%s\n",
           text_count(bundle.lock.repos.count, "repository", "repositories").text,
           text_count(bundle.lock.files.count, "file", "files").text,
           omitted.count ? ", without the private ones" : "");
    return place_lock(&mirror.store, &bundle, lock_path, &error) ? EXIT_OK : output_failure(&error);
}
