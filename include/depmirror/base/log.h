/* The log: one timestamped line an event on standard error, from any thread. */
#pragma once

#include "depmirror/base/error.h"

/* It is off at first, because commands that end print their own report. */
void log_enable(void);

PRINTF_LIKE(1) void log_info(const char *format, ...);
PRINTF_LIKE(1) void log_warning(const char *format, ...);
void log_error(const struct error *error);
