/* What commands print. */
#pragma once

#include "depmirror/cli/command.h"

#include <jansson.h>

/* Prints the error, and gives the exit status that goes with it. */
enum exit_status output_failure(const struct error *error);

/* Never fails: bytes that are not UTF-8 become question marks. */
json_t *output_json_text(const char *text);
/* Prints the document, and takes it. */
void output_json(json_t *document);

/* Whether standard error is a terminal that can redraw a line. */
bool output_is_interactive(void);
/* Replaces the status line there, cut to fit. NULL removes it. */
void output_status_line(const char *text);
/* A sync's observer, which draws that line. */
struct sync_activity;
void output_sync_progress(size_t done, size_t total, const struct sync_activity *active,
                          size_t count);
