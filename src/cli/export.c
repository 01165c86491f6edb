/* `depmirror export`: writes the lock and its content to a bundle. */
#include "depmirror/cli/output.h"

#include "depmirror/base/fs.h"

#include "depmirror/jobs/bundle/bundle.h"

#include "unconfirmed.h"
#include <stdio.h>

static void print_report(const struct mirror *mirror, const char *path,
                         const struct export_report *report)
{
    for (size_t i = 0; i < report->shallow.count; i++)
        fprintf(stderr,
                "warning: %s is exported without all of its history, so only shallow fetches of it "
                "will work\n",
                report->shallow.items[i]);
    for (size_t i = 0; i < report->unlimited.count; i++)
        fprintf(
            stderr,
            "note: %s keeps its history, since no build has fetched it with this lock and mirror\n",
            report->unlimited.items[i]);
    if (report->unlimited.count)
        fputs("  hint: run a clean build under `depmirror run --frozen`, then export again\n",
              stderr);
    for (size_t i = 0; i < report->gone.count; i++)
        fprintf(stderr, "warning: the LFS object %s cannot be fetched, and is left out\n",
                report->gone.items[i]);
    for (size_t i = 0; i < report->omitted.count; i++)
        fprintf(stderr, "warning: %s is private, and is left out; --private includes it\n",
                report->omitted.items[i]);
    unconfirmed_warn(mirror, mirror->lock_path);
    printf("wrote %s: %s, for %s and %s\n", path, text_size(fs_tree_size(path)).text,
           text_count(mirror->lock.repos.count, "repository", "repositories").text,
           text_count(mirror->lock.files.count, "file", "files").text);
}

enum exit_status command_export(const struct invocation *invocation)
{
    SCOPED char *lock_path = invocation_lock_path(invocation);
    struct config config = invocation->config;
    config.lock.file = lock_path;
    config.lock.frozen = true; /* upstream is asked only for what is pinned and missing */
    CLEANUP(mirror_close) struct mirror mirror = {0};
    CLEANUP(export_report_free) struct export_report report = {0};
    struct error error;
    const char *path = invocation_operand(invocation, "FILE", &error);
    bool opened = path && mirror_open(&mirror, &config, 0, &error);
    mirror.uses_adopted = true;
    bool exported =
        opened && export_run(&mirror, path,
                             (struct export_options){invocation->since, invocation->private,
                                                     invocation->shallow},
                             output_sync_observer(), &report, &error);
    output_status_line(NULL);
    if (exported)
        print_report(&mirror, path, &report);
    return output_finish(exported ? EXIT_OK : output_failure(&error));
}
