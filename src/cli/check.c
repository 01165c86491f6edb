/* `depmirror check`: lists the missing and broken dependencies of a source tree. */
#include "check.h"

#include "depmirror/base/fs.h"
#include "depmirror/project/paths.h"

#include <stdio.h>

char *check_find_lock(const struct invocation *invocation, const char *directory)
{
    if (invocation->config.lock.file)
        return text_copy(invocation->config.lock.file);
    const char *const places[] = {directory, "."};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        SCOPED char *path = text_format("%s/" LOCK_DEFAULT_NAME, places[i]);
        SCOPED_FD int fd = path_open_file(path);
        if (fd >= 0)
            return path_resolve(path);
    }
    return NULL;
}

static const char *kind_of(const struct finding *finding)
{
    if (finding->refetch)
        return finding->is_clone ? "git" : "file";
    if (!finding->external)
        return "submodule";
    return finding->external->kind == EXTERNAL_GIT ? "git" : "file";
}

json_t *check_finding_json(const struct check *check, const struct finding *finding)
{
    SCOPED char *path = check_display_path(check, finding->path);
    SCOPED char *url = finding->url ? check_display_url(finding->url) : NULL;
    json_t *entry = json_pack("{so ss so ss so}", "path", json_text(path), "kind", kind_of(finding),
                              "url", url ? json_text(url) : json_null(), "problem",
                              check_fault_name(finding->diagnosis.fault), "cause",
                              json_text(finding->diagnosis.detail));
    if (finding->ref)
        json_object_set_new(entry, "ref", json_text(finding->ref));
    return entry;
}

void check_finding_print(const struct check *check, const struct finding *finding,
                         const char *verdict)
{
    SCOPED char *path = check_display_path(check, finding->path);
    SCOPED char *url = finding->url ? check_display_url(finding->url) : NULL;
    printf("%s: %s\n", verdict, path);
    if (url)
        printf("  from: %s\n", url);
    printf("  cause: %s\n", finding->diagnosis.detail);
}

static bool check_found_nothing(const struct check *check)
{
    return !check->checked && !check->skipped && !check->unjudged.count;
}

bool check_report_gaps(const struct check *check, json_t *report)
{
    json_t *list = report ? json_array() : NULL;
    bool suspect = false;
    for (size_t i = 0; i < check->unjudged.count; i++) {
        const struct unjudged *entry = &check->unjudged.items[i];
        SCOPED char *path = check_display_path(check, entry->path);
        suspect |= entry->suspect;
        if (report)
            json_array_append_new(list,
                                  json_pack("{so so sb}", "path", json_text(path), "cause",
                                            json_text(entry->reason), "suspect", entry->suspect));
        else
            printf("not judged: %s\n  cause: %s\n%s", path, entry->reason,
                   entry->suspect
                       ? "  hint: it is probably broken; delete it, and configure the build again\n"
                       : "");
    }
    if (report) {
        json_object_set_new(report, "unjudged", list);
        json_object_set_new(report, "nothing_found", json_boolean(check_found_nothing(check)));
    }
    if (check_found_nothing(check)) {
        SCOPED char *top = check_display_path(check, check->top);
        fprintf(stderr,
                "warning: no dependencies were found in %s, so nothing was checked\n"
                "  hint: name a directory that holds a checkout with submodules, a configured "
                "CMake build, or both\n",
                top);
    }
    return suspect;
}

static void print_summary(const struct check *check)
{
    printf("%zu checked, %zu broken", check->checked, check->findings.count);
    if (check->unjudged.count)
        printf(", %zu not judged", check->unjudged.count);
    if (check->skipped)
        printf(", %zu not needed or not fetched yet", check->skipped);
    printf("%s\n", check_found_nothing(check) ? "; no dependencies were found" : "");
}

static char *advise(const struct check *check, const struct finding *finding, const char *directory)
{
    SCOPED char *quoted = text_shell_quote(directory);
    if (finding->diagnosis.fault == FAULT_UNREADABLE)
        return text_copy("check again as the user who owns it");
    if (finding->module && !finding->ref)
        return text_copy("this tree does not record the commit; get the project with `git clone`");
    if (!path_within(finding->path, check->top))
        return text_copy("run `depmirror repair` on a directory that holds both it and the build");
    return text_format("run `depmirror repair %s`", quoted);
}

enum exit_status command_check(const struct invocation *invocation)
{
    CLEANUP(check_free) struct check check = {0};
    struct error error;
    const char *directory = invocation_operand(invocation, "DIR", &error);
    if (!directory)
        return output_failure(&error);
    SCOPED char *lock_path = check_find_lock(invocation, directory);
    CLEANUP(lock_free) struct lock lock = {0};
    if ((lock_path && !lock_load(&lock, lock_path, &error)) ||
        !check_tree(&check, directory, &lock, &error))
        return output_failure(&error);

    json_t *broken = invocation->json ? json_array() : NULL;
    for (size_t i = 0; i < check.findings.count; i++) {
        const struct finding *finding = &check.findings.items[i];
        SCOPED char *hint = advise(&check, finding, directory);
        if (broken) {
            json_t *entry = check_finding_json(&check, finding);
            json_object_set_new(entry, "hint", json_text(hint));
            json_array_append_new(broken, entry);
        } else {
            check_finding_print(&check, finding, check_fault_name(finding->diagnosis.fault));
            printf("  hint: %s\n", hint);
        }
    }
    json_t *report = broken ? json_pack("{sI so sI}", "checked", (json_int_t)check.checked,
                                        "broken", broken, "skipped", (json_int_t)check.skipped)
                            : NULL;
    bool suspect = check_report_gaps(&check, report);
    if (report)
        output_json(report);
    else
        print_summary(&check);
    bool has_gaps = check.unjudged.count || check_found_nothing(&check);
    return check.findings.count || suspect || (invocation->strict && has_gaps) ? EXIT_FAILED
                                                                               : EXIT_OK;
}
