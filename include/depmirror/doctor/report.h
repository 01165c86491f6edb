/* The results of `doctor`. Users paste them into chats, so secrets are removed from all text. */
#pragma once

#include "depmirror/base/text.h"

enum verdict {
    VERDICT_OK,
    VERDICT_SKIPPED,
    VERDICT_WARNING, /* fetches work, but less well */
    VERDICT_PROBLEM,
};

struct report_entry {
    const char *check;
    enum verdict verdict;
    char *text;
    char *fix; /* one line for a shell, or NULL */
};

/* Zero-initialise it. */
struct report {
    ARRAY_MEMBERS(struct report_entry);
    char *setup_command;    /* redacted; many fixes start with it */
    struct strings secrets; /* to redact; user info and gateway tokens in URLs always are */
};

/* `check` is not copied, so it must be a string literal. */
PRINTF_LIKE(4)
void report_add(struct report *report, const char *check, enum verdict verdict, const char *format,
                ...);
/* Sets the fix of the last entry. The caller must shell-quote the arguments. */
PRINTF_LIKE(2) void report_fix(struct report *report, const char *format, ...);
PRINTF_LIKE(2) void report_set_setup_command(struct report *report, const char *format, ...);
size_t report_count(const struct report *report, enum verdict verdict);
void report_free(struct report *report);
