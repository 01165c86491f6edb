#include "checker.h"

#include "depmirror/project/paths.h"

#include <stdlib.h>

void finding_free(struct finding *finding)
{
    free(finding->path);
    free(finding->url);
    free(finding->ref);
    free(finding->acceptable_head);
    free(finding->hash);
    free(finding->module);
    free(finding->parent_git_directory);
    free(finding->declared_url);
}

bool checker_first_visit(struct checker *checker, const char *path)
{
    if (table_get(&checker->seen, path))
        return false;
    table_set(&checker->seen, path, checker);
    return true;
}

void checker_record(struct checker *checker, struct finding *finding)
{
    checker->check->checked++;
    if (finding->diagnosis.fault)
        ARRAY_PUSH(&checker->check->findings, *finding);
    else
        finding_free(finding);
}

void checker_cannot_judge(struct checker *checker, const char *path, bool suspect,
                          const char *format, ...)
{
    struct check *check = checker->check;
    for (size_t i = 0; i < check->unjudged.count; i++)
        if (text_equal(check->unjudged.items[i].path, path))
            return;
    struct buffer reason = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&reason, format, arguments);
    va_end(arguments);
    text_sanitize(reason.data);
    ARRAY_PUSH(&check->unjudged, (struct unjudged){text_copy(path), buffer_take(&reason), suspect});
}

bool checker_is_inside_broken(const struct checker *checker, const char *path)
{
    for (size_t i = 0; i < checker->check->findings.count; i++)
        if (path_within(path, checker->check->findings.items[i].path))
            return true;
    return false;
}
