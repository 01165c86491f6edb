/* The log: one timestamped line an event on standard error, from any thread. */
#pragma once

#include "depmirror/base/error.h"

enum log_level {
    LOG_NOTHING,  /* at first, because commands that end print their own report */
    LOG_WARNINGS, /* among another program's output, so they carry our name and not the time */
    LOG_ALL,
};

void log_enable(enum log_level level);

PRINTF_LIKE(1) void log_info(const char *format, ...);
PRINTF_LIKE(1) void log_warning(const char *format, ...);
void log_error(const struct error *error);
