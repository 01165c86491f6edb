/* What `doctor` has found. It is made to be pasted into a chat, so it holds no secret. */
#pragma once

#include "depmirror/base/text.h"

enum verdict {
    VERDICT_OK,
    VERDICT_SKIPPED,
    VERDICT_WARNING, /* fetches work, but less well */
    VERDICT_PROBLEM,
};

struct diagnosis {
    const char *check;
    enum verdict verdict;
    char *text;
    char *fix; /* one line for a shell, or NULL */
};

/* Zero-initialise it. */
struct report {
    struct diagnosis *items;
    size_t count;
    size_t capacity;
    struct strings secrets; /* to leave out, besides user info and gateway tokens in URLs */
};

/* `check` is a literal. */
PRINTF_LIKE(4)
void report_add(struct report *report, const char *check, enum verdict verdict, const char *format,
                ...);
/* Gives the last diagnosis its fix. The caller quotes what is not its own text. */
PRINTF_LIKE(2) void report_fix(struct report *report, const char *format, ...);
size_t report_count(const struct report *report, enum verdict verdict);
void report_free(struct report *report);
